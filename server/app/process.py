"""Running until a signal says to stop, or until a part of the process has died."""

from __future__ import annotations

import asyncio
import logging
import signal
from collections.abc import AsyncIterator, Coroutine, Iterable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import Any

from server.app import descriptors, event_loop
from server.service.logs import keep_writing

log = logging.getLogger(__name__)


class TaskDiedError(Exception):
    """A background task failed. The log has its traceback."""


def run_until_stopped(service: AbstractAsyncContextManager[object]) -> None:
    async def main() -> None:
        stop = asyncio.Event()
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
        async with in_background([keep_writing()]), service:
            await stop.wait()
            log.info("draining")
        log.info("stopped")

    descriptors.raise_limit()
    event_loop.run(main())


@asynccontextmanager
async def in_background(jobs: Iterable[Coroutine[Any, Any, None]]) -> AsyncIterator[None]:
    """Run the jobs beside the block. If one fails, the block ends with `TaskDiedError`.

    A restart rebuilds everything, where a process that went on without the job would pass its probes.
    """
    died: list[str] = []

    def on_done(task: asyncio.Task[None]) -> None:
        if not task.cancelled() and (error := task.exception()):
            log.error("a background task died", exc_info=error, extra={"fields": {"task": task.get_name()}})
            died.append(f"{task.get_name()} failed: {error!r}")
            if not leaving:
                interrupt.reschedule(0)

    leaving = False
    tasks = [asyncio.create_task(job, name=getattr(job, "__qualname__", None)) for job in jobs]
    try:
        async with asyncio.timeout(None) as interrupt:
            for task in tasks:
                task.add_done_callback(on_done)
            try:
                yield
            finally:
                leaving = True
    except TimeoutError:
        if not died:
            raise
        raise TaskDiedError(died[0]) from None
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
