"""fairweir's own manifest for a flavor."""

from __future__ import annotations

from quota.objects.meta import Labels, Object, Record
from quota.resources import NO_RESOURCES, ResourceList


class FlavorSpec(Record):
    node_labels: Labels = Labels()
    order: int = 0
    capacity: ResourceList = NO_RESOURCES


class FlavorObject(Object):
    spec: FlavorSpec = FlavorSpec()
