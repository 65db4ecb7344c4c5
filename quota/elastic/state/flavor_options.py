"""The flavors that each pod may run on. With just one, a pod is charged for it; while it waits, as demand."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field

from quota.elastic.model.flavor import NO_FLAVOR, Flavors
from quota.elastic.model.node import NodeInfo
from quota.elastic.model.placement import Placement, may_select
from quota.elastic.model.pod import PodInfo, PodState, QuotaPod
from quota.elastic.nodes.amount_index import NodeSet
from quota.elastic.nodes.table import NodeTable
from quota.elastic.state.set_index import SetIndex
from quota.elastic.state.unseen_nodes import UnseenNodes
from quota.resources import ResourceList

_POOL = "(any)"
"""Stands for the name of a node that is not known: any in the pool, or one that an autoscaler may add."""
_Key = tuple[ResourceList, Placement | None, str]


@dataclass(eq=False, slots=True)
class _Alike:
    """Waiting pods that the same nodes accept."""

    example: QuotaPod
    pods: dict[str, PodInfo] = field(default_factory=dict)
    flavors: tuple[str, ...] = ()
    watched: tuple[tuple[str, str], ...] = ()
    """For each flavor, one node of it that accepts them; or the empty name if none does."""


class FlavorOptions:
    """Alike pods are looked at again only if a node that they watch changes, or one of a flavor that they lack."""

    def __init__(self, nodes: NodeTable, in_cluster: bool, unseen: UnseenNodes) -> None:
        self._nodes, self._in_cluster, self._unseen = nodes, in_cluster, unseen
        self.flavors, self._turn = Flavors(), 0
        self._sets: dict[_Key, _Alike] = {}
        self._watching = SetIndex[tuple[str, str], _Alike]()

    def of(self, pod: QuotaPod, state: PodState, given: tuple[str, ...] = ()) -> tuple[str, ...]:
        """The pod's `PodInfo.flavors`. `given` is the flavor that a held or bound pod has had so far."""
        if state is PodState.PENDING and (alike := self._sets.get(_key(pod))):
            return alike.flavors
        if not self.flavors.divided_part(pod.requests):
            return ()
        if state is PodState.PENDING:
            return _found(self._witnesses(pod))
        if state is PodState.BOUND and (node := self._nodes.nodes.get(pod.node_name)):
            return (node.flavor,)
        is_on_unknown_node = state is PodState.BOUND and (self._in_cluster or self._nodes.nodes)
        if is_on_unknown_node or len(given) != 1 or given[0] not in self.flavors.by_name:
            given = (pod.flavor,) if pod.flavor in self.flavors.by_name else (NO_FLAVOR,)
        return given

    def add(self, info: PodInfo) -> None:
        """A waiting pod."""
        if (alike := self._sets.get(key := _key(info.pod))) is None:
            if not self.flavors.divided_part(info.pod.requests):
                return
            alike = self._sets[key] = _Alike(info.pod)
            self._watch(alike, self._witnesses(info.pod))
        alike.pods[info.pod.uid] = info

    def remove(self, info: PodInfo) -> None:
        alike = self._sets.get(key := _key(info.pod))
        if alike and alike.pods.pop(info.pod.uid, None) and not alike.pods:
            self._watch(self._sets.pop(key), ())

    def replace(self, flavors: Flavors) -> None:
        """Every pod must be refreshed afterwards."""
        self.flavors = flavors
        self._sets.clear()
        self._watching.clear()

    def node_changed(self, name: str, affects_all: bool) -> list[PodInfo]:
        """Returns the waiting pods whose flavors have changed."""
        node = self._nodes.nodes.get(name)
        growing = self._unseen.growing
        if affects_all or len(self._nodes.nodes) <= 1 or (growing and (not node or node.flavor in growing)):
            return self._look_again(self._sets.values())
        watched = [(each, name) for each in (*self.flavors.by_name, NO_FLAVOR)]
        stale = {alike for each in watched for alike in self._watching.get(each, ())}
        if node:
            lacking = self._watching.get((node.flavor, ""), ())
            stale.update(each for each in lacking if self._may_accept(node, each.example))
        return self._look_again(stale)

    def _may_accept(self, node: NodeInfo, pod: QuotaPod) -> bool:
        """A quick test that spares most sets the real one."""
        if not may_select(pod.placement, node.labels):
            return False
        size, checked = node.allocatable.amounts, self._nodes.capacity.checked
        return all(
            amount <= size.get(name, 0) or name not in checked
            for name, amount in pod.requests.amounts.items()
        )

    def _look_again(self, sets: Iterable[_Alike]) -> list[PodInfo]:
        changed = list[PodInfo]()
        for alike in sets:
            had = alike.flavors
            self._watch(alike, self._witnesses(alike.example))
            changed += alike.pods.values() if alike.flavors != had else ()
        return sorted(changed, key=lambda info: info.pod.uid)

    def _watch(self, alike: _Alike, watched: tuple[tuple[str, str], ...]) -> None:
        for each in alike.watched:
            self._watching.remove(each, alike)
        alike.watched, alike.flavors = watched, _found(watched)
        for each in watched:
            self._watching.add(each, alike)

    def _one_of(self, among: NodeSet) -> str:
        """It picks another node each time, so that no one node's change has every set looked at."""
        self._turn += 1
        return self._nodes.one_of(among, self._turn)

    def _witnesses(self, pod: QuotaPod) -> tuple[tuple[str, str], ...]:
        """What `_Alike.watched` is for pods like this one.

        With no nodes there is a pool of each flavor, and only the pod's selector and affinity rule any out.
        """
        nodes, by_name = self._nodes, self.flavors.by_name
        if self._in_cluster or nodes.nodes:
            # The scheduler may use a node that is out of service here, such as one outside --node-selector.
            suiting = nodes.suiting(pod.requests, pod.placement) & nodes.of_flavor(pod.flavor or None)
            accepting = nodes.accepting(pod) or suiting & nodes.ready
            return tuple(
                [
                    (
                        each,
                        self._one_of(accepting & nodes.of_flavor(each))
                        or _POOL * self._unseen.may_get_node(pod, each),
                    )
                    for each in (*by_name, NO_FLAVOR)
                ]
            )
        return tuple(
            (name, _POOL)
            for name, flavor in by_name.items()
            if pod.flavor in ("", name)
            and (pod.placement is None or pod.placement.allows(flavor.node_labels))
        )


def _key(pod: QuotaPod) -> _Key:
    return pod.requests, pod.placement, pod.flavor


def _found(witnesses: Iterable[tuple[str, str]]) -> tuple[str, ...]:
    return tuple([flavor for flavor, node in witnesses if node])
