"""Runs long work on the event loop a slice at a time, so that no call waits on it."""

from __future__ import annotations

import asyncio
import time
from collections.abc import AsyncIterator, Iterable
from typing import TypeVar

from quota.elastic.steps import Steps

T = TypeVar("T")

SLICE = 0.002
"""Seconds. A call takes a few turns of the loop to answer, and may wait this long in each."""


async def run_sliced(steps: Steps[T]) -> T:
    until = time.perf_counter() + SLICE
    while True:
        try:
            next(steps)
        except StopIteration as stop:
            result: T = stop.value
            return result
        if time.perf_counter() > until:
            await asyncio.sleep(0)
            until = time.perf_counter() + SLICE


async def sliced(items: Iterable[T]) -> AsyncIterator[T]:
    """The items, with a pause whenever making and using them has taken a slice."""
    until = time.perf_counter() + SLICE
    for item in items:
        yield item
        if time.perf_counter() > until:
            await asyncio.sleep(0)
            until = time.perf_counter() + SLICE
