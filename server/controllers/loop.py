"""The loop that every controller runs in."""

from __future__ import annotations

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

from server.service.state import State

log = logging.getLogger(__name__)

_TICK = 0.05
REST_FACTOR = 4
"""A controller rests this many times as long as it worked, so that calls keep most of the loop."""


async def control(
    state: State,
    round_: Callable[[], Awaitable[float]],
    *,
    shortest: float = _TICK,
    longest_rest: float = 1.0,
) -> None:
    """Run a round whenever the engine's state has changed, or the seconds that the last round returned have passed.

    Nothing runs on a standby, or while the cache is out of date.
    """
    seen, due = None, 0.0
    while True:
        rest = _TICK
        if state.inactive():
            seen = None
        elif seen != state.engine.view.version or time.monotonic() >= due:
            seen, start = state.engine.view.version, time.thread_time()
            try:
                due = await round_() + time.monotonic()
            except Exception:
                log.exception("a controller failed; it will try again")
                due, rest = 0.0, 1.0
            rest = max(rest, shortest, rest_since(start, longest_rest))
        await asyncio.sleep(rest)


def rest_since(start: float, longest: float = 1.0) -> float:
    """The seconds to rest after work that began at this `time.thread_time`."""
    return min(longest, REST_FACTOR * (time.thread_time() - start))


async def wait_at_most(event: asyncio.Event, seconds: float) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()


class RateLimit:
    """A token bucket that may be overdrawn, so that one piece of work is never cut in half."""

    def __init__(self, per_second: float, burst: float) -> None:
        self._per_second, self._burst = per_second, burst
        self._tokens, self._at = burst, time.monotonic()

    @property
    def tokens(self) -> float:
        now = time.monotonic()
        self._tokens, self._at = min(self._burst, self._tokens + (now - self._at) * self._per_second), now
        return self._tokens

    def spend(self, count: int = 1) -> None:
        self._tokens = self.tokens - count

    async def acquire(self) -> None:
        self.spend()
        if self._tokens < 0:
            await asyncio.sleep(-self._tokens / self._per_second)
