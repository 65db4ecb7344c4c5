"""The annotation with which an operator pauses all evictions."""

from __future__ import annotations

from quota.objects.kinds import ELASTIC_QUOTAS, QUOTA_GROUPS
from quota.objects.meta import ObjectMeta

PAUSE_ANNOTATION = "fairweir.io/pause-evictions"


def pause_text(paused_by: str) -> str:
    return f"{_object_name(paused_by)} has the annotation {PAUSE_ANNOTATION}"


def resume_text(paused_by: str) -> str:
    return f"remove the annotation {PAUSE_ANNOTATION} from {_object_name(paused_by)}"


def is_pausing(meta: ObjectMeta) -> bool:
    return meta.annotations.get(PAUSE_ANNOTATION, "false") != "false"


def _object_name(key: str) -> str:
    """Of the two kinds, only an ElasticQuota has a namespace in its key."""
    return f"{(ELASTIC_QUOTAS if '/' in key else QUOTA_GROUPS).name} {key}"
