"""For how long a pod or a gang that has missed its turn stays out of the queue. It is no demand meanwhile."""

from __future__ import annotations

import math

from quota.elastic.model.charge import add_amounts
from quota.elastic.model.pod import Backoff, PodInfo
from quota.elastic.model.workload import Shape
from quota.elastic.state.deadlines import Deadlines
from quota.elastic.state.quota_state import QuotaState

FIRST_BACKOFF = 30.0
"""Seconds: twice the time of a turn."""
LONGEST_BACKOFF = 1800.0


class Backoffs:
    """Each lasts twice as long as the last.

    Where pods of many shapes miss their turns, each stays out long enough to leave half the time to other pods.
    """

    def __init__(self, state: QuotaState) -> None:
        self._state = state
        self.ends = Deadlines()
        self._missed_as: dict[str, Shape] = {}
        self._missing: dict[Shape, int] = {}
        """How many of the waiting pods that have missed a turn are of each shape."""

    def begin(self, info: PodInfo, ends_at_filter: bool, missed_by_others: int) -> None:
        uid = info.pod.uid
        self.forget(uid)
        self._missed_as[uid] = shape = Shape.of(info)._replace(reserves_from=0)
        add_amounts(self._missing, {shape: 1})
        backoff = self._after(info.tries.backoff, ends_at_filter, missed_by_others)
        self.ends.set(uid, backoff.until or 0.0)
        info.has_unknown_node &= backoff.misses < 2
        self._put(info, backoff)

    def begin_for_gang(self, key: str) -> None:
        """Whichever of its members fails, it counts as a miss of the gang's."""
        clocks = self._state.gang_review.clocks
        if (last := clocks.backoff(key)) is None or last.until is None:
            clocks.back_off(key, self._after(last, ends_at_filter=False))

    def resume(self, info: PodInfo) -> None:
        """For a pod that has been copied from another state while it backed off."""
        if info.tries.backoff and info.tries.backoff.until is not None:
            self.ends.set(info.pod.uid, info.tries.backoff.until)

    def end(self, info: PodInfo, backoff: Backoff) -> None:
        """Its time is up. The pod's misses still count."""
        self._put(info, backoff.ended())

    def lift(self, info: PodInfo) -> None:
        """The cause has gone, so it is as if the pod had missed no turn."""
        self.forget(info.pod.uid)
        self._put(info, None)

    def forget(self, uid: str) -> None:
        self.ends.times.pop(uid, None)
        if shape := self._missed_as.pop(uid, None):
            add_amounts(self._missing, {shape: -1})

    def _after(self, last: Backoff | None, ends_at_filter: bool, missed_by_others: int = 0) -> Backoff:
        state, misses = self._state, min(max(last.misses if last else 0, missed_by_others) + 1, 32)
        doubled = min(math.ldexp(FIRST_BACKOFF, misses - 1), LONGEST_BACKOFF)
        until = state.now + max(doubled, FIRST_BACKOFF * len(self._missing))
        return Backoff(
            misses, until, until + math.ldexp(state.options.reserve_after, misses - 1), ends_at_filter
        )

    def _put(self, info: PodInfo, backoff: Backoff | None) -> None:
        info.note_try(backoff=backoff)
        self._state.pods.refresh(info)
