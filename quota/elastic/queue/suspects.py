"""Tells, with no turn spent on it, that something which fairweir cannot see stops a pod.

The scheduler tries a pod that it has turned down again whenever room comes free. So if a node has room for the pod now
and had it a turn's time ago, and the pod has not reached the filter, then it is not room that the pod lacks.
"""

from __future__ import annotations

from itertools import islice

from quota.elastic.model.pod import PodInfo
from quota.elastic.state.deadlines import Deadlines
from quota.elastic.state.quota_state import QuotaState

_NODES_TRIED = 16


class Suspects:
    def __init__(self, state: QuotaState) -> None:
        self._state = state
        self.checks = Deadlines()
        self._had_room: set[str] = set()

    def watch(self, info: PodInfo, seconds: float) -> None:
        """Look now, and again after so long, unless that is planned already."""
        if info.pod.uid not in self.checks.times:
            self.checks.set(info.pod.uid, self._state.now + seconds)
            if self.has_room(info):
                self._had_room.add(info.pod.uid)

    def forget(self, uid: str) -> None:
        self.checks.times.pop(uid, None)
        self._had_room.discard(uid)

    def has_had_room(self, info: PodInfo) -> bool:
        """At both looks."""
        had_room = info.pod.uid in self._had_room
        self.forget(info.pod.uid)
        return had_room and self.has_room(info)

    def has_room(self, info: PodInfo) -> bool:
        """As the scheduler sees it, which knows of held pods and its own nominees, but not of turns and heads."""
        nodes, on_node = self._state.nodes, self._state.reservations.on_node
        roomy = self._state.room.nodes_for(info.footprint, nodes.accepting(info.pod))
        return any(
            not any(each.is_held or each.kind.is_nomination for each in on_node.get(node, {}).values())
            for node in islice(nodes.names(roomy), _NODES_TRIED)
        )
