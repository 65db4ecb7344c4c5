"""The workloads that have no turn, in the queue's order. Reclaim goes through them to find its claimants."""

from __future__ import annotations

import heapq

from quota.elastic.admission.admit import tier_of
from quota.elastic.model.order import NOT_RESERVING, Order, Rank, rank
from quota.elastic.model.workload import Shape, Workload
from quota.elastic.queue.index import Test
from quota.elastic.queue.waiting import Waiting
from quota.elastic.state.quota_state import QuotaState
from quota.steps import Steps


class Walk:
    """It visits only the lines that pass a test, and of each only as many workloads as the caller asks for."""

    def __init__(self, state: QuotaState, waiting: Waiting, test: Test, groups: list[str]) -> None:
        self._state, self._waiting, self._test = state, waiting, test
        self._unseen = groups
        self._next: list[tuple[Rank, str, Workload]] = []
        """A heap, with each group's next workload."""
        self._alike: dict[str, list[tuple[Order, int, Workload]]] = {}
        """By group: a heap, with the next workload of each line that is being followed."""
        self._begun: set[Shape] = set()
        self._last: Workload | None = None

    def follow_line(self) -> None:
        """Visit the workload behind the last one in its line too, when its place in the order comes."""
        if self._last and (alike := self._waiting.next_alike(self._last)):
            heapq.heappush(self._alike.setdefault(alike.group, []), (alike.order, id(alike), alike))

    def next(self) -> Steps[Workload | None]:
        """The workload may have left the queue meanwhile."""
        if self._last:
            yield from self._find_next(self._last.group, self._last.order)
        while self._unseen:
            yield from self._find_next(self._unseen.pop(), None)
            if not len(self._unseen) % 8:
                yield
        self._last = heapq.heappop(self._next)[2] if self._next else None
        if self._last:
            self._begun.add(self._last.shape)
        return self._last

    def _find_next(self, name: str, after: Order | None) -> Steps[None]:
        found = yield from self._waiting.find(name, self._test, after)
        while found and found.shape in self._begun:
            found = yield from self._waiting.find(name, self._test, found.order)
        alike = self._alike.get(name)
        if alike and (found is None or alike[0][0] < found.order):
            found = heapq.heappop(alike)[2]
        if found and (group := self._state.groups.get(name)):
            own = self._state.reservations.by_uid.get(found.uid)
            place = rank(
                tier_of(self._state, found, group.fits), found.order, own.since if own else NOT_RESERVING
            )
            heapq.heappush(self._next, (place, name, found))
