"""LeaderWorkerSet."""

from __future__ import annotations

from quota.objects.meta import Object, Record
from quota.objects.pod import PodTemplate
from quota.objects.pod_sets.pod_set import PodSet, count_of


class GroupTemplate(Record):
    leader_template: PodTemplate | None = None
    worker_template: PodTemplate | None = None
    size: int = 1
    """The pods of one group, with its leader."""


class LeaderWorkerSetSpec(Record):
    replicas: int = 1
    leader_worker_template: GroupTemplate = GroupTemplate()


class LeaderWorkerSet(Object):
    spec: LeaderWorkerSetSpec = LeaderWorkerSetSpec()


def of_leader_worker_set(item: LeaderWorkerSet) -> list[PodSet]:
    group, groups = item.spec.leader_worker_template, count_of("replicas", item.spec.replicas)
    if group.worker_template is None:
        return []
    return [
        PodSet("leader", group.leader_template or group.worker_template, groups),
        PodSet("worker", group.worker_template, groups * max(0, count_of("size", group.size) - 1)),
    ]
