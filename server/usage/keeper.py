"""Brings stored usage into the engine at the start, and keeps the store up with the engine afterwards.

Every replica counts for itself, and reads the store. Only the active one writes. So a standby takes over with nothing
missing, and a ConfigMap that is deleted is written again.
"""

from __future__ import annotations

import asyncio
import math
from contextlib import suppress
from datetime import date
from functools import partial

from server.service import clock
from server.service.slices import run_sliced
from server.service.state import State
from server.usage.problems import Problems
from server.usage.restore import restore
from server.usage.store import Store
from server.usage.sync import Sync

_TICK = 0.05
_SLOW_TICK = 0.5
"""Seconds between counts where no verdict depends on usage. A change is counted as of the count before it."""
_RETRY_AFTER = 5.0
_LAST_WRITE = 2.0
"""Seconds that it may take, as the process stops."""


class UsageKeeper:
    def __init__(self, state: State) -> None:
        self._state, self._engine = state, state.engine
        self._began = math.inf
        """When this process began to count."""
        self._sync: Sync | None = None
        if state.cluster:
            state.usage_loading = "usage has not been read yet"
            state.usage_read.clear()

    async def count(self) -> None:
        """Apart from `keep`, so that a slow API server does not stop the clock."""
        while True:
            await asyncio.sleep(_TICK if self._engine.goes_by_usage else _SLOW_TICK)
            if self._state.cluster is None or self._began < math.inf:
                await run_sliced(self._engine.count_usage(clock.now()))

    async def keep(self) -> None:
        state, where = self._state, self._state.settings.usage_store
        if state.cluster is None:
            return
        # Until all the objects are there, pods are in the wrong groups.
        while state.lacks_objects():  # noqa: ASYNC110
            await asyncio.sleep(_TICK)
        self._began = clock.now()
        self._engine.restart_usage(self._began)
        if not self._engine.goes_by_usage:
            state.usage_loading = None
        if where is None:
            self._stop_waiting()
            return
        store = Store(state.cluster.client, *where)
        problems = Problems(state, store)
        self._sync = Sync(state, store, problems, self._began, await self._restore(store, problems))
        await self._sync.run()

    async def write_last(self) -> None:
        if self._sync and self._sync.may_write():
            with suppress(TimeoutError):
                async with asyncio.timeout(_LAST_WRITE):
                    await self._sync.latest_days()

    async def _restore(self, store: Store, problems: Problems) -> date:
        add_unseen = partial(
            self._engine.add_unseen_usage, until=self._began, bound=self._engine.bound_pods()
        )
        while True:
            open_day = await restore(self._engine, store, problems, self._began, add_unseen)
            self._stop_waiting()
            if open_day:
                return open_day
            await asyncio.sleep(_RETRY_AFTER)

    def _stop_waiting(self) -> None:
        """Budgets need the store, but scheduling and reports wait only for the first attempt to read it."""
        self._state.usage_loading = None
        self._state.usage_read.set()
