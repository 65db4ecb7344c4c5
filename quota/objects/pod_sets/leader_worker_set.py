"""LeaderWorkerSet."""

from __future__ import annotations

from msgspec.structs import replace

from quota.objects.meta import Object, Record
from quota.objects.pod import PodTemplate
from quota.objects.pod_sets.pod_set import PodSet, count_of

SIZE = "leaderworkerset.sigs.k8s.io/size"
_EXCLUSIVE = "leaderworkerset.sigs.k8s.io/exclusive-topology"


class GroupTemplate(Record):
    leader_template: PodTemplate | None = None
    worker_template: PodTemplate | None = None
    size: int = 1
    """The pods of one group, with its leader."""


class LeaderWorkerSetSpec(Record):
    replicas: int = 1
    startup_policy: str = ""
    leader_worker_template: GroupTemplate = GroupTemplate()


class LeaderWorkerSet(Object):
    spec: LeaderWorkerSetSpec = LeaderWorkerSetSpec()


def of_leader_worker_set(item: LeaderWorkerSet) -> list[PodSet]:
    """Each group is a gang. Its workers may be created only once its leader is ready, or is bound."""
    group, groups = item.spec.leader_worker_template, count_of("replicas", item.spec.replicas)
    if group.worker_template is None:
        return []
    workers = max(0, count_of("size", group.size) - 1)
    come_later = item.spec.startup_policy == "LeaderReady" or _EXCLUSIVE in item.metadata.annotations
    return [
        PodSet("leader", group.leader_template or group.worker_template, groups, needed=1),
        PodSet("worker", group.worker_template, groups * workers, "workers" * come_later, needed=workers),
    ]


def with_size(item: LeaderWorkerSet, size: int) -> LeaderWorkerSet:
    """During a rollout, the old groups keep the size that they were made with."""
    group = replace(item.spec.leader_worker_template, size=size)
    return replace(item, spec=replace(item.spec, leader_worker_template=group))
