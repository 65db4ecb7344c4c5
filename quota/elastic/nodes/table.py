"""Nodes, as far as capacity and reclaim need them: what each offers, and what is bound to it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping

import msgspec

from quota.elastic.model.placement import ANYWHERE_UNTAINTED
from quota.elastic.model.pod import PodInfo, QuotaPod
from quota.objects.meta import Labels
from quota.objects.node import Taint
from quota.resources import ResourceList


class NodeInfo(msgspec.Struct, frozen=True, gc=False):
    name: str
    allocatable: ResourceList
    labels: Labels = Labels()
    taints: tuple[Taint, ...] = ()
    ready: bool = True
    """Whether a pod evicted from the node would leave it."""
    in_service: bool = True
    """A node that is not adds only what is bound to it to the capacity."""

    def accepts(self, pod: QuotaPod) -> bool:
        """Whether the pod could run here if the node were empty."""
        return (
            self.in_service
            and self.ready
            and _covers(self.allocatable, pod.requests)
            and (pod.placement or ANYWHERE_UNTAINTED).allows(self.name, self.labels, self.taints)
        )


def footprint(pod: QuotaPod) -> Mapping[str, int]:
    """What a pod takes of a node: its requests, and one of the node's `pods`."""
    return {**pod.requests.amounts, "pods": 1}


class NodeTable:
    def __init__(self) -> None:
        self.nodes: dict[str, NodeInfo] = {}
        self.capacity: Counter[str] = Counter()
        self._pods: dict[str, dict[str, PodInfo]] = {}
        self._free: dict[str, dict[str, int]] = {}
        self._sizes: Counter[ResourceList] = Counter()
        self._largest: set[ResourceList] = set()
        """The sizes of nodes in service that no other size covers."""

    def put(self, name: str, node: NodeInfo | None) -> tuple[bool, bool]:
        """Add, replace or, with None, drop a node. Returns whether the largest sizes grew, and shrank."""
        old, largest = self.nodes.pop(name, None), self._largest
        self._free.pop(name, None)
        if node:
            self.nodes[name] = node
            self._count(node, 1)
        grew = self._largest is not largest
        if old:
            self._count(old, -1)
        return grew, not all(self.any_large_enough(size) for size in largest - self._largest)

    def add_pod(self, info: PodInfo) -> bool:
        """Note a bound pod. Returns whether that changed the capacity."""
        self._pods.setdefault(info.pod.node_name, {})[info.pod.uid] = info
        return self._note(info.pod, 1)

    def remove_pod(self, info: PodInfo) -> bool:
        pods = self._pods[info.pod.node_name]
        del pods[info.pod.uid]
        if not pods:
            del self._pods[info.pod.node_name]
        return self._note(info.pod, -1)

    def pods_on(self, name: str) -> list[PodInfo]:
        return list(self._pods.get(name, {}).values())

    def free(self, name: str) -> Mapping[str, int]:
        """Allocatable less what is bound. It may be negative, and an unknown node has nothing."""
        free = self._free.get(name)
        if free is None:
            if name not in self.nodes:
                return {}
            free = self._free[name] = dict(self.nodes[name].allocatable.amounts)
            pods = self.pods_on(name)
            for info in pods:
                for resource, amount in info.pod.requests.amounts.items():
                    free[resource] = free.get(resource, 0) - amount
            # A node that states no pod limit has none.
            free["pods"] = free["pods"] - len(pods) if "pods" in self.nodes[name].allocatable else 1 << 62
        return free

    def any_large_enough(self, requests: ResourceList) -> bool:
        return any(_covers(size, requests) for size in self._largest)

    def is_ready(self, name: str) -> bool:
        """Whether a pod that is deleted from the node will leave it. Of an unknown node, that is assumed."""
        node = self.nodes.get(name)
        return node is None or node.ready

    def _note(self, pod: QuotaPod, sign: int) -> bool:
        node = self.nodes.get(pod.node_name)
        if node is None:
            return False
        self._free.pop(node.name, None)
        if not node.in_service:
            self._add_capacity(pod.requests, sign)
        return not node.in_service

    def _add_capacity(self, resources: ResourceList, sign: int) -> None:
        for resource, amount in resources.amounts.items():
            self.capacity[resource] += sign * amount

    def _count(self, node: NodeInfo, sign: int) -> None:
        if not node.in_service:
            for info in self.pods_on(node.name):
                self._add_capacity(info.pod.requests, sign)
            return
        size = node.allocatable
        self._add_capacity(size, sign)
        self._sizes[size] += sign
        if sign > 0:
            self._admit_size(size)
        elif not self._sizes[size]:
            del self._sizes[size]
            if size in self._largest:
                self._largest = self._largest - {size}
                for other in self._sizes:
                    self._admit_size(other)

    def _admit_size(self, size: ResourceList) -> None:
        if not self.any_large_enough(size):
            self._largest = {size, *(other for other in self._largest if not _covers(size, other))}


def _covers(size: ResourceList, requests: ResourceList) -> bool:
    has = size.amounts
    return all(amount <= has.get(resource, 0) for resource, amount in requests.amounts.items())
