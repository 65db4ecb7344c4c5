"""How long the cache waits for the API server, and how long it may keep the loop."""

from __future__ import annotations

import asyncio
import random
import time
from dataclasses import dataclass

_SLICE_SECONDS = 0.002
"""A call takes a few turns of the loop to answer, and may wait this long in each."""
_LONGEST_RETRY_AFTER = 60.0


@dataclass(frozen=True)
class Timings:
    """All in seconds."""

    watch: float = 20.0
    """The server is asked to end each watch after this long: a quiet kind's only sign of life."""
    probe: float = 1.0
    """The same for the first watch after a list or a failure, so that the sign comes soon."""
    grace: float = 5.0
    """A watch that is silent for this much longer than it should have lasted is dead."""
    page: float = 65.0
    """The wait for one page of a list: just over the API server's own limit."""
    poll: float = 3.0
    """Between tries at a kind that is forbidden or not served."""
    first_retry: float = 0.2
    longest_retry: float = 8.0
    catch_up: float = 1.0
    """How long a watch gets to reach a consistent read's version, before a new list is made instead."""


class Backoff:
    """Waits that double, with jitter so that kinds and replicas do not all come back at once."""

    def __init__(self, timings: Timings) -> None:
        self._timings = timings
        self.reset()

    def reset(self) -> None:
        self._next = self._timings.first_retry

    async def wait(self, retry_after: float | None = None) -> None:
        asked = min(retry_after or 0.0, _LONGEST_RETRY_AFTER)
        delay = asked + self._next * random.uniform(0.5, 1.0)
        self._next = min(2 * self._next, self._timings.longest_retry)
        await asyncio.sleep(delay)


class TimeSlice:
    """One slice of time for each turn of the loop, shared by all kinds. Once it is spent, they yield."""

    def __init__(self) -> None:
        self._until: float | None = None

    def spent(self) -> bool:
        now = time.monotonic()
        if self._until is None:
            self._until = now + _SLICE_SECONDS
            asyncio.get_running_loop().call_soon(self._renew)
        return now > self._until

    def _renew(self) -> None:
        self._until = None
