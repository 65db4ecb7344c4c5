"""Works out what a change would do, on copies of the state that exist one at a time."""

from __future__ import annotations

import asyncio
import gc
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from quota.elastic import GroupQuotaManager, SpecError
from quota.elastic.manager import books_of
from quota.elastic.predict.forecast import Forecast, compare, play
from quota.elastic.predict.snapshot import Snapshot, add_groups, dismantle, take_snapshot
from quota.elastic.reclaim.victims import Budgets
from quota.elastic.specs.change import Change
from quota.objects.kinds import DISRUPTION_BUDGETS
from server.service.budgets import disruption_budgets
from server.service.settings import ReclaimMode
from server.service.slices import run_sliced, sliced
from server.service.state import State

_NEVER = 2**31 - 1


class WhatIf:
    def __init__(self, state: State) -> None:
        self._state = state
        self._turn = asyncio.Lock()

    async def forecast(self, change: Change, most: int) -> Forecast | list[SpecError]:
        """What the change causes, or the rules that it breaks. Each list has at most `most` entries."""
        await self._turn.acquire()
        # It runs on if the caller gives up, so that its copy is taken apart before the next is made.
        task = asyncio.create_task(self._undisturbed(change, most))
        task.add_done_callback(lambda _: self._turn.release())
        return await asyncio.shield(task)

    async def _undisturbed(self, change: Change, most: int) -> Forecast | list[SpecError]:
        """A copy's many new objects would set off full collections, each of which walks the whole copy."""
        thresholds = gc.get_threshold()
        gc.set_threshold(*thresholds[:2], _NEVER)
        try:
            return await self._forecast(change, most)
        finally:
            gc.set_threshold(*thresholds)

    async def _forecast(self, change: Change, most: int) -> Forecast | list[SpecError]:
        state, now = self._state, time.time()
        state.require_ready()
        snapshot = await run_sliced(take_snapshot(state.books, state.reclaimer.evicted, now))
        change = await run_sliced(change.relative_to(snapshot, now))
        async with _private_engine(snapshot) as scratch:
            await run_sliced(add_groups(scratch, snapshot))
            violations = [each async for each in sliced(change.violations(books_of(scratch))) if each][:most]
        if violations:
            return violations
        budgets, futures = self._budgets(), []
        for truth in (snapshot, change.applied_to(snapshot)):
            async with _private_engine(truth) as manager:
                futures.append(await run_sliced(play(manager, truth, now, budgets)))
        await run_sliced(snapshot.release())
        forecast = await run_sliced(compare(futures[0], futures[1], most))
        for future in futures:
            await run_sliced(future.release())
        return forecast

    def _budgets(self) -> Budgets | None:
        """None where nothing is reclaimed: a server that cannot read the budgets evicts no pod."""
        state = self._state
        blind = state.cluster is not None and not state.cluster.cache.served(DISRUPTION_BUDGETS)
        return None if state.settings.reclaim is ReclaimMode.OFF or blind else disruption_budgets(state)


@asynccontextmanager
async def _private_engine(snapshot: Snapshot) -> AsyncIterator[GroupQuotaManager]:
    manager = GroupQuotaManager(snapshot.options)
    try:
        yield manager
    finally:
        await run_sliced(dismantle(manager))
