"""Which pods the scheduler has put aside, and which of those must be woken now that their turn has come."""

from __future__ import annotations

import heapq
import math

from quota.elastic.model.pod import QuotaPod
from quota.elastic.state.quota_state import QuotaState


class WakeUps:
    def __init__(self, state: QuotaState) -> None:
        self._state, self._table = state, state.reservations
        self._parked: set[str] = set()
        """The scheduler will not try these again because of quota."""
        self.due: dict[str, float] = {}
        """The parked pods that may start, and from when each is to be woken."""
        self._probes: dict[str, bool] = {}
        """To wake with no turn, to learn whether the scheduler has a node. False: only if no known node will do."""

    def park(self, uid: str, wake_after: float = -math.inf) -> None:
        """If it may start already, it is woken after so many seconds."""
        self._parked.add(uid)
        if (own := self._table.by_uid.get(uid)) and own.is_ready:
            self.due[uid] = self._state.now + wake_after

    def unpark(self, uid: str) -> None:
        self._parked.discard(uid)
        self.due.pop(uid, None)

    def probe(self, uid: str) -> None:
        """An earlier process may have refused it."""
        self.park(uid)
        self._probes[uid] = False

    def try_once(self, uid: str) -> None:
        self.unpark(uid)
        self._probes[uid] = True

    def is_parked(self, uid: str) -> bool:
        return uid in self._parked

    def may_start(self, uid: str) -> None:
        if uid in self._parked:
            self.due.setdefault(uid, -math.inf)

    def forget(self, uid: str) -> None:
        self.unpark(uid)
        self._probes.pop(uid, None)

    def take(self, most: int) -> list[QuotaPod]:
        """Those whose turn it is, in order."""
        due = [self._table.by_uid[uid] for uid, time in self.due.items() if time <= self._state.now]
        woken = [each.workload.pod for each in heapq.nsmallest(most, due, key=lambda each: each.rank)]
        for pod in woken:
            self.unpark(pod.uid)
        return woken

    def take_probes(self, most: int) -> list[QuotaPod]:
        pods, state = [], self._state
        for _ in range(min(most, len(self._probes))):
            uid, in_any_case = self._probes.popitem()
            info = state.pods.pending.get(uid)
            if (
                info
                and info.pod.terminates_at is None
                and (in_any_case or not state.nodes.accepting(info.pod))
            ):
                pods.append(info.pod)
        return pods
