"""Copies of the engine's state exist one at a time, since each takes about as much memory as the state."""

from __future__ import annotations

import asyncio
import gc
from collections.abc import Awaitable, Callable
from typing import TypeVar

T = TypeVar("T")

_NEVER = 2**31 - 1


class Copies:
    def __init__(self) -> None:
        self._turn = asyncio.Lock()

    async def run(self, work: Callable[[], Awaitable[T]]) -> T:
        await self._turn.acquire()
        # It runs on if the caller gives up, so that its copy is taken apart before the next is made.
        task = asyncio.create_task(_undisturbed(work))
        task.add_done_callback(lambda _: self._turn.release())
        return await asyncio.shield(task)


async def _undisturbed(work: Callable[[], Awaitable[T]]) -> T:
    """A copy's many new objects would set off full collections, each of which walks the whole copy."""
    thresholds = gc.get_threshold()
    gc.set_threshold(*thresholds[:2], _NEVER)
    try:
        return await work()
    finally:
        gc.set_threshold(*thresholds)
