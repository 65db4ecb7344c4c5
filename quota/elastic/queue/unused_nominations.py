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

from quota.elastic.model.pod import QuotaPod
from quota.elastic.state.quota_state import QuotaState
from quota.elastic.state.reservation import Kind

TIME_TO_USE = 3.0
"""Seconds for which a nomination may stand with no victim leaving its node."""
_LOOK_EVERY = 0.5


class UnusedNominations:
    def __init__(self, state: QuotaState) -> None:
        self._state, self._next_look = state, -math.inf
        self._nominees: dict[str, tuple[str, float]] = {}
        """By UID: the node, and when the nomination was last known to have a purpose."""

    def follow(self, pod: QuotaPod) -> None:
        """Call it when a pod that is not bound has changed."""
        if not (pod.nominated_node and pod.schedulable):
            self.forget(pod.uid)
        elif pod.uid not in self._nominees or self._nominees[pod.uid][0] != pod.nominated_node:
            self._nominees[pod.uid] = pod.nominated_node, self._state.now

    def forget(self, uid: str) -> None:
        self._nominees.pop(uid, None)

    def take(self, most: int) -> list[QuotaPod]:
        """A pod comes again after the same time, if its nomination still stands then."""
        state, unused = self._state, list[QuotaPod]()
        if not self._nominees or state.now < self._next_look:
            return unused
        self._next_look, lowest = state.now + _LOOK_EVERY, self._lowest_priorities_leaving()
        for uid, (node, since) in self._nominees.items():
            info = state.pods.pending.get(uid)
            if info is None or lowest.get(node, math.inf) < info.pod.priority or self._is_planned(info.pod):
                self._nominees[uid] = node, state.now
            elif state.now >= since + TIME_TO_USE and len(unused) < most:
                self._nominees[uid] = node, state.now
                unused.append(info.pod)
        return unused

    def _lowest_priorities_leaving(self) -> dict[str, int]:
        """By node."""
        lowest: dict[str, int] = {}
        for info in self._state.pods.terminating.values():
            node, priority = info.pod.node_name, info.pod.priority
            lowest[node] = min(priority, lowest.get(node, priority))
        return lowest

    def _is_planned(self, pod: QuotaPod) -> bool:
        """Whether it is fairweir that points a gang's member to the node of its turn."""
        own = self._state.reservations.by_uid.get(pod.uid)
        return bool(pod.gang and own and own.is_ready and own.kind is not Kind.PREEMPTION)
