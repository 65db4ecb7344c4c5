"""Whether a gated pod may have a node that is not known here.

With the extender, the scheduler shows that by bringing the pod to the filter. In gate mode it has to be judged before
the pod is released.
"""

from __future__ import annotations

from collections.abc import Collection

from quota.elastic.model.flavor import NO_FLAVOR, Flavor, Flavors, flavored
from quota.elastic.model.pod import QuotaPod
from quota.elastic.nodes.table import NodeTable
from quota.resources import ResourceList


class UnseenNodes:
    """The nodes that an autoscaler may add, up to a stated capacity, and those outside `--node-selector`."""

    def __init__(self, nodes: NodeTable, in_gate_mode: bool) -> None:
        self._nodes, self.in_gate_mode = nodes, in_gate_mode
        self._is_capacity_stated = False
        self.growing: dict[str, Flavor] = {}
        """The flavors that may get more nodes."""
        self._stated: dict[str, int] = {}
        self._reached: set[str] = set()
        """The resources, plain or flavored, of which the nodes have all that is stated."""
        self._outside = 0
        """The nodes that are ready, but out of service."""

    def follow(self, flavors: Flavors, stated: ResourceList | None) -> None:
        if not self.in_gate_mode:
            return
        self._is_capacity_stated = stated is not None
        self.growing = {name: it for name, it in flavors.by_name.items() if it.capacity or stated is not None}
        self._stated = {
            flavored(resource, name): amount
            for name, flavor in self.growing.items()
            for resource, amount in flavor.capacity.amounts.items()
        } | dict(stated.amounts if stated else {})

    def follow_nodes(self) -> bool:
        """Returns whether `may_take` may answer differently now."""
        if not self.in_gate_mode:
            return False
        nodes, before = self._nodes, (self._reached, self._outside)
        total, by_flavor = nodes.capacity.total, nodes.capacity.by_flavor
        self._reached = {
            name for name, most in self._stated.items() if total.get(name, by_flavor.get(name, 0)) >= most
        }
        self._outside = nodes.ready & ~nodes.in_service
        return before != (self._reached, self._outside)

    def may_take(self, pod: QuotaPod, flavors: Collection[str]) -> bool:
        """`flavors` are those that the pod may run on; none where they play no part."""
        if pod.gang and pod.gang.topology:
            return False  # Only known nodes have a domain to confine it to.
        if any(self._may_grow(pod, each) for each in flavors or [NO_FLAVOR]):
            return True
        nodes, outside = self._nodes, self._outside
        if outside and flavors:
            outside &= sum(map(nodes.of_flavor, flavors))
        return bool(outside and outside & nodes.suiting(pod.requests, pod.placement))

    def may_get_node(self, pod: QuotaPod, name: str) -> bool:
        """Whether a new node of the flavor might suit the pod. Any nodes that it has show what those are like."""
        if name not in self.growing or pod.flavor not in ("", name):
            return False
        if existing := self._nodes.of_flavor(name) & self._nodes.in_service & self._nodes.ready:
            return bool(existing & self._nodes.selected_by(pod.placement))
        return pod.placement is None or pod.placement.allows(self.growing[name].node_labels)

    def _may_grow(self, pod: QuotaPod, flavor: str) -> bool:
        return (self._is_capacity_stated or flavor in self.growing) and self._reached.isdisjoint(
            name for each in pod.requests for name in (each, flavored(each, flavor))
        )
