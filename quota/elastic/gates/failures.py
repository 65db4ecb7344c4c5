"""What follows when a pod cannot be released, or is released in vain. Its like would fail too, so others go first."""

from __future__ import annotations

from typing import NamedTuple

from quota.elastic.model.pod import PodInfo, QuotaPod, workload_of
from quota.elastic.queue.backoffs import LONGEST_BACKOFF
from quota.elastic.queue.turns import Turns
from quota.elastic.state.deadlines import Deadlines
from quota.elastic.state.quota_state import QuotaState

_TIME_TO_REPLACE = 120.0
"""Seconds after a failure in which the new pods of its workload are taken for replacements."""
_TOGETHER = 10.0
"""Seconds within which a workload's failures count as one."""


class _Failure(NamedTuple):
    at: float
    earlier: int
    """How many there were before, with no pod of the workload bound since."""


class Failures:
    def __init__(self, state: QuotaState, turns: Turns) -> None:
        self._state, self._turns = state, turns
        self._last: dict[str, _Failure] = {}
        """By workload."""
        self._forget_at = Deadlines()

    def note(self, pod: QuotaPod) -> None:
        """The waiting pods of its workload back off, twice as long as the last time."""
        state, last = self._state, self._last.get(workload := workload_of(pod))
        if last is None or state.now >= last.at + _TOGETHER:
            last = self._last[workload] = _Failure(state.now, last.earlier + 1 if last else 0)
            self._forget_at.set(workload, state.now + 2 * (LONGEST_BACKOFF + state.options.start_timeout))
        for info in state.pods.in_namespace(pod.namespace):
            if state.is_waiting(info) and workload_of(info.pod) == workload:
                self._back_off(info, last)

    def note_gated(self, uid: str) -> None:
        """Call it when a gated pod has come."""
        info = self._state.pods.infos[uid]
        if (last := self._last.get(workload_of(info.pod))) and self._state.now < last.at + _TIME_TO_REPLACE:
            self._back_off(info, last)

    def forget(self, bound: QuotaPod) -> None:
        if self._last:
            self._last.pop(workload_of(bound), None)

    def advance(self) -> None:
        for workload in self._forget_at.take_due(self._state.now):
            self._last.pop(workload, None)

    def _back_off(self, info: PodInfo, last: _Failure) -> None:
        if gang := self._state.gangs.unless_whole(info.pod):
            self._turns.backoffs.begin_for_gang(gang.key)
        else:
            self._turns.hold_expired(info, last.earlier)
