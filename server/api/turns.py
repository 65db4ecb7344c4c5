"""However often users ask, their calls get at most about a fifth of the event loop, and namespaces take turns."""

from __future__ import annotations

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from server.api.refusals import RefusedError
from server.controllers.loop import REST_FACTOR
from server.service.slices import rest_factor

MOST_OF_A_NAMESPACE, MOST_CALLS = 32, 256
"""In flight. The chart's FlowSchema has the API server queue the rest, which costs this process nothing."""
REST = 0.02
"""Seconds after each call, for the part of its work that comes in less than a slice."""
LONGEST_TURN = 30.0


@dataclass
class _Line:
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    calls: int = 0


class Turns:
    """Only the first call of each namespace stands in the common line, so a call waits for one of each other's."""

    def __init__(self) -> None:
        self._common, self._lines = _Line(), dict[str, _Line]()
        self._rested_at = 0.0

    @asynccontextmanager
    async def take(self, namespace: str) -> AsyncIterator[None]:
        own, common = self._lines.get(namespace) or _Line(), self._common
        if own.calls >= MOST_OF_A_NAMESPACE or common.calls >= MOST_CALLS:
            raise RefusedError(429, "too many calls to fairweir are waiting: try again", will_pass=True)
        self._lines[namespace] = own
        own.calls += 1
        common.calls += 1
        try:
            async with own.lock, common.lock, self._paced():
                yield
        finally:
            own.calls -= 1
            common.calls -= 1
            if not own.calls:
                del self._lines[namespace]

    @asynccontextmanager
    async def _paced(self) -> AsyncIterator[None]:
        await asyncio.sleep(self._rested_at - time.monotonic())
        token = rest_factor.set(REST_FACTOR)
        try:
            async with asyncio.timeout(LONGEST_TURN):
                yield
        except TimeoutError:
            raise RefusedError(503, f"fairweir is too busy to answer within {LONGEST_TURN:g} s") from None
        finally:
            rest_factor.reset(token)
            self._rested_at = time.monotonic() + REST
