"""Running until a signal says to stop."""

from __future__ import annotations

import asyncio
import logging
import signal
from contextlib import AbstractAsyncContextManager

import uvloop

log = logging.getLogger(__name__)


def run_until_stopped(service: AbstractAsyncContextManager[object]) -> None:
    async def main() -> None:
        stop = asyncio.Event()
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
        async with service:
            await stop.wait()
            log.info("draining")
        log.info("stopped")

    uvloop.run(main())
