"""Brings stored usage into an engine that has just begun to count."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from datetime import date, timedelta

from quota.elastic.engine import KEPT_DAYS, Engine, day_number
from quota.steps import Steps
from server.cluster.client import ApiError
from server.service import clock
from server.service.slices import run_sliced
from server.usage.problems import Problems
from server.usage.record import DayRecord, UnreadableError, as_stored_day
from server.usage.store import Store, unpack

_AT_ONCE = 8


async def restore(
    engine: Engine, store: Store, problems: Problems, began: float, add_unseen: Callable[[float], Steps[None]]
) -> date | None:
    """Returns the first day that the store may not have whole, or None if the store cannot be read.

    It is all or nothing, since what an earlier process counted must be added exactly once. `add_unseen` makes up for
    the time from the last write until this process `began`.
    """
    today = engine.usage.today
    if (replies := await _fetch_all(store, problems, today)) is None:
        return None
    latest: DayRecord | None = None
    for day in sorted(replies, reverse=True):
        try:
            record = (await unpack(replies.pop(day), day)).record
        except UnreadableError as error:
            problems.note_failure(store.key(day), error)
            continue
        problems.note_read(store.key(day), record)
        if record:
            latest = latest or record
            await _take_in(engine, record, began, latest)
    if problems.is_clock_right() and latest and latest.at < began:
        await run_sliced(add_unseen(latest.at))
    await run_sliced(engine.count_usage(clock.now()))
    return latest.day if latest else today


async def _fetch_all(store: Store, problems: Problems, today: date) -> dict[date, bytes] | None:
    days, replies = [today - timedelta(back) for back in range(KEPT_DAYS)], dict[date, bytes]()

    async def fetch_some() -> None:
        while days:
            day = days.pop()
            replies[day] = await store.fetch(day)

    problem = ""
    try:
        async with asyncio.TaskGroup() as readers:
            for _ in range(_AT_ONCE):
                readers.create_task(fetch_some())
    except* ApiError as failed:
        problem = f"stored usage cannot be read: {failed.exceptions[0]}"
    problems.note("", problem)
    return None if problem else replies


async def _take_in(engine: Engine, record: DayRecord, began: float, latest: DayRecord) -> None:
    """History is the latest day's if that has it by this process's half-life, and is otherwise estimated."""
    ledger, day = engine.usage, day_number(record.day)
    stored = as_stored_day(record, ledger.half_life if record is latest else None)
    if record.at > began:
        await run_sliced(engine.agree_on_usage(stored, may_lower=False))
    else:
        await run_sliced(ledger.add_day(day, record.groups))
        await run_sliced(ledger.add_recent(stored.recent or {}, record.at))
    if ledger.half_life and latest.half_life != ledger.half_life:
        await run_sliced(ledger.estimate_recent(day, record.groups, record.at))
    ledger.unseen[day] = record.unseen_seconds
    if record.trimmed:
        ledger.trimmed.add(day)
