"""Keeps the expected starts. However often they are asked for, working them out takes a twentieth of the loop."""

from __future__ import annotations

import asyncio
import logging
import math
import time
from contextvars import Context
from dataclasses import replace
from typing import TYPE_CHECKING

from quota.elastic.engine import DisruptionBudgets, ExpectedStart, ExpectedStarts, StartReason
from quota.objects.kinds import DISRUPTION_BUDGETS
from quota.steps import Steps
from server.service.disruption_budgets import disruption_budgets
from server.service.slices import run_sliced

if TYPE_CHECKING:
    from server.service.state import State

log = logging.getLogger(__name__)

_MOST_PLAYED = 2.0
"""Seconds of work, once the copy is made."""
_REST_FACTOR = 19
_SHORTEST_REST = 0.25
_LONGEST_WAIT = 3.0
_FRESH_FOR = 30.0
"""Seconds, while nothing changes. A pod may outrun what it has stated meanwhile."""
_GREATEST_AGE = 300.0
"""Seconds after which a forecast is not given out, even if there is no newer one."""


class Starts:
    def __init__(self, state: State) -> None:
        self._state, self._engine = state, state.engine
        self._known, self._made_at = ExpectedStarts(), -math.inf
        self._version, self._fresh_until, self._rests_until = -1, -math.inf, -math.inf
        self._refresh: asyncio.Task[None] | None = None

    async def current(self) -> ExpectedStarts:
        """Wait for an up-to-date forecast. If that would take more than a few seconds, give the last one."""
        self.latest()
        if self._refresh and self._rests_until < time.monotonic() + _LONGEST_WAIT:
            await asyncio.wait([self._refresh], timeout=_LONGEST_WAIT)
        return self._last_forecast()

    def latest(self) -> ExpectedStarts:
        """The last forecast, at once. If it is out of date, the next is begun."""
        is_fresh = self._version == self._engine.view.version and time.monotonic() < self._fresh_until
        if self._engine.has_known_times and not (is_fresh or self._refresh):
            # It is for all callers, so it must not take on the rests of a tenant's call.
            self._refresh = asyncio.create_task(self._after_resting(), context=Context())
        return self._last_forecast()

    def of(self, uid: str) -> ExpectedStart:
        """From the latest forecast. For a pod that is not in the queue, no other pod's end would help."""
        start, info = self.latest().of(uid), self._engine.view.pods.get(uid)
        if info and not info.is_demand and start.why not in (StartReason.KNOWN, StartReason.DEADLINE_FIRST):
            return ExpectedStart(None, StartReason.NOT_IN_LINE)
        return start

    def _last_forecast(self) -> ExpectedStarts:
        now, has_known_times = self._engine.view.now, self._engine.has_known_times
        if not has_known_times or now > self._made_at + _GREATEST_AGE:
            self._known, self._fresh_until = ExpectedStarts(), -math.inf
        if not has_known_times:
            return ExpectedStarts(of_others=StartReason.NOTHING_STATED)
        return replace(self._known, void_before=now - _FRESH_FOR)

    async def _after_resting(self) -> None:
        try:
            await asyncio.sleep(max(0.0, self._rests_until - time.monotonic()))
            await self._state.copies.run(self._work_out)
        except Exception:
            log.exception("expected starts could not be worked out")
        finally:
            self._refresh = None

    async def _work_out(self) -> None:
        stopwatch, version, now = _Stopwatch(), self._engine.view.version, self._engine.view.now
        try:
            steps = self._engine.expect_starts(self._budgets(), stopwatch.is_spent)
            self._known, self._made_at = await run_sliced(stopwatch.timing(steps)), now
            self._version, self._fresh_until = version, time.monotonic() + _FRESH_FOR
        finally:
            self._rests_until = time.monotonic() + max(_SHORTEST_REST, _REST_FACTOR * stopwatch.seconds)

    def _budgets(self) -> DisruptionBudgets | None:
        """None where nothing is evicted."""
        state = self._state
        is_able = state.cluster and state.cluster.cache.served(DISRUPTION_BUDGETS)
        if state.settings.evicts and is_able and not self._engine.quota_objects.paused_by:
            return disruption_budgets(state)
        return None


class _Stopwatch:
    """Adds up the processor time of some steps, without their pauses."""

    def __init__(self) -> None:
        self.seconds = 0.0
        self._until: float | None = None

    def is_spent(self) -> bool:
        """Whether `_MOST_PLAYED` has passed since the first call of this method."""
        self._until = self.seconds + _MOST_PLAYED if self._until is None else self._until
        return self.seconds >= self._until

    def timing(self, steps: Steps[ExpectedStarts]) -> Steps[ExpectedStarts]:
        while True:
            began = time.thread_time()
            try:
                next(steps)
            except StopIteration as stop:
                found: ExpectedStarts = stop.value
                return found
            finally:
                self.seconds += time.thread_time() - began
            yield
