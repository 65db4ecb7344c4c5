"""Keeps a replica's totals and the store's in line: every replica reads, and the active one then writes."""

from __future__ import annotations

import asyncio
import time
from datetime import date, timedelta

from quota.elastic.engine import KEPT_DAYS, day_number, end_of
from server.cluster.client import ApiError
from server.service import clock
from server.service.slices import run_sliced, sliced
from server.service.state import State
from server.usage.problems import Problems
from server.usage.record import (
    DayRecord,
    TooLargeError,
    UnreadableError,
    as_stored_day,
    record_of,
    trimmed_to_fit,
)
from server.usage.store import Store

WRITE_EVERY = 60.0
_TICK = 0.05


class Sync:
    def __init__(self, state: State, store: Store, problems: Problems, began: float, open_day: date) -> None:
        self._state, self._engine, self._ledger = state, state.engine, state.engine.usage
        self._store, self._problems, self._began = store, problems, began
        self._open_day = open_day
        """The latest that the store is known to have. Days are written in order, so those before it are complete."""

    def may_write(self) -> bool:
        return not (self._state.settings.shadow or self._state.inactive())

    async def run(self) -> None:
        """Each round also takes one earlier day in turn, so that a ConfigMap which was lost is written again."""
        due, wrote, days_back = time.monotonic() + WRITE_EVERY, False, 0
        while True:
            if time.monotonic() >= due or (self.may_write() and not wrote):
                due, wrote = time.monotonic() + WRITE_EVERY, self.may_write()
                days_back = days_back % (KEPT_DAYS - 1) + 1
                if await self.latest_days():
                    await self._one_day(self._ledger.today - timedelta(days_back))
            await asyncio.sleep(_TICK)

    async def latest_days(self) -> bool:
        """Up to today. It stops at one that must be tried again, which a later one would hide from the next process."""
        await run_sliced(self._engine.count_usage(clock.now()))
        today = self._ledger.today
        day = today if self._state.settings.shadow else max(self._open_day, self._ledger.first_day)
        while day <= today:
            if not await self._one_day(day):
                return False
            day += timedelta(1)
        return True

    async def _one_day(self, day: date) -> bool:
        """Returns False if a repeat may do better."""
        key = self._store.key(day)
        try:
            stored, version = await self._store.read(day)
            if not self._problems.is_clock_right():
                return False
            await run_sliced(self._engine.count_usage(clock.now()))
            if stored:
                await self._take_in(stored)
            if self.may_write():
                await self._write(day, stored, version)
        except (ApiError, UnreadableError) as error:
            if isinstance(error, ApiError) and (error.status == 409 or error.reason == "NotActive"):
                return False
            self._problems.note_failure(key, error)
            self._state.journal.failed_writes["usage"] += self.may_write()
            return not isinstance(error, ApiError) or error.is_refusal
        self._problems.note_read(key, stored)
        return True

    async def _take_in(self, stored: DayRecord) -> None:
        ledger, number = self._ledger, day_number(stored.day)
        half_life = ledger.half_life if stored.day == ledger.today else None
        # A shadow may have other groups than the server that writes.
        may_lower = not self._state.settings.shadow
        await run_sliced(self._engine.agree_on_usage(as_stored_day(stored, half_life), may_lower))
        if stored.at >= self._began:
            ledger.unseen[number] = stored.unseen_seconds
        if stored.trimmed:
            ledger.trimmed.add(number)
        self._open_day = max(self._open_day, stored.day)

    async def _write(self, day: date, stored: DayRecord | None, version: str) -> None:
        ledger, number = self._ledger, day_number(day)
        at, totals = ledger.now, await run_sliced(ledger.totals_on(number))
        is_over = at >= end_of(day)
        half_life = None if is_over else ledger.half_life
        recent = await run_sliced(ledger.recent()) if half_life else {}
        gaps = ledger.unseen.get(number, 0), number in ledger.trimmed
        record = await asyncio.to_thread(record_of, day, at, totals, half_life, recent, *gaps)
        # Today's is written even with no use: its time tells other processes up to when it holds.
        is_empty = is_over and not (stored or record.groups or any(gaps))
        if is_empty or record == stored:
            return
        try:
            await self._store.write(record, version)
        except TooLargeError:
            pairs = (
                (name, resource) for name, used in (*totals.items(), *recent.items()) for resource in used
            )
            gone = {pair async for pair in sliced(pairs) if not self._engine.is_current_usage(*pair)}
            ledger.trimmed.add(number)
            await self._store.write(await asyncio.to_thread(trimmed_to_fit, record, gone), version)
        self._open_day = max(self._open_day, day)
