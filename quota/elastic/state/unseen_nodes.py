"""In gate mode no scheduler shows that a pod has a node which is not known here. So that has to be told beforehand."""

from __future__ import annotations

from collections.abc import Collection

from quota.elastic.model.flavor import Flavor, Flavors
from quota.elastic.model.pod import QuotaPod
from quota.elastic.nodes.table import NodeTable


class UnseenNodes:
    """Those that an autoscaler may add, where a capacity is stated, and those outside `--node-selector`."""

    def __init__(self, nodes: NodeTable, gates: bool) -> None:
        self._nodes, self.matter = nodes, gates
        self.is_capacity_stated = False
        self.growing: dict[str, Flavor] = {}
        """The flavors that may get more nodes."""

    def follow(self, flavors: Flavors, is_capacity_stated: bool) -> None:
        if self.matter:
            self.is_capacity_stated = is_capacity_stated
            self.growing = {
                name: it for name, it in flavors.by_name.items() if it.capacity or is_capacity_stated
            }

    def may_take(self, pod: QuotaPod, flavors: Collection[str]) -> bool:
        """`flavors` are those that the pod may run on; none where they play no part."""
        if self.is_capacity_stated or not self.growing.keys().isdisjoint(flavors):
            return True
        nodes = self._nodes
        outside = nodes.ready & ~nodes.in_service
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
