"""Which resource the devices of each DeviceClass count as."""

from __future__ import annotations

from collections.abc import Mapping

from quota.caches import cached
from quota.objects.devices import AS_REQUEST, PER_CLASS, DeviceClass
from quota.resources import ResourceList

Classes = Mapping[str, DeviceClass]
"""By name."""


def resource_for(classes: Classes, name: str) -> str:
    found = classes.get(name)
    return (found.spec.extended_resource_name if found else "") or name + PER_CLASS


@cached(4096)
def classes_requested(requests: ResourceList) -> Mapping[str, str]:
    """The requests that name a class, and its name."""
    return {each: each.removeprefix(AS_REQUEST) for each in requests if each.startswith(AS_REQUEST)}
