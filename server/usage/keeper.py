"""Brings stored usage into the engine at the start, and keeps the store up with the engine afterwards.

Every replica counts for itself, and reads the store. Only the active one writes. So a standby takes over with nothing
missing, and a ConfigMap that is deleted is written again.
"""

from __future__ import annotations

import asyncio
import logging
import math
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import date, timedelta

from quota.elastic.engine import KEPT_DAYS, day_number
from server.cluster.client import ApiError
from server.service import clock
from server.service.slices import run_sliced
from server.service.state import State
from server.usage.record import DayRecord, TooLargeError, UnreadableError, record_of
from server.usage.store import Store

log = logging.getLogger(__name__)

WRITE_EVERY = 60.0
_TICK = 0.05
_RETRY_AFTER = 5.0
_LAST_WRITE = 2.0
"""Seconds that it may take, as the process stops."""
_AT_ONCE = 8
_LOADING = "usage has not been read yet"


class UsageKeeper:
    def __init__(self, state: State) -> None:
        self._state, self._engine, self._ledger = state, state.engine, state.engine.usage
        where = state.settings.usage_store
        self._store = Store(state.cluster.client, *where) if state.cluster and where else None
        self._began = math.inf
        """When this process began to count."""
        self._is_restored = False
        self._problems: dict[str, str] = {}
        """By ConfigMap."""
        self._synced: date | None = None
        self._turn = 0
        if state.cluster:
            state.usage_loading = _LOADING

    async def count(self) -> None:
        """Apart from `keep`, so that a slow API server does not stop the clock."""
        while True:
            await asyncio.sleep(_TICK)
            if self._state.cluster is None or self._began < math.inf:
                await run_sliced(self._engine.count_usage(clock.now()))

    async def keep(self) -> None:
        state, store = self._state, self._store
        if state.cluster is None:
            return
        # Until all the objects are there, pods are in the wrong groups.
        while state.unready() != _LOADING:  # noqa: ASYNC110
            await asyncio.sleep(_TICK)
        self._began = clock.now()
        self._engine.restart_usage(self._began)
        # Budgets need the store, but scheduling waits only for the first attempt to read it.
        while store and not await self._restore(store):
            state.usage_loading = None
            await asyncio.sleep(_RETRY_AFTER)
        state.usage_loading = None
        due, wrote = time.monotonic() + WRITE_EVERY, False
        while store:
            if time.monotonic() >= due or (self._may_write() and not wrote):
                due, wrote = time.monotonic() + WRITE_EVERY, self._may_write()
                await self._sync_latest(store)
                self._turn = self._turn % (KEPT_DAYS - 1) + 1
                await self._sync(store, self._ledger.today - timedelta(self._turn))
            await asyncio.sleep(_TICK)

    async def write_last(self) -> None:
        if self._store and self._is_restored and self._may_write():
            with suppress(TimeoutError):
                async with asyncio.timeout(_LAST_WRITE):
                    await self._sync_latest(self._store)

    def _may_write(self) -> bool:
        return not (self._state.settings.shadow or self._state.inactive())

    async def _restore(self, store: Store) -> bool:
        """All or nothing, since what an earlier process counted must be added exactly once."""
        days = [self._ledger.today - timedelta(back) for back in range(KEPT_DAYS)]
        records: list[DayRecord] = []

        async def read_some() -> None:
            while days:
                day = days.pop()
                with self._noting(store.key(day), also=(UnreadableError,)):
                    records.extend(filter(None, [(await store.read(day)).record]))

        try:
            async with asyncio.TaskGroup() as readers:
                for _ in range(_AT_ONCE):
                    readers.create_task(read_some())
        except* ApiError as failed:
            self._note("", f"stored usage cannot be read: {failed.exceptions[0]}")
        else:
            self._note("", "")
            await self._take_in(records)
            self._is_restored = True
        return self._is_restored

    async def _take_in(self, records: list[DayRecord]) -> None:
        ledger, began = self._ledger, self._began
        latest = max(records, key=lambda each: (each.day, each.at), default=None)
        if latest is None:
            return
        for each in records:
            day = day_number(each.day)
            await run_sliced(ledger.merge(day, each.groups, is_earlier=each.at <= began))
            if ledger.half_life and latest.half_life != ledger.half_life:
                await run_sliced(ledger.estimate_recent(day, each.groups, each.at))
        if latest.half_life == ledger.half_life:
            await run_sliced(ledger.merge_recent(latest.recent, latest.at, is_earlier=latest.at <= began))
        if latest.at < began:
            await run_sliced(self._engine.add_unseen_usage(latest.at, began))
        await run_sliced(self._engine.count_usage(clock.now()))

    async def _sync_latest(self, store: Store) -> None:
        """Today, and first the days that have ended since this replica last wrote."""
        await run_sliced(self._engine.count_usage(clock.now()))
        today, writes = self._ledger.today, self._may_write()
        day = max(self._synced or today - timedelta(1), self._ledger.first_day) if writes else today
        while day <= today:
            await self._sync(store, day)
            day += timedelta(1)
        if writes:
            self._synced = today

    async def _sync(self, store: Store, day: date) -> None:
        ledger, number = self._ledger, day_number(day)
        with self._noting(store.key(day), also=(UnreadableError, TooLargeError, ApiError)):
            stored, version = await store.read(day)
            if stored:
                await run_sliced(ledger.merge(number, stored.groups, is_earlier=False))
                if stored.half_life == ledger.half_life and day == ledger.today and not self._may_write():
                    await run_sliced(ledger.merge_recent(stored.recent, stored.at, is_earlier=False))
            if not self._may_write():
                return
            await run_sliced(self._engine.count_usage(clock.now()))
            at, totals = ledger.now, await run_sliced(ledger.totals_on(number))
            half_life = ledger.half_life if day == ledger.today else None
            recent = await run_sliced(ledger.recent()) if half_life else {}
            record = await asyncio.to_thread(record_of, day, at, totals, half_life, recent)
            # Even with no use, today's tells the next process from when on it has to make up for what was missed.
            if record.groups != stored.groups if stored else record.groups or day == ledger.today:
                await store.write(record, version)

    @contextmanager
    def _noting(self, key: str, also: tuple[type[Exception], ...]) -> Iterator[None]:
        """Keeps up what is wrong with a ConfigMap."""
        try:
            yield
        except also as error:
            if isinstance(error, ApiError) and (error.status == 409 or error.reason == "NotActive"):
                return
            how = "is left as it is" if isinstance(error, UnreadableError) else "is not up to date"
            self._note(key, f"the ConfigMap {key} {how}: {error}")
        else:
            self._note(key, "")

    def _note(self, key: str, problem: str) -> None:
        if problem and key not in self._problems:
            log.warning("usage is not stored", extra={"fields": {"detail": problem}})
        if problem:
            self._problems[key] = problem
            self._state.journal.failed_writes["usage"] += not self._state.settings.shadow
        else:
            self._problems.pop(key, None)
        self._state.usage_problems = [text for _, text in sorted(self._problems.items())]
