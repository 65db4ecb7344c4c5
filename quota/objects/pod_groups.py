"""The PodGroups of Koordinator, scheduler-plugins and Volcano, which state the minimum of a gang."""

from __future__ import annotations

from quota.objects.kinds import Kind
from quota.objects.meta import Object, Record


class PodGroupSpec(Record):
    min_member: int = 0
    min_task_member: dict[str, int] | None = None
    """Volcano's."""


class PodGroupStatus(Record):
    succeeded: int = 0


class PodGroup(Object):
    spec: PodGroupSpec = PodGroupSpec()
    status: PodGroupStatus = PodGroupStatus()


KOORDINATOR_POD_GROUPS = Kind("scheduling.sigs.k8s.io/v1alpha1", "PodGroup", "podgroups", PodGroup)
PLUGIN_POD_GROUPS = Kind("scheduling.x-k8s.io/v1alpha1", "PodGroup", "podgroups", PodGroup)
VOLCANO_POD_GROUPS = Kind("scheduling.volcano.sh/v1beta1", "PodGroup", "podgroups", PodGroup)
POD_GROUP_KINDS = (KOORDINATOR_POD_GROUPS, PLUGIN_POD_GROUPS, VOLCANO_POD_GROUPS)
