"""Objects that set quota for some other product. fairweir does not read them, and must not seem to have."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from quota.elastic.engine import readers
from quota.objects.kinds import GROUP_KINDS, QUOTA_GROUPS, find_kind
from server.files.documents import Document
from server.files.errors import nearest

_KINDS = {
    "kueue.x-k8s.io": ("ClusterQueue", "Cohort"),
    "scheduling.volcano.sh": ("Queue",),
    "scheduling.incubator.k8s.io": ("Queue",),
    "scheduling.run.ai": ("Queue",),
    "run.ai": ("Project", "Department"),
    "capsule.clastix.io": ("ResourcePool",),
}
"""By API group: the quotas that cannot be told by name or spec. A `Queue` of another group may be a broker's."""
_OWN_GROUPS = tuple(kind.group for kind in GROUP_KINDS)
_TREE_LABELS = {f"{readers.PREFIX}parent", f"{readers.PREFIX}is-parent"}


def unread_quotas(documents: Iterable[Document]) -> list[str]:
    """A warning for each object that looks like a quota, and is of no kind that fairweir reads."""
    return [
        f"{each.where}: this kind of quota ({each.object.api_version}) is not read, so it makes no group; "
        f"write it as {QUOTA_GROUPS.name} objects of {QUOTA_GROUPS.api_version}"
        for each in documents
        if not find_kind(each.object.api_version, each.object.kind) and _is_quota(each)
    ]


def _is_quota(document: Document) -> bool:
    """`Quota` in a name is not enough: a cloud's ServiceQuota has its place in any repository."""
    group, kind = document.object.api_version.rpartition("/")[0], document.object.kind
    name = kind.lower()
    return (
        kind in _KINDS.get(group, ())
        or "elasticquota" in name
        or "resourcequota" in name
        or ("quota" in name and ("." not in group or nearest(group, _OWN_GROUPS) is not None))
        or not _TREE_LABELS.isdisjoint(document.object.metadata.labels)
        or _sets_amounts(document.body.get("spec"))
    )


def _sets_amounts(spec: Any) -> bool:
    limits = [spec.get(key) for key in ("min", "max", "hard")] if type(spec) is dict else []
    names = [name for each in limits if type(each) is dict for name in each]
    return any(name.rpartition(".")[2] in ("cpu", "memory") or name.endswith("/gpu") for name in names)
