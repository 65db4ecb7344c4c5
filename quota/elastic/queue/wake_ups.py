"""Which pods the scheduler has put aside, and which of those must be woken now that their turn has come."""

from __future__ import annotations

import heapq
import math
from itertools import islice

from quota.elastic.model.pod import QuotaPod
from quota.elastic.state.quota_state import QuotaState

_PROBES_AT_ONCE = 128


class WakeUps:
    def __init__(self, state: QuotaState) -> None:
        self._state, self._table = state, state.reservations
        self._parked: set[str] = set()
        """The scheduler will not try these again because of quota."""
        self.due: dict[str, float] = {}
        """The parked pods that may start, and from when each is to be woken."""
        self._tries: dict[str, None] = {}
        """To wake with no turn, to learn whether the scheduler has a node."""
        self._probes: dict[str, None] = {}
        """To try in that way if no known node accepts them. After a restart this is the whole backlog."""

    def park(self, uid: str, wake_after: float = -math.inf) -> None:
        """If it may start already, it is woken after so many seconds."""
        self._parked.add(uid)
        if (own := self._table.by_uid.get(uid)) and own.is_ready:
            self.due[uid] = self._state.now + wake_after

    def unpark(self, uid: str) -> None:
        self._parked.discard(uid)
        self.due.pop(uid, None)
        self._tries.pop(uid, None)

    def probe(self, uid: str) -> None:
        """An earlier process may have refused it."""
        self.park(uid)
        self._probes[uid] = None

    def try_once(self, uid: str) -> None:
        """It stays parked until it is woken, so that its silence until then is not held against it."""
        self._tries[uid] = None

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

    def take_tries(self, most: int) -> list[QuotaPod]:
        """Those that are to be woken with no turn."""
        pending = self._state.pods.pending
        for _ in range(min(_PROBES_AT_ONCE, len(self._probes))):
            uid = self._probes.popitem()[0]
            if uid in pending and not self._state.nodes.accepting(pending[uid].pod):
                self.try_once(uid)
        taken = list(islice(self._tries, most))
        for uid in taken:
            self.unpark(uid)
        return [info.pod for uid in taken if (info := pending.get(uid)) and info.pod.terminates_at is None]
