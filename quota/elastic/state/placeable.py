"""Which waiting pods have a node that could ever take them. Only those are demand."""

from __future__ import annotations

import heapq
from collections.abc import Iterable
from dataclasses import dataclass, field

from quota.elastic.model.node import NodeInfo
from quota.elastic.model.order import order_of
from quota.elastic.model.placement import Placement
from quota.elastic.model.pod import PodInfo, workload_of
from quota.elastic.model.ties import NO_TIES, Mark, Ties
from quota.elastic.nodes.table import NodeTable
from quota.resources import ResourceList

_Key = tuple[ResourceList, Placement | None, Ties, str]


@dataclass(eq=False, slots=True)
class _Alike:
    """Waiting pods that the same nodes could take."""

    pods: dict[str, PodInfo] = field(default_factory=dict)
    witness: str = ""
    """One such node; empty if there is none."""
    surplus: frozenset[str] = frozenset()
    """Where they repel each other: the UIDs of those for which no place is left."""


class Placeable:
    """Each set of alike pods remembers one node that could take it, and is looked at again only if that one changes.

    Say a Deployment has ten replicas with anti-affinity by host name, and four nodes accept them. While one runs, three
    of the others are demand. The sum stays four as they start and end, so that neither moves any group's share.
    """

    def __init__(self, nodes: NodeTable) -> None:
        self._nodes = nodes
        self._sets: dict[_Key, _Alike] = {}
        self._by_witness: dict[str, set[_Alike]] = {}
        self._tied: dict[_Alike, Ties] = {}

    def add(self, info: PodInfo) -> None:
        """For a pod with ties, call `marks_changed` afterwards, as after `remove`."""
        if alike := self._sets.get(key := _key(info)):
            alike.pods[info.pod.uid] = info
            return
        alike = self._sets[key] = _Alike({info.pod.uid: info})
        self._by_witness.setdefault("", set()).add(alike)
        if info.ties is not NO_TIES:
            self._tied[alike] = info.ties
        self._look_again([alike])

    def remove(self, info: PodInfo) -> None:
        alike = self._sets[key := _key(info)]
        del alike.pods[info.pod.uid]
        if not alike.pods:
            del self._sets[key]
            self._tied.pop(alike, None)
            self._drop_witness(alike)

    def has_node(self, info: PodInfo) -> bool:
        alike = self._sets[_key(info)]
        return bool(alike.witness) and info.pod.uid not in alike.surplus

    def node_changed(self, name: str, node: NodeInfo | None) -> list[PodInfo]:
        """Returns the pods for which `has_node` may have changed, as the next two calls do."""
        homeless = self._by_witness.get("", ()) if node else ()
        hopeful = [each for each in homeless if node and _may_select(each, node)]
        return self._look_again({*self._by_witness.get(name, ()), *hopeful, *self._tied})

    def marks_changed(self, marks: frozenset[Mark]) -> list[PodInfo]:
        return self._look_again(
            [each for each, ties in self._tied.items() if marks & ties.shuns or marks & ties.needs]
        )

    def all_changed(self) -> list[PodInfo]:
        return self._look_again(self._sets.values())

    def _look_again(self, sets: Iterable[_Alike]) -> list[PodInfo]:
        nodes, changed = self._nodes, list[PodInfo]()
        for alike in sets:
            first = next(iter(alike.pods.values()))
            open_ = nodes.could_take(first)
            if not open_ & nodes.only(alike.witness) and (open_ or alike.witness):
                changed += () if open_ and alike.witness else alike.pods.values()
                self._drop_witness(alike)
                # Witnesses are spread over the nodes, so that no one node's change has every set looked at.
                skipped = len(self._sets) % open_.bit_length() if open_ else 0
                alike.witness = next(nodes.names(open_ >> skipped << skipped), "")
                self._by_witness.setdefault(alike.witness, set()).add(alike)
            if own := first.ties.gives & first.ties.shuns:
                count = len(alike.pods)
                places = min(nodes.count_domains(open_, mark.topology_key, count) for mark in own)
                last = heapq.nlargest(
                    count - places, alike.pods.values(), key=lambda info: order_of(info.pod)
                )
                before, alike.surplus = alike.surplus, frozenset(info.pod.uid for info in last)
                changed += filter(None, map(alike.pods.get, before ^ alike.surplus))
        return sorted(changed, key=lambda info: info.pod.uid)

    def _drop_witness(self, alike: _Alike) -> None:
        self._by_witness[alike.witness].remove(alike)
        if not self._by_witness[alike.witness]:
            del self._by_witness[alike.witness]


def _key(info: PodInfo) -> _Key:
    pod = info.pod
    return pod.requests, pod.placement, info.ties, workload_of(pod) if info.ties.shuns else ""


def _may_select(alike: _Alike, node: NodeInfo) -> bool:
    """A quick test that spares most sets the real one."""
    placement = next(iter(alike.pods.values())).pod.placement
    return placement is None or placement.node_selector.items() <= node.labels.items()
