"""Finds the pods whose `status.nominatedNodeName` should be cleared, because kube-scheduler would leave it for good.

The scheduler keeps a nominee's room from all pods that do not outrank it, and clears the field only if it finds nobody
to preempt. That leaves the room idle in two cases:

- Quota refuses the nominee, and the scheduler finds other victims, which the preempt verb vetoes.
- The victims go while the scheduler is choosing them. It then waits for a deletion that it has already seen.

No annotation helps in either. But the scheduler takes a cleared nomination for a pod that has left the node, and so
tries both the nominee and the pods that it has kept out.
"""

from __future__ import annotations

import math
from collections.abc import Iterator

from quota.elastic.model.pod import QuotaPod
from quota.elastic.state.deadlines import Deadlines
from quota.elastic.state.quota_state import QuotaState
from quota.elastic.state.reservation import TIME_TO_DELETE, Kind

TIME_TO_USE = TIME_TO_DELETE
"""Seconds for which a nomination may stand with no victim leaving its node. Until then one may yet be deleted."""
_LOOK_EVERY = 0.5
_REMEMBER_FOR = 60.0
"""Seconds. The scheduler may ask about a pod before the watch shows it."""


def victims_leaving(state: QuotaState, node: str, priority: int) -> Iterator[QuotaPod]:
    """The pods on the node that the scheduler may have preempted for a pod of this priority."""
    for info in state.nodes.pods_on(node):
        if info.pod.terminates_at is not None and info.pod.priority < priority:
            yield info.pod


class UnusedNominations:
    def __init__(self, state: QuotaState) -> None:
        self._state, self._next_look = state, -math.inf
        self._nominees: dict[str, tuple[str, float]] = {}
        """By UID: the node, and when the nomination was last known to have a purpose."""
        self._asked_about = Deadlines()
        """The pods that the scheduler has asked about, and when to forget each unless it waits then."""

    def follow(self, pod: QuotaPod) -> None:
        """Call it when a pod that is not bound has changed."""
        if not (pod.nominated_node and pod.schedulable):
            self.forget(pod.uid)
        elif pod.uid not in self._nominees or self._nominees[pod.uid][0] != pod.nominated_node:
            self._nominees[pod.uid] = pod.nominated_node, self._state.now

    def forget(self, uid: str) -> None:
        self._nominees.pop(uid, None)

    def note_asked(self, uid: str) -> None:
        if uid not in self._asked_about.times:
            self._asked_about.set(uid, self._state.now + _REMEMBER_FOR)

    def note_approval(self, uid: str) -> None:
        """The scheduler may preempt again on the node that the pod has already, which changes nothing in the pod."""
        if uid in self._nominees:
            self._nominees[uid] = self._nominees[uid][0], self._state.now

    def take(self, most: int, only_asked: bool) -> list[QuotaPod]:
        """A pod comes again after the same time, if its nomination still stands then."""
        state, unused = self._state, list[QuotaPod]()
        if state.now < self._next_look:
            return unused
        self._next_look = state.now + _LOOK_EVERY
        for uid in list(self._asked_about.take_due(state.now)):
            if (info := state.pods.infos.get(uid)) and not info.pod.node_name:
                self.note_asked(uid)
        for uid, (node, since) in self._nominees.items():
            info, is_ours = state.pods.pending.get(uid), not only_asked or uid in self._asked_about.times
            if info is None or not is_ours or self._has_purpose(info.pod, node):
                self._nominees[uid] = node, state.now
            elif state.now >= since + TIME_TO_USE and len(unused) < most:
                self._nominees[uid] = node, state.now
                unused.append(info.pod)
        return unused

    def _has_purpose(self, pod: QuotaPod, node: str) -> bool:
        """An autoscaler may nominate a pod to a node that it has yet to add."""
        state = self._state
        is_to_come = node not in state.nodes.nodes
        return is_to_come or self._is_planned(pod) or any(victims_leaving(state, node, pod.priority))

    def _is_planned(self, pod: QuotaPod) -> bool:
        """Whether it is fairweir that points a gang's member to the node of its turn."""
        own = self._state.reservations.by_uid.get(pod.uid)
        return bool(pod.gang and own and own.is_ready and own.kind is not Kind.PREEMPTION)
