"""However often users ask, their calls get at most about a fifth of the event loop, shared evenly by namespace."""

from __future__ import annotations

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import TypeVar

from server.api.refusals import RefusedError
from server.controllers.loop import REST_FACTOR
from server.service.slices import rest_factor

MOST_OF_A_NAMESPACE, MOST_CALLS = 32, 256
"""In flight. The chart's FlowSchema has the API server queue the rest, which costs this process nothing."""
REST = 0.02
"""Seconds after each call, for the part of its work that comes in less than a slice."""
TIME_LIMIT = 30.0
"""Seconds for a call to wait, and as many again for its work."""

Prepared = TypeVar("Prepared")
Answer = TypeVar("Answer")


@dataclass
class _Calls:
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    count: int = 0


class Pacer:
    """Only the first call of each namespace waits for the common lock, so a call waits for one of each other's."""

    def __init__(self) -> None:
        self._all, self._by_namespace = _Calls(), dict[str, _Calls]()
        self._rested_at = 0.0

    async def run(
        self,
        namespace: str,
        prepare: Callable[[], Awaitable[Prepared]],
        work: Callable[[Prepared], Awaitable[Answer]],
    ) -> Answer:
        """`prepare` holds up only this namespace. `work` holds up all, so it must wait for nothing outside."""
        try:
            async with asyncio.timeout(TIME_LIMIT) as limit, self._first_of(namespace):
                prepared = await prepare()
                async with self._all.lock, self._paced():
                    limit.reschedule(asyncio.get_running_loop().time() + TIME_LIMIT)
                    return await work(prepared)
        except TimeoutError:
            raise RefusedError(503, f"fairweir is too busy to answer within {TIME_LIMIT:g} s") from None

    @asynccontextmanager
    async def _first_of(self, namespace: str) -> AsyncIterator[None]:
        own = self._by_namespace.get(namespace) or _Calls()
        if own.count >= MOST_OF_A_NAMESPACE or self._all.count >= MOST_CALLS:
            raise RefusedError(429, "too many calls to fairweir are waiting: try again", is_temporary=True)
        self._by_namespace[namespace] = own
        own.count += 1
        self._all.count += 1
        try:
            async with own.lock:
                yield
        finally:
            own.count -= 1
            self._all.count -= 1
            if not own.count:
                del self._by_namespace[namespace]

    @asynccontextmanager
    async def _paced(self) -> AsyncIterator[None]:
        await asyncio.sleep(self._rested_at - time.monotonic())
        token = rest_factor.set(REST_FACTOR)
        try:
            yield
        finally:
            rest_factor.reset(token)
            self._rested_at = time.monotonic() + REST
