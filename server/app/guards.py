"""The limits on calls, and the HTTP calls that are refused before they reach a handler."""

from __future__ import annotations

import asyncio
import logging
import time

from aiohttp import web
from aiohttp.http import HttpProcessingError
from aiohttp.typedefs import Handler

from server.extender.verbs import MAX_BODY

MAX_MESSAGE = 16 * 2**20
MAX_CALLS = 4096
"""In flight on one listener. With the bind verb, kube-scheduler has one for each pod that it is binding."""
MAX_BYTES_IN_FLIGHT = 2 * MAX_BODY
MAX_VALUES = 1_000_000
"""In one body, counted by its commas. Decoding costs by the value, and the smallest takes only three bytes."""
BODY_TIME = 10.0
"""Seconds for a body to arrive, so that a stalled caller does not keep its share of the two limits above."""

_TOO_LARGE = f"a body has at most {MAX_BODY} bytes"


class ExtenderLimits:
    def __init__(self) -> None:
        self._calls = self._bytes = self._arriving = 0

    @web.middleware
    async def apply(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        size = request.content_length
        if size is None:
            size = MAX_BODY
        if size > MAX_BODY:
            return _refusal(413, _TOO_LARGE)
        if request.headers.get("Content-Encoding", "identity") != "identity":
            return _refusal(415, "a body must not be compressed")
        if self._calls >= MAX_CALLS or self._bytes + size > MAX_BYTES_IN_FLIGHT:
            return _refusal(
                429, f"at most {MAX_CALLS} calls and {MAX_BYTES_IN_FLIGHT} bytes may be in flight"
            )
        self._calls, self._bytes = self._calls + 1, self._bytes + size
        try:
            return await self._receive(request) or await handler(request)
        finally:
            self._calls, self._bytes = self._calls - 1, self._bytes - size

    async def let_bodies_arrive(self) -> None:
        """aiohttp reads no more once it is shutting down, even of a call that it then waits for."""
        until = time.monotonic() + BODY_TIME
        while self._arriving and time.monotonic() < until:  # noqa: ASYNC110
            await asyncio.sleep(0.01)

    async def _receive(self, request: web.Request) -> web.Response | None:
        """Read the body, which the request then keeps. Returns the refusal, if there is one."""
        self._arriving += 1
        try:
            if request.content.is_eof():
                body = await request.read()
            else:
                async with asyncio.timeout(BODY_TIME):
                    body = await request.read()
        except TimeoutError:
            return _refusal(408, f"a body must arrive within {BODY_TIME:g} s")
        except web.HTTPRequestEntityTooLarge:
            return _refusal(413, _TOO_LARGE)
        except (OSError, HttpProcessingError, web.RequestPayloadError):
            return _refusal(400, "the body is cut short or badly framed")
        finally:
            self._arriving -= 1
        if len(body) > MAX_VALUES and body.count(b",") >= MAX_VALUES:
            return _refusal(413, f"a body has at most {MAX_VALUES} JSON values")
        return None


def _refusal(status: int, message: str) -> web.Response:
    response = web.json_response({"Error": f"fairweir: {message}"}, status=status)
    response.force_close()
    return response


def is_our_fault(record: logging.LogRecord) -> bool:
    """A log filter. aiohttp reports with a traceback a caller that sends bad HTTP, or hangs up."""
    callers = HttpProcessingError | web.RequestPayloadError | ConnectionResetError
    return not (record.exc_info and isinstance(record.exc_info[1], callers))


def refuse_garbled_expect(server: web.Server) -> None:
    """aiohttp quotes an unknown `Expect` header before any middleware runs, and fails if it is not text."""
    handle = server.request_handler

    async def checked(request: web.BaseRequest) -> web.StreamResponse:
        if not request.headers.get("Expect", "").isascii():
            return _refusal(417, "the Expect header is not text")
        return await handle(request)

    server.request_handler = checked
