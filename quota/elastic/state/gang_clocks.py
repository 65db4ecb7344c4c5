"""A gang's times: when it is taken back if it stays partly bound, and how long it backs off."""

from __future__ import annotations

import math
from itertools import chain
from typing import TYPE_CHECKING, NamedTuple

from quota.elastic.model.pod import Backoff, PodState, workload_of
from quota.elastic.state.deadlines import Deadlines
from quota.elastic.state.gangs import GangInfo

if TYPE_CHECKING:
    from quota.elastic.state.quota_state import QuotaState

_TIME_TO_FINISH = 60.0
"""Seconds that a gang gets at the least, when it is found partly bound after a restart."""
_REMEMBERED = 3600.0
"""Seconds past its end for which a gang's back-off counts towards the next."""


class Failure(NamedTuple):
    backoff: Backoff
    controllers: frozenset[str]
    """Those of its members. A job that is created anew under the same name has others, and starts afresh."""


class GangClocks:
    def __init__(self, state: QuotaState) -> None:
        self._state = state
        self.failures: dict[str, Failure] = {}
        """By key. It outlasts the gang's pods, since those that are taken back are replaced."""
        self.alarms = Deadlines()
        """By key: when a gang must be reviewed although nothing has changed."""
        self.partial: dict[str, GangInfo] = {}
        """By key: the gangs that are partly bound."""

    def backoff(self, key: str) -> Backoff | None:
        return self.failures[key].backoff if key in self.failures else None

    def back_off(self, key: str, backoff: Backoff) -> None:
        self.failures[key] = Failure(
            backoff, _controllers(self._state.gangs.by_key.get(key) or GangInfo(key))
        )
        self._state.gangs.stale[key] = None

    def put_off(self, key: str, until: float, has_begun: bool) -> None:
        """A gang could not be taken back. If none of its members has gone, it may yet complete its start."""
        if not has_begun:
            self.failures.pop(key, None)
        if gang := self._state.gangs.by_key.get(key):
            gang.take_back_at, self._state.gangs.stale[key] = until, None

    def advance(self) -> None:
        for key in self.alarms.take_due(self._state.now):
            self._state.gangs.stale[key] = None

    def follow(self, gang: GangInfo) -> None:
        self._follow_binding(gang)
        times = [gang.later_until, *self._follow_backoff(gang)]
        if (due := min((time for time in times if time > self._state.now), default=math.inf)) < math.inf:
            self.alarms.set(gang.key, due)
        else:
            self.alarms.times.pop(gang.key, None)

    def _follow_binding(self, gang: GangInfo) -> None:
        """Start the time after which a partly bound gang is taken back, or stop it.

        A gang that is short of its minimum is not partly bound if the missing members have finished. They are taken to
        have, if no member waits or is terminating, or too few do to make up the minimum.
        """
        now, timeout = self._state.now, self._state.options.start_timeout
        is_short = (
            gang.minimum is not None and not gang.is_whole and not any(it.problem for it in gang.stated)
        )
        states = (
            {each.state for each in gang.started.values()} if is_short or gang.take_back_at < math.inf else ()
        )
        if (
            not (is_short and (gang.waiting or gang.leaving) and PodState.BOUND in states)
            or gang.is_finishing
        ):
            self.partial.pop(gang.key, None)
            # A member that passes the filter and is never bound does not start the time again.
            if not (PodState.HELD in states and PodState.BOUND in states):
                gang.take_back_at = math.inf
            return
        self.partial[gang.key] = gang
        if gang.take_back_at == math.inf:
            since = (
                min((each.pod.created for each in gang.waiting.values()), default=now) if gang.is_new else now
            )
            gang.take_back_at = max(min(since, now) + timeout, now + min(timeout, _TIME_TO_FINISH))

    def _follow_backoff(self, gang: GangInfo) -> list[float]:
        """End or forget the gang's back-off if that is due. Returns the times at which to look at it again."""
        if gang.key not in self.failures:
            return []
        now, (backoff, controllers) = self._state.now, self.failures.pop(gang.key)
        if backoff.until is not None and now >= backoff.until:
            backoff = backoff.ended()
        forgotten_at = backoff.reserves_from + _REMEMBERED
        has_started = gang.is_whole and gang.take_back_at == math.inf
        is_another = gang.stated and controllers.isdisjoint(_controllers(gang))
        if now >= forgotten_at or is_another or (has_started and backoff.until is None):
            return []
        self.failures[gang.key] = Failure(backoff, controllers)
        return [forgotten_at, backoff.reserves_from, backoff.until or math.inf]


def _controllers(gang: GangInfo) -> frozenset[str]:
    return frozenset(workload_of(each.pod) for each in chain(gang.started.values(), gang.waiting.values()))
