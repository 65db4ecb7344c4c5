"""The annotation with which an operator pauses all evictions."""

from __future__ import annotations

from quota.objects.kinds import ELASTIC_QUOTAS, QUOTA_GROUPS
from quota.objects.meta import ObjectMeta

PAUSE_ANNOTATION = "fairweir.io/pause-evictions"


def pause_text(paused_by: str) -> str:
    """Of the two kinds, only an ElasticQuota has a namespace in its key."""
    kind = ELASTIC_QUOTAS if "/" in paused_by else QUOTA_GROUPS
    return f"{kind.name} {paused_by} has the annotation {PAUSE_ANNOTATION}"


def is_pausing(meta: ObjectMeta) -> bool:
    return meta.annotations.get(PAUSE_ANNOTATION, "false") != "false"
