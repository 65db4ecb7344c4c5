"""The nodes: what each offers, what is bound to it, and which of them a pod could run on if they were empty."""

from __future__ import annotations

import heapq
from collections import Counter
from collections.abc import Iterator

from quota.elastic.model.charge import Amounts, add_amounts, footprint
from quota.elastic.model.node import NodeInfo
from quota.elastic.model.placement import ANYWHERE_UNTAINTED, Placement
from quota.elastic.model.pod import PodInfo, QuotaPod
from quota.elastic.model.workload import LeastRequest, Request, Workload
from quota.elastic.nodes.amount_index import AmountIndex, NodeSet
from quota.elastic.nodes.drained import DrainedRoom
from quota.elastic.nodes.label_index import LabelIndex
from quota.resources import ResourceList
from quota.steps import Steps

_NO_POD_LIMIT = 1 << 62
_REMEMBERED = 4096


class NodeTable:
    def __init__(self) -> None:
        self.nodes: dict[str, NodeInfo] = {}
        self.capacity: Counter[str] = Counter()
        self.in_service: NodeSet = 0
        self.ready: NodeSet = 0
        self.revision = 0
        """Goes up when a node is added, changed or dropped, so that a remembered `NodeSet` may be wrong."""
        self.free_revision = 0
        """Goes up when what is free on a node changes."""
        self._numbers: dict[str, int] = {}
        self._names: dict[int, str] = {}
        self._spare_numbers: list[int] = []
        self._pods: dict[str, dict[str, PodInfo]] = {}
        self._free: dict[str, dict[str, int]] = {}
        self._changed_at: dict[int, int] = {}
        """By number, the latest last: the `free_revision` of each node's last change."""
        self._labels, self._sizes = LabelIndex(), AmountIndex()
        self._beside_daemons, self._beside_services = DrainedRoom(self._node_at), DrainedRoom(self._node_at)
        self._suiting: dict[tuple[Placement | None, ResourceList], NodeSet] = {}

    def put(self, name: str, node: NodeInfo | None) -> None:
        """Add, replace or, with None, drop a node."""
        if old := self.nodes.pop(name, None):
            number = self._numbers[name]
            self._count(old, number, -1)
        else:
            number = heapq.heappop(self._spare_numbers) if self._spare_numbers else len(self._names)
        if node:
            self.nodes[name], self._numbers[name], self._names[number] = node, number, name
            self._count(node, number, 1)
            self._free[name] = dict(self._node_at(number)[1])
            for info in self.pods_on(name):
                self._take(name, info.pod, 1)
        else:
            for table in (self._numbers, self._free):
                table.pop(name, None)
            self._names.pop(number, None)
            heapq.heappush(self._spare_numbers, number)
        self._sizes.put(number, {r: n for r, n in node.allocatable.amounts.items() if n > 0} if node else {})
        self._beside_daemons.outdated.add(number)
        self._beside_services.outdated.add(number)
        self._suiting.clear()
        self.revision += 1
        self._note_change(number)

    def add_pod(self, info: PodInfo) -> bool:
        """Note a bound pod. Returns whether that changed the capacity."""
        self._pods.setdefault(info.pod.node_name, {})[info.pod.uid] = info
        return self._note_pod(info.pod, 1)

    def remove_pod(self, info: PodInfo) -> bool:
        pods = self._pods[info.pod.node_name]
        del pods[info.pod.uid]
        if not pods:
            del self._pods[info.pod.node_name]
        return self._note_pod(info.pod, -1)

    def pods_on(self, name: str) -> list[PodInfo]:
        return list(self._pods.get(name, {}).values())

    def pod_count(self, name: str) -> int:
        return len(self._pods.get(name, ()))

    def free(self, name: str) -> Amounts:
        """Allocatable less what is bound. It may be negative, and an unknown node has nothing."""
        return self._free.get(name, {})

    def suiting(self, requests: ResourceList, placement: Placement | None) -> NodeSet:
        """The nodes whose size, labels and taints suit a pod, in service or not."""
        nodes = self._suiting.get((placement, requests))
        if nodes is None:
            if len(self._suiting) == _REMEMBERED:
                self._suiting.clear()
            nodes = self._sizes.at_least(
                requests.amounts, self._labels.suiting(placement or ANYWHERE_UNTAINTED)
            )
            self._suiting[placement, requests] = nodes
        return nodes

    def accepting(self, pod: QuotaPod) -> NodeSet:
        """The nodes that the pod could run on if they were empty."""
        return self.suiting(pod.requests, pod.placement) & self.in_service & self.ready

    def usable_by(self, request: Request) -> NodeSet:
        """The same for a workload, or for any of those that a request stands for."""
        if isinstance(request, Workload):
            return self.accepting(request.pod)
        if isinstance(request, LeastRequest) and request.nodes_revision == self.revision:
            return request.nodes
        return self.in_service & self.ready

    def clearable_for(self, request: Request, services_stay: bool = False) -> NodeSet:
        """The usable nodes that will have room once all but DaemonSet and static pods, and perhaps services, end."""
        room = self._beside_services if services_stay else self._beside_daemons
        return room.nodes_for(request.footprint, self.usable_by(request))

    def catch_up(self) -> Steps[None]:
        yield from self._beside_daemons.catch_up()
        yield from self._beside_services.catch_up()

    def any_large_enough(self, requests: ResourceList) -> bool:
        return bool(self._sizes.at_least(requests.amounts, self.in_service))

    def is_ready(self, name: str) -> bool:
        """Whether a pod that is deleted from the node will leave it. Of an unknown node, that is assumed."""
        node = self.nodes.get(name)
        return node is None or node.ready

    def only(self, name: str) -> NodeSet:
        """The set of just this node; empty if it is unknown."""
        return 1 << self._numbers[name] if name in self._numbers else 0

    def number(self, name: str) -> int | None:
        return self._numbers.get(name)

    def name(self, number: int) -> str:
        return self._names.get(number, "")

    def names(self, nodes: NodeSet) -> Iterator[str]:
        """In the order of their numbers. A node that is dropped meanwhile is left out."""
        while nodes:
            lowest = nodes & -nodes
            nodes ^= lowest
            if name := self._names.get(lowest.bit_length() - 1):
                yield name

    def changed_since(self, free_revision: int) -> list[int]:
        """The numbers of the nodes on which what is free has changed."""
        numbers = []
        for number, revision in reversed(self._changed_at.items()):
            if revision <= free_revision:
                break
            numbers.append(number)
        return numbers

    def _note_pod(self, pod: QuotaPod, sign: int) -> bool:
        node = self.nodes.get(pod.node_name)
        if not (pod.evictable and pod.ends_by_itself):
            for room in (self._beside_services, *[self._beside_daemons] * (not pod.evictable)):
                room.count(pod.node_name, self.number(pod.node_name), footprint(pod.requests), sign)
        if node is None:
            return False
        self._take(node.name, pod, sign)
        self._note_change(self._numbers[node.name])
        if not node.in_service:
            self._add_capacity(pod.requests, sign)
        return not node.in_service

    def _take(self, name: str, pod: QuotaPod, sign: int) -> None:
        add_amounts(self._free[name], footprint(pod.requests), -sign)

    def _node_at(self, number: int) -> tuple[str, Amounts]:
        node = self.nodes.get(self.name(number))
        return (node.name, {"pods": _NO_POD_LIMIT, **node.allocatable.amounts}) if node else ("", {})

    def _note_change(self, number: int) -> None:
        self.free_revision += 1
        self._changed_at.pop(number, None)
        self._changed_at[number] = self.free_revision

    def _add_capacity(self, resources: ResourceList, sign: int) -> None:
        for resource, amount in resources.amounts.items():
            self.capacity[resource] += sign * amount

    def _count(self, node: NodeInfo, number: int, sign: int) -> None:
        self._labels.toggle(node, number)
        self.ready ^= node.ready << number
        self.in_service ^= node.in_service << number
        offered = (
            [node.allocatable] if node.in_service else [each.pod.requests for each in self.pods_on(node.name)]
        )
        for resources in offered:
            self._add_capacity(resources, sign)
