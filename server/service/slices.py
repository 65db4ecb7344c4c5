"""Runs long work on the event loop a slice at a time, so that no call waits on it."""

from __future__ import annotations

import asyncio
import time
from collections.abc import AsyncIterator, Iterable
from contextvars import ContextVar
from typing import TypeVar

from quota.steps import Steps

T = TypeVar("T")

SLICE = 0.002
"""Seconds. A call takes a few turns of the loop to answer, and may wait this long in each."""

rest_factor = ContextVar("rest_factor", default=0.0)
"""After each slice, the task rests this many times as long as it has worked."""


class _Slice:
    """Its time starts after its first step, which may have to rebuild what calls changed during the pause."""

    def __init__(self) -> None:
        self._until: float | None = None
        self._began = time.perf_counter()

    def spent(self) -> bool:
        now = time.perf_counter()
        if self._until is None:
            self._until = now + SLICE
        elif now > self._until:
            self._until = None
        return self._until is None

    async def pause(self) -> None:
        await asyncio.sleep(rest_factor.get() * (time.perf_counter() - self._began))
        self._began = time.perf_counter()


async def run_sliced(steps: Steps[T]) -> T:
    current = _Slice()
    while True:
        try:
            next(steps)
        except StopIteration as stop:
            result: T = stop.value
            return result
        if current.spent():
            await current.pause()


async def sliced(items: Iterable[T]) -> AsyncIterator[T]:
    """The items, with a pause whenever making and using them has taken a slice."""
    current = _Slice()
    for item in items:
        yield item
        if current.spent():
            await current.pause()
