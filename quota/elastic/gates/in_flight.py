"""The pods that have been released, and whose nodes the scheduler has yet to choose."""

from __future__ import annotations

from collections import Counter, OrderedDict
from typing import NamedTuple

from quota.elastic.model.charge import Footprint, add_amounts, footprint
from quota.elastic.model.pod import QuotaPod
from quota.elastic.model.ties import NO_TIES, Ties
from quota.elastic.nodes.amount_index import NodeSet
from quota.elastic.state.quota_state import QuotaState
from quota.resources import ResourceList

_SILENCE = 3.0
"""Seconds in which the scheduler has decided on none of them. It is then taken not to be about to."""
_LONGEST = 30.0
_MOST_KINDS = 16


class Wants(NamedTuple):
    """Pods that agree in this can change places."""

    requests: ResourceList
    ties: Ties
    nodes: NodeSet

    @property
    def footprint(self) -> Footprint:
        return footprint(self.requests, self.ties)


class InFlight:
    """A release cannot be undone, so a pod goes only if all of them have room whichever nodes the scheduler picks.

    Say two nodes have 8 GPUs free, and pods of 4, 4 and 8 have turns. The first two go together, since they are alike.
    The third waits until they are bound. If the scheduler has spread them, it has lost its turn, and is still gated.
    """

    def __init__(self, state: QuotaState) -> None:
        self._state = state
        self._pods = OrderedDict[str, tuple[Wants, float, str]]()
        """With since when, and the namespace. The oldest first."""
        self._counts = Counter[Wants]()
        self._last_decided = 0.0
        self._silent: dict[str, str] = {}
        """The pods that were given up on and are still undecided, with their namespaces."""
        self._silent_namespaces = Counter[str]()

    def add(self, pod: QuotaPod, wants: Wants) -> bool:
        """False where its namespace has pods that no scheduler takes up. It could keep all others waiting with more."""
        if pod.namespace in self._silent_namespaces:
            self._note_silent(pod.uid, pod.namespace)
            return False
        self._pods[pod.uid] = wants, self._state.now, pod.namespace
        self._counts[wants] += 1
        return True

    def remove(self, uid: str, is_decided: bool = False) -> None:
        if uid in self._silent:
            add_amounts(self._silent_namespaces, {self._silent.pop(uid): -1})
        elif entry := self._pods.pop(uid, None):
            add_amounts(self._counts, {entry[0]: -1})
            if is_decided:
                self._last_decided = self._state.now

    def give_up(self) -> list[str]:
        """Remove and return those that no scheduler seems to be working on."""
        now, silent = self._state.now, dict[str, str]()
        for uid, (_, since, namespace) in self._pods.items():
            if now < min(max(since, self._last_decided) + _SILENCE, since + _LONGEST):
                break
            silent[uid] = namespace
        for uid, namespace in silent.items():
            self.remove(uid)
            self._note_silent(uid, namespace)
        return list(silent)

    def may_reach(self, nodes: NodeSet) -> bool:
        return any(self._state.room.nodes_for(each.footprint, each.nodes & nodes) for each in self._counts)

    def has_room_beside(self, new: Wants) -> bool:
        if self._counts.keys() <= {new}:
            return True
        counts, room = self._counts + Counter([new]), self._state.room
        if len(counts) > _MOST_KINDS:
            return False
        roomy = {each: room.nodes_for(each.footprint, each.nodes) for each in counts}
        return all(
            self._is_sure(each, nodes, {it: n for it, n in counts.items() if roomy[it] & nodes})
            for each, nodes in roomy.items()
            if nodes & roomy[new]
        )

    def _note_silent(self, uid: str, namespace: str) -> None:
        self._silent[uid] = namespace
        self._silent_namespaces[namespace] += 1

    def _is_sure(self, wants: Wants, roomy: NodeSet, rivals: dict[Wants, int]) -> bool:
        """`rivals` include the pods themselves. Each may have a node to itself, or one node has room for all."""
        if len(rivals) == 1 or roomy.bit_count() >= sum(rivals.values()):
            return True
        total: dict[str, int] = {}
        for each, count in rivals.items():
            add_amounts(total, each.footprint, count)
        if wants.ties is not NO_TIES:
            return False
        # The index knows only whether a node takes one more pod.
        room, together = self._state.room, Footprint(total)
        likely = room.nodes_for(Footprint(total | {"pods": 1}), roomy)
        return any(not room.lack(node, together) for node in self._state.nodes.names(likely))
