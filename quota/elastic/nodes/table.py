"""The nodes: what each offers, what is bound to it, and which of them a pod could run on if they were empty."""

from __future__ import annotations

import heapq
from collections.abc import Callable, Iterable, Iterator
from functools import reduce
from operator import and_

from quota.caches import CACHES
from quota.elastic.model.charge import Amounts, add_amounts
from quota.elastic.model.node import NodeInfo
from quota.elastic.model.placement import ANYWHERE_UNTAINTED, Placement
from quota.elastic.model.pod import PodInfo, QuotaPod, workload_of
from quota.elastic.model.ties import NO_TIES, ONE_NODE, Mark, Ties
from quota.elastic.model.workload import LeastRequest, Request, Workload
from quota.elastic.nodes.amount_index import AmountIndex, NodeSet
from quota.elastic.nodes.capacity import Capacity
from quota.elastic.nodes.drained import DrainedRoom
from quota.elastic.nodes.label_index import LabelIndex
from quota.elastic.nodes.marks import Marks
from quota.resources import ResourceList
from quota.steps import Steps

_NO_POD_LIMIT = 1 << 62
_REMEMBERED = 4096
HOST_NAME = "kubernetes.io/hostname"
_STAYING = ("staying",)


class NodeTable:
    def __init__(self, capacity_follows_use: bool = False) -> None:
        self.nodes: dict[str, NodeInfo] = {}
        self.capacity = Capacity(capacity_follows_use)
        self.marks = Marks(self.domain_of)
        """Of the bound pods. They are also counted under their workload or, if they are never evicted, `_STAYING`."""
        self.in_service: NodeSet = 0
        self.ready: NodeSet = 0
        self.not_ready: NodeSet = 0
        self.revision = 0
        """Goes up when a node is added, changed or dropped, so that a remembered `NodeSet` may be wrong."""
        self.free_revision = 0
        """Goes up when what is free on a node changes."""
        self._of_flavor: dict[str, NodeSet] = {}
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
        self._generation = CACHES.generation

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
        else:
            self._numbers.pop(name, None)
            self._names.pop(number, None)
            heapq.heappush(self._spare_numbers, number)
        self._free[name] = dict(self._node_at(number)[1])
        for info in self.pods_on(name):
            add_amounts(self._free[name], {} if info.is_lost else info.footprint, -1)
        self._follow_use(name)
        self.marks.forget_domains()
        self._sizes.put(number, {r: n for r, n in node.allocatable.amounts.items() if n > 0} if node else {})
        self._beside_daemons.outdated.add(number)
        self._beside_services.outdated.add(number)
        self._suiting.clear()
        self.revision += 1
        self._note_change(number)

    def add_pod(self, info: PodInfo) -> bool:
        """Note a bound pod. Returns whether that changed the capacity."""
        self._pods.setdefault(info.pod.node_name, {})[info.pod.uid] = info
        return self._note_pod(info, 1)

    def remove_pod(self, info: PodInfo) -> bool:
        pods = self._pods[info.pod.node_name]
        del pods[info.pod.uid]
        if not pods:
            del self._pods[info.pod.node_name]
        return self._note_pod(info, -1)

    def pods_on(self, name: str) -> list[PodInfo]:
        return list(self._pods.get(name, {}).values())

    def pod_count(self, name: str) -> int:
        return len(self._pods.get(name, ()))

    def free(self, name: str) -> Amounts:
        """Allocatable less what is bound. It may be negative, and an unknown node offers nothing."""
        return self._free.get(name, {})

    def suiting(self, requests: ResourceList, placement: Placement | None) -> NodeSet:
        """The nodes whose size, labels and taints suit a pod, in service or not."""
        nodes = self._suiting.get((placement, requests))
        if nodes is None:
            if len(self._suiting) == _REMEMBERED or self._generation != CACHES.generation:
                self._suiting.clear()
                self._generation = CACHES.generation
            nodes = self._sizes.at_least(
                self.capacity.checked_part(requests.amounts), self.selected_by(placement)
            )
            self._suiting[placement, requests] = nodes
        return nodes

    def selected_by(self, placement: Placement | None) -> NodeSet:
        """The nodes whose labels and taints suit a pod, whatever their size."""
        return self._labels.suiting(placement or ANYWHERE_UNTAINTED)

    def accepting(self, pod: QuotaPod) -> NodeSet:
        """The nodes that the pod could run on if they were empty."""
        nodes = self.suiting(pod.requests, pod.placement) & self.in_service & self.ready
        return nodes & self.of_flavor(pod.flavor) if pod.flavor else nodes

    def of_flavor(self, flavor: str | None) -> NodeSet:
        """With None, every node."""
        return -1 if flavor is None else self._of_flavor.get(flavor, 0)

    def could_take(self, info: PodInfo) -> NodeSet:
        """Of those, the ones that neither its pod affinity closes, nor a clash with its own workload or a DaemonSet.

        Any other pod closes no node, since it may end or be evicted.
        """
        nodes, ties = self.accepting(info.pod), info.ties
        if ties is NO_TIES:
            return nodes
        for mark in ties.shuns:
            nodes &= ~(self.marks.reach(mark, workload_of(info.pod)) | self.marks.reach(mark, _STAYING))
        return nodes & self.meeting_affinity(ties, self.marks.reach)

    def meeting_affinity(self, ties: Ties, reach: Callable[[Mark], NodeSet]) -> NodeSet:
        """The first of some pods that have affinity to each other may go wherever the topology keys are."""
        reached = [reach(mark) for mark in ties.needs]
        if ties.needs <= ties.gives and not any(reached):
            reached = [self._labels.having(mark.topology_key) for mark in ties.needs]
        return reduce(and_, reached, -1)

    def domain_of(self, name: str, topology_key: str) -> NodeSet:
        if topology_key == ONE_NODE:
            return self.only(name)
        value = node.labels.get(topology_key) if (node := self.nodes.get(name)) else None
        return 0 if value is None else self._labels.having(topology_key, value)

    def count_domains(self, nodes: NodeSet, topology_key: str, most: int) -> int:
        """How many values of the key these nodes have. A node without it has room for any number, so gives `most`."""
        if topology_key != ONE_NODE and nodes & ~self._labels.having(topology_key):
            return most
        if topology_key in (ONE_NODE, HOST_NAME):
            return min(most, nodes.bit_count())
        count = 0
        while nodes and count < most:
            nodes, count = nodes & ~self.domain_of(next(self.names(nodes)), topology_key), count + 1
        return count

    def require(self, resources: Iterable[str], is_required: bool) -> bool:
        """See `Capacity.require`."""
        if changed := self.capacity.require(resources, is_required):
            self._suiting.clear()
            self.revision += 1
        return changed

    def usable_by(self, request: Request) -> NodeSet:
        """`accepting` for a workload, or for any of those that a request stands for."""
        if isinstance(request, Workload):
            nodes, domain = self.accepting(request.pod), request.info.domain
            if request.flavor is not None:
                nodes &= self.of_flavor(request.flavor)
            return nodes & self.having(*domain) if domain else nodes
        if isinstance(request, LeastRequest) and request.nodes_revision == self.revision:
            return request.nodes
        return self.in_service & self.ready

    def clearable_for(self, request: Request, services_stay: bool = False) -> NodeSet:
        """The usable nodes that will have room once all but DaemonSet and static pods, and perhaps services, end."""
        usable = self.usable_by(request)
        if isinstance(request, Workload):
            usable &= self.could_take(request.info)
        return self.drained(services_stay).nodes_for(self.capacity.checked_part(request.footprint), usable)

    def drained(self, services_stay: bool) -> DrainedRoom:
        return self._beside_services if services_stay else self._beside_daemons

    def domains(self, topology_key: str) -> Iterable[NodeSet]:
        return self._labels.by_value(topology_key)

    def having(self, label: str, value: str | None = None) -> NodeSet:
        return self._labels.having(label, value)

    def catch_up(self) -> Steps[None]:
        yield from self._beside_daemons.catch_up()
        yield from self._beside_services.catch_up()

    def any_large_enough(self, requests: ResourceList) -> bool:
        return bool(self._sizes.at_least(self.capacity.checked_part(requests.amounts), self.in_service))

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

    def one_of(self, nodes: NodeSet, turn: int) -> str:
        """Different turns spread over the set. Empty if the set is."""
        skipped = turn % nodes.bit_length() if nodes else 0
        return next(self.names(nodes >> skipped << skipped), "")

    def changed_at(self, name: str) -> int:
        """The `free_revision` of the node's last change."""
        return self._changed_at.get(self._numbers.get(name, -1), 0)

    def changed_since(self, free_revision: int) -> list[int]:
        """The numbers of the nodes on which what is free has changed."""
        numbers = []
        for number, revision in reversed(self._changed_at.items()):
            if revision <= free_revision:
                break
            numbers.append(number)
        return numbers

    def _note_pod(self, info: PodInfo, sign: int) -> bool:
        if info.is_lost:
            return False
        pod, size = info.pod, info.footprint
        name, number = pod.node_name, self._numbers.get(pod.node_name)
        if not (pod.evictable and pod.ends_by_itself):
            self._beside_services.count(name, number, size, sign)
        if not pod.evictable:
            self._beside_daemons.count(name, number, size, sign)
        if info.ties.gives:
            for tag in (None, workload_of(pod) if pod.evictable else _STAYING):
                self.marks.add(name, info.ties.gives, sign, tag)
        add_amounts(self._free.setdefault(name, {}), size, -sign)
        if number is not None:
            self._note_change(number)
        return self._follow_use(name, size)

    def _follow_use(self, name: str, resources: Iterable[str] | None = None) -> bool:
        node, free = self.nodes.get(name), self._free[name]
        if not (node or free):
            del self._free[name]
        return self.capacity.follow_use(name, node, free, resources)

    def _node_at(self, number: int) -> tuple[str, Amounts]:
        node = self.nodes.get(self.name(number))
        return (node.name, {"pods": _NO_POD_LIMIT, **node.allocatable.amounts}) if node else ("", {})

    def _note_change(self, number: int) -> None:
        self.free_revision += 1
        self._changed_at.pop(number, None)
        self._changed_at[number] = self.free_revision

    def _count(self, node: NodeInfo, number: int, sign: int) -> None:
        self._labels.toggle(node, number)
        self._of_flavor[node.flavor] = self.of_flavor(node.flavor) ^ 1 << number
        self.ready ^= node.ready << number
        self.not_ready ^= (not node.ready) << number
        self.in_service ^= node.in_service << number
        self.capacity.count_node(node, sign)
