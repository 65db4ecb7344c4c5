"""Which waiting pods have a node that could ever take them. Only those are demand."""

from __future__ import annotations

from bisect import bisect_left, insort
from collections.abc import Iterable
from dataclasses import dataclass, field

from quota.elastic.model.node import NodeInfo
from quota.elastic.model.order import Order, order_of
from quota.elastic.model.placement import Placement, may_select
from quota.elastic.model.pod import PodInfo, workload_of
from quota.elastic.model.ties import NO_TIES, Ties
from quota.elastic.nodes.table import NodeTable
from quota.elastic.state.set_index import SetIndex
from quota.resources import ResourceList

_Key = tuple[ResourceList, Placement | None, Ties, str, str]


@dataclass(eq=False, slots=True)
class _Alike:
    """Waiting pods that the same nodes could take."""

    pods: dict[str, PodInfo] = field(default_factory=dict)
    witness: str = ""
    """One such node; empty if there is none."""
    in_order: list[Order] = field(default_factory=list)
    """Their orders, sorted. It is filled only if they repel each other, as by anti-affinity or a host port."""
    places: int = 0
    """How many of them the nodes could take at once. Those further back in `in_order` are no demand."""
    moves: int = 0
    """How many have joined or left `in_order` since it was last looked at."""

    @property
    def first(self) -> PodInfo:
        return next(iter(self.pods.values()))


class Placeable:
    """Each set of alike pods remembers one node that could take it, and is looked at again only if that one changes.

    Say a Deployment has ten replicas with anti-affinity by host name, and four nodes accept them. While one runs, three
    of the others are demand. The sum stays four as they start and end, so that neither moves any group's share.
    """

    def __init__(self, nodes: NodeTable) -> None:
        self._nodes = nodes
        self._sets: dict[_Key, _Alike] = {}
        self._by_witness = SetIndex[str, _Alike]()
        self._tied: dict[_Alike, Ties] = {}
        self._watching = SetIndex[str, _Alike]()
        """The tied sets, by each mark that they need and, if they shun any, by their workload."""
        self._stale: set[_Alike] = set()

    def add(self, info: PodInfo) -> None:
        """For a pod with ties, call `catch_up` afterwards. The same holds for `remove` and `note_bound`."""
        is_new = (key := _key(info)) not in self._sets
        alike = self._sets[key] = _Alike() if is_new else self._sets[key]
        alike.pods[info.pod.uid] = info
        if _repels_itself(info.ties):
            insort(alike.in_order, order_of(info.pod))
            self._note_move(alike)
        if is_new:
            self._nodes.capacity.count_waiting(info.pod.requests, 1)
            self._by_witness.add("", alike)
            if info.ties is not NO_TIES:
                self._tied[alike] = info.ties
                for each in _watched_by(info):
                    self._watching.add(each, alike)
            self._look_again([alike])

    def remove(self, info: PodInfo) -> None:
        alike = self._sets[key := _key(info)]
        del alike.pods[info.pod.uid]
        if alike.in_order:
            del alike.in_order[bisect_left(alike.in_order, order_of(info.pod))]
            self._note_move(alike)
        if not alike.pods:
            del self._sets[key]
            self._nodes.capacity.count_waiting(info.pod.requests, -1)
            self._by_witness.remove(alike.witness, alike)
            if self._tied.pop(alike, None):
                self._stale.discard(alike)
                for each in _watched_by(info):
                    self._watching.remove(each, alike)

    def note_bound(self, info: PodInfo) -> None:
        """A pod with marks has come to a node, or left it. Only one that is never evicted closes it to others."""
        gives = info.ties.gives
        for each in (*gives, workload_of(info.pod)):
            self._stale.update(self._watching.get(each, ()))
        if not info.pod.evictable:
            self._stale.update(each for each, ties in self._tied.items() if gives & ties.shuns)

    def has_node(self, info: PodInfo) -> bool:
        alike = self._sets[_key(info)]
        has_place = not alike.in_order or bisect_left(alike.in_order, order_of(info.pod)) < alike.places
        return bool(alike.witness) and has_place

    def node_changed(self, name: str, node: NodeInfo | None) -> list[PodInfo]:
        """Returns the pods for which `has_node` may have changed, as `catch_up` and `all_changed` do."""
        homeless = self._by_witness.get("", ()) if node else ()
        hopeful = [each for each in homeless if node and may_select(each.first.pod.placement, node.labels)]
        return self._look_again({*self._by_witness.get(name, ()), *hopeful, *self._tied})

    def catch_up(self) -> list[PodInfo]:
        stale, self._stale = self._stale, set()
        return self._look_again(stale)

    def all_changed(self) -> list[PodInfo]:
        return self._look_again(self._sets.values())

    def _look_again(self, sets: Iterable[_Alike]) -> list[PodInfo]:
        nodes, changed = self._nodes, list[PodInfo]()
        for alike in sets:
            first = alike.first
            open_ = nodes.could_take(first)
            if not open_ & nodes.only(alike.witness) and (open_ or alike.witness):
                changed += () if open_ and alike.witness else alike.pods.values()
                self._by_witness.remove(alike.witness, alike)
                # Witnesses are spread over the nodes, so that no one node's change has every set looked at.
                alike.witness = nodes.one_of(open_, len(self._sets))
                self._by_witness.add(alike.witness, alike)
            if alike.in_order:
                own, count = first.ties.gives & first.ties.shuns, len(alike.pods)
                places = min(nodes.count_domains(open_, mark.topology_key, count) for mark in own)
                low, high = sorted((alike.places, places))
                near_the_end = alike.in_order[max(0, low - alike.moves) : high + alike.moves]
                changed += [alike.pods[uid] for *_, uid in near_the_end]
                alike.places, alike.moves = places, 0
        return sorted(changed, key=lambda info: info.pod.uid)

    def _note_move(self, alike: _Alike) -> None:
        alike.moves += 1
        self._stale.add(alike)


def _repels_itself(ties: Ties) -> bool:
    return not ties.gives.isdisjoint(ties.shuns)


def _watched_by(info: PodInfo) -> list[str]:
    return [*info.ties.needs, *[workload_of(info.pod)] * bool(info.ties.shuns)]


def _key(info: PodInfo) -> _Key:
    pod = info.pod
    return pod.requests, pod.placement, info.ties, workload_of(pod) if info.ties.shuns else "", pod.flavor
