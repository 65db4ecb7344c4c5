"""Repeats a round of calls to the API server for ever."""

import asyncio
from collections.abc import Awaitable, Callable

from quota.objects import ObjectError
from server.cluster.client import ApiError
from server.service.failure_log import FailureLog

ROUND_ERRORS = (ApiError, ObjectError, OSError)


async def keep_trying(round_: Callable[[], Awaitable[object]], event: str, pause: float = 1.0) -> None:
    """Each new failure is logged once, as `event`."""
    failures = FailureLog(event)
    while True:
        try:
            await round_()
            failures.succeeded()
        except ROUND_ERRORS as error:
            failures.failed(error)
        await asyncio.sleep(pause)
