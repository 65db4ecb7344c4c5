"""How many devices there are, of each resource and on each node."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

from msgspec.structs import replace

from quota.caches import cached
from quota.devices.charges import allocated
from quota.devices.classes import Classes, resource_for
from quota.devices.pools import MatchedPool, PoolKey, match_pool
from quota.elastic.engine import NodeInfo
from quota.objects.devices import PER_CLASS, ResourceClaim, ResourceSlice
from quota.objects.meta import Labels, Requirement
from quota.objects.pod import NodeSelector, NodeSelectorTerm
from quota.resources import ResourceList
from quota.steps import Steps

_COUNT_OF = "slices of "
"""With a resource's name: the key of a label that only the engine's copy of a node has."""


@dataclass
class Totals:
    """Each resource of a class is in one of `largest`, `off_nodes` and `uncounted`."""

    largest: dict[str, int] = field(default_factory=dict)
    """The resources that nodes list, and the most that one node has."""
    on_nodes: dict[str, dict[str, int]] = field(default_factory=dict)
    off_nodes: dict[str, int] = field(default_factory=dict)
    """The totals of the resources with a device that belongs to no one node. No node lists these."""
    uncounted: dict[str, str] = field(default_factory=dict)
    """With the reason."""
    overlaps: set[tuple[str, str]] = field(default_factory=set)

    def applied_to(self, node: NodeInfo) -> NodeInfo:
        """A node lists even the resources that it has none of, which shows that a pod needs a node that has them.

        Where a device plugin lists a resource too, it is taken to list the same devices.
        """
        if not self.largest:
            return node
        devices = dict.fromkeys(self.largest, 0) | self.on_nodes.get(node.name, {})
        counts = {_COUNT_OF + name: str(n) for name, n in devices.items() if not name.endswith(PER_CLASS)}
        return replace(
            node,
            allocatable=node.allocatable.max(ResourceList.from_amounts(devices)),
            labels=Labels(node.labels | counts) if counts else node.labels,
        )

    def nodes_for(self, resource: str, count: int) -> NodeSelector | None:
        """Those whose slices have so many. A device plugin may list the same resource, but it serves no claim."""
        return (
            _with_at_least(resource, count)
            if resource in self.largest and not resource.endswith(PER_CLASS)
            else None
        )

    def most_for_one_pod(self, resource: str) -> int | None:
        return self.largest.get(resource, self.off_nodes.get(resource))


class Supply:
    """A pool is matched to the classes again only when its slices, or the classes, have changed."""

    def __init__(self, classes: Classes) -> None:
        self._classes = classes
        self.totals = Totals()
        """As of the last `catch_up`."""
        self.pools: dict[PoolKey, MatchedPool] = {}
        self._slices: dict[PoolKey, dict[str, ResourceSlice]] = {}
        self._held: dict[PoolKey, dict[tuple[str, str], str]] = {}
        """The class of each allocation, by the device and the claim."""
        self._counts: dict[PoolKey, Counter[tuple[str, str]]] = {}
        self._stale: dict[PoolKey, bool] = {}
        """With whether it must be matched, and not just counted, again."""
        self._is_outdated = False
        self._obstacle = ""

    def put_slice(self, old: ResourceSlice | None, new: ResourceSlice | None) -> None:
        for each in filter(None, (old, new)):
            key = each.spec.driver, each.spec.pool.name
            slices, self._stale[key] = self._slices.setdefault(key, {}), True
            if each is new:
                slices[each.metadata.name] = each
            else:
                slices.pop(each.metadata.name, None)

    def put_claim(self, old: ResourceClaim | None, new: ResourceClaim | None) -> None:
        for claim in filter(None, (old, new)):
            for result, its_class in allocated(claim):
                key, holding = (result.driver, result.pool), (result.device, claim.metadata.key)
                held = self._held.setdefault(key, {})
                if claim is new:
                    held[holding] = its_class
                else:
                    held.pop(holding, None)
                if not held:
                    del self._held[key]
                if key not in self.pools or self.pools[key].overlaps:
                    self._stale.setdefault(key, False)

    def note_classes(self) -> None:
        self._stale, self._is_outdated = self._stale | dict.fromkeys(self._slices, True), True

    def set_obstacle(self, why: str) -> None:
        """Why the slices are not known, if they are not."""
        self._is_outdated |= why != self._obstacle
        self._obstacle = why

    def catch_up(self) -> Steps[None]:
        """What changes meanwhile is left to the next call."""
        stale, classes, has_changed = self._stale, dict(self._classes), self._is_outdated
        self._stale, self._is_outdated = {}, False
        for key, must_match in stale.items():
            if not self._slices.get(key):
                has_changed |= key in self.pools
                for table in (self._slices, self.pools, self._counts):
                    table.pop(key, None)
                continue
            if must_match:
                self.pools[key] = yield from match_pool(self._slices[key].values(), classes)
            if pool := self.pools.get(key):
                held = self._held.get(key, {}).items()
                counts = pool.count({name: resource_for(classes, each) for (name, _), each in held})
                has_changed |= must_match or counts != self._counts[key]
                self._counts[key] = counts
            yield
        if has_changed:
            self.totals = yield from self._add_up(classes)

    def _add_up(self, classes: Classes) -> Steps[Totals]:
        resources = [resource_for(classes, name) for name in classes]
        totals = Totals(uncounted=dict.fromkeys(resources, self._obstacle) if self._obstacle else {})
        amounts: dict[str, Counter[str]] = {resource: Counter() for resource in resources}
        for key, pool in self.pools.items():
            totals.uncounted |= pool.uncounted
            totals.overlaps |= pool.overlaps
            for (node, resource), count in self._counts[key].items():
                amounts.setdefault(resource, Counter())[node] += count
            yield
        for resource, by_node in amounts.items():
            if resource not in totals.uncounted:
                _place(totals, resource, by_node)
                yield
        return totals


@cached(1024)
def _with_at_least(resource: str, count: int) -> NodeSelector:
    enough = Requirement(key=_COUNT_OF + resource, operator="Gt", values=(str(count - 1),))
    return NodeSelector(node_selector_terms=(NodeSelectorTerm(match_expressions=(enough,)),))


def _place(totals: Totals, resource: str, by_node: Mapping[str, int]) -> None:
    if "" in by_node:
        totals.off_nodes[resource] = sum(by_node.values())
        return
    totals.largest[resource] = max(by_node.values(), default=0)
    for node, count in by_node.items():
        totals.on_nodes.setdefault(node, {})[resource] = count
