"""One driver's pool of devices: which classes select each, and how many that makes of each resource."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

from quota.devices.classes import Classes, resource_for
from quota.devices.selectors import SelectableDevice, SelectorError
from quota.objects.devices import DeviceTraits, ResourceSlice
from quota.steps import Steps

PoolKey = tuple[str, str]
"""The driver, and the pool's name."""


class Offer(NamedTuple):
    node: str
    """Empty for a device that several nodes can reach."""
    resources: tuple[str, ...]
    """Sorted. There are several where classes overlap."""
    device: DeviceTraits


@dataclass(eq=False)
class MatchedPool:
    """It is never changed once made."""

    offers: dict[str, Offer] = field(default_factory=dict)
    """By the device's name."""
    uncounted: dict[str, str] = field(default_factory=dict)
    """The resources of which it cannot be told how much the pool has, and why."""
    overlaps: set[tuple[str, str]] = field(default_factory=set)

    def count(self, held_as: Mapping[str, str]) -> Counter[tuple[str, str]]:
        """By node and resource. `held_as` has the resource that each allocated device is charged as.

        Say the classes `gpu` and `a100` both select 4 devices, and a claim for `gpu` holds one. That leaves a capacity
        of 4 for `gpu`, of which its pod uses 1, and of 3 for `a100`.
        """
        return Counter(
            (offer.node, resource)
            for name, offer in self.offers.items()
            for resource in offer.resources
            if len(offer.resources) == 1 or held_as.get(name, resource) == resource
        )


def match_pool(slices: Iterable[ResourceSlice], classes: Classes) -> Steps[MatchedPool]:
    """Only the newest generation counts, since a driver replaces a pool's slices one by one."""
    pool, specs = MatchedPool(), [each.spec for each in slices]
    newest = max((each.pool.generation for each in specs), default=0)
    for spec in (each for each in specs if each.pool.generation == newest):
        for device in spec.devices or ():
            traits = device.traits
            if any(taint.effect in ("NoSchedule", "NoExecute") for taint in traits.taints):
                continue
            candidate, resources = SelectableDevice(spec.driver, traits), set[str]()
            for name, its_class in classes.items():
                resource = resource_for(classes, name)
                try:
                    if resource not in pool.uncounted and candidate.matches(its_class.spec.selectors):
                        resources.add(resource)
                except SelectorError as error:
                    pool.uncounted[resource] = (
                        f"a selector of DeviceClass {name} cannot be evaluated: {error}"
                    )
                yield
            if why := _why_not_one(traits):
                pool.uncounted |= dict.fromkeys(resources, f"some devices of {spec.driver} {why}")
            if ordered := tuple(sorted(resources)):
                pool.offers[device.name] = Offer(spec.node_name or traits.node_name, ordered, traits)
                pool.overlaps.update(pairwise(ordered))
    return pool


def _why_not_one(device: DeviceTraits) -> str:
    """Why the device does not stand for exactly one allocation."""
    if device.allow_multiple_allocations:
        return "may be allocated to several claims at once"
    return "are partitions, which exclude each other" if device.consumes_counters else ""
