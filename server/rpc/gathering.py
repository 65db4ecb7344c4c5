"""Lets calls that arrive together be answered together.

Several decisions in a row find the engine in the processor's caches, and several replies in a row cost gRPC less to
send. So a call waits while others keep arriving. A caller that has one call in flight would gain nothing, and is seldom
made to wait.
"""

from __future__ import annotations

import asyncio
import time

MOST_GATHERED = 8
LONGEST_WAIT = 0.003
"""Seconds. It counts where long work makes each turn of the event loop slow."""
MOST_IN_VAIN, THEN_PASSED = 4, 32
"""Once so many calls in a row have waited alone, so many go on at once before another one waits."""
_QUIET_TURNS = 16
"""Turns of the event loop with no new call, after which none is expected. gRPC takes several to accept one."""


class Gathering:
    def __init__(self) -> None:
        self._waiting: list[asyncio.Future[None]] = []
        self._quiet_turns = self._in_vain = self._to_pass = 0

    def join(self) -> asyncio.Future[None] | None:
        """What a new call should wait for, if anything. Calls go on in the order in which they came."""
        if self._to_pass:
            self._to_pass -= 1
            return None
        loop = asyncio.get_running_loop()
        if not self._waiting:
            loop.call_soon(self._look, loop, time.monotonic() + LONGEST_WAIT)
        self._quiet_turns = 0
        self._waiting.append(released := loop.create_future())
        return released

    def _look(self, loop: asyncio.AbstractEventLoop, until: float) -> None:
        self._quiet_turns += 1
        if (
            len(self._waiting) < MOST_GATHERED
            and self._quiet_turns < _QUIET_TURNS
            and time.monotonic() < until
        ):
            loop.call_soon(self._look, loop, until)
            return
        self._in_vain = self._in_vain + 1 if len(self._waiting) == 1 else 0
        if self._in_vain >= MOST_IN_VAIN:
            self._to_pass = THEN_PASSED
        for released in self._waiting:
            if not released.cancelled():
                released.set_result(None)
        self._waiting.clear()
