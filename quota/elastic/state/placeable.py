"""Which waiting pods have a node that could ever take them. Only those are demand."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field

from quota.elastic.model.node import NodeInfo
from quota.elastic.model.placement import Placement
from quota.elastic.model.pod import PodInfo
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


class Placeable:
    """Each set of alike pods remembers one node that could take it, and is looked at again only if that one changes."""

    def __init__(self, nodes: NodeTable) -> None:
        self._nodes = nodes
        self._sets: dict[_Key, _Alike] = {}
        self._by_witness: dict[str, set[_Alike]] = {}
        self._tied: dict[_Alike, Ties] = {}

    def add(self, info: PodInfo) -> None:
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
        return bool(self._sets[_key(info)].witness)

    def node_changed(self, name: str, node: NodeInfo | None) -> list[PodInfo]:
        """Returns the pods that have gained their first node or lost their last, as the next two calls do."""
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
            open_ = nodes.could_take(next(iter(alike.pods.values())))
            if not open_ & nodes.only(alike.witness) and (open_ or alike.witness):
                changed += () if open_ and alike.witness else alike.pods.values()
                self._drop_witness(alike)
                # Witnesses are spread over the nodes, so that no one node's change has every set looked at.
                skipped = len(self._sets) % open_.bit_length() if open_ else 0
                alike.witness = next(nodes.names(open_ >> skipped << skipped), "")
                self._by_witness.setdefault(alike.witness, set()).add(alike)
        return sorted(changed, key=lambda info: info.pod.uid)

    def _drop_witness(self, alike: _Alike) -> None:
        self._by_witness[alike.witness].remove(alike)
        if not self._by_witness[alike.witness]:
            del self._by_witness[alike.witness]


def _key(info: PodInfo) -> _Key:
    return info.pod.requests, info.pod.placement, info.ties, "" if info.ties is NO_TIES else info.group


def _may_select(alike: _Alike, node: NodeInfo) -> bool:
    """A quick test that spares most sets the real one."""
    placement = next(iter(alike.pods.values())).pod.placement
    return placement is None or placement.node_selector.items() <= node.labels.items()
