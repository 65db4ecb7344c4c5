"""Works out what a change would do, on copies of the state that exist one at a time."""

from __future__ import annotations

import asyncio
import gc

from quota.elastic.engine import Budgets, Change, ChangeForecast, Violation
from quota.objects.kinds import DISRUPTION_BUDGETS
from server.service.budgets import disruption_budgets
from server.service.settings import ReclaimMode
from server.service.slices import run_sliced
from server.service.state import State

_NEVER = 2**31 - 1


class WhatIf:
    def __init__(self, state: State) -> None:
        self._state = state
        self._turn = asyncio.Lock()

    async def forecast(self, change: Change, most: int) -> ChangeForecast | list[Violation]:
        """What the change causes, or the rules that it breaks. Each list has at most `most` entries."""
        await self._turn.acquire()
        # It runs on if the caller gives up, so that its copy is taken apart before the next is made.
        task = asyncio.create_task(self._undisturbed(change, most))
        task.add_done_callback(lambda _: self._turn.release())
        return await asyncio.shield(task)

    async def _undisturbed(self, change: Change, most: int) -> ChangeForecast | list[Violation]:
        """A copy's many new objects would set off full collections, each of which walks the whole copy."""
        thresholds = gc.get_threshold()
        gc.set_threshold(*thresholds[:2], _NEVER)
        try:
            return await self._forecast(change, most)
        finally:
            gc.set_threshold(*thresholds)

    async def _forecast(self, change: Change, most: int) -> ChangeForecast | list[Violation]:
        engine = self._state.engine
        self._state.require_ready()
        if violations := await run_sliced(engine.review(change)):
            return violations[:most]
        return await run_sliced(engine.simulate_change(change, self._budgets(), most))

    def _budgets(self) -> Budgets | None:
        """None where nothing is reclaimed: a server that cannot read the budgets evicts no pod."""
        state = self._state
        blind = state.cluster is not None and not state.cluster.cache.served(DISRUPTION_BUDGETS)
        return None if state.settings.reclaim is ReclaimMode.OFF or blind else disruption_budgets(state)
