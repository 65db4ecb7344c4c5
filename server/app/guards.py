"""The limits on calls, and the HTTP calls that are refused before they reach a handler."""

from __future__ import annotations

import asyncio
import logging
import time
from contextlib import suppress

from aiohttp import web
from aiohttp.http import HttpProcessingError
from aiohttp.typedefs import Handler

from server.extender.verbs import MAX_BODY, refuse_unread

MAX_MESSAGE = 16 * 2**20
MAX_CALLS = 4096
"""In flight on one listener. With the bind verb, kube-scheduler has one for each pod that it is binding."""
MAX_BINDS = 4000
"""Of those, so that one tenant's many Bindings leave room for filter and preempt, here and on the gRPC server."""
MAX_BYTES_IN_FLIGHT = 2 * MAX_BODY
"""For large bodies, and as much again for the others, so that large pods cannot crowd out the usual ones."""
LARGE_BODY = 2**20
BODY_TIME = 10.0
"""Seconds for a body to arrive, so that a stalled caller does not keep its share of the limits above."""

_TOO_MUCH = f"at most {MAX_CALLS} calls and {MAX_BYTES_IN_FLIGHT} bytes may be in flight"


class CallLimits:
    """Of the extender and the webhooks: how many calls there are at once, and how large."""

    def __init__(self, shadow: bool, max_body: int = MAX_BODY) -> None:
        self._shadow, self._max_body = shadow, max_body
        self._too_large = f"a body has at most {max_body} bytes"
        self._calls = self._arriving = 0
        self._bytes = {False: 0, True: 0}
        """By whether the bodies are large."""

    @web.middleware
    async def apply(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        size = request.content_length
        if size is None:
            size = self._max_body
        if size > self._max_body:
            # No pod is that large, but without nodeCacheCapable a preempt call has every victim in it too.
            return (
                self._no_node(request, 413, self._too_large)
                if request.path == "/preempt"
                else _refusal(413, self._too_large)
            )
        if request.headers.get("Content-Encoding", "identity") != "identity":
            return _refusal(415, "a body must not be compressed")
        if self._calls >= (MAX_BINDS if request.path == "/bind" else MAX_CALLS):
            return _refusal(429, _TOO_MUCH)
        is_large = size > LARGE_BODY
        if self._bytes[is_large] + size > MAX_BYTES_IN_FLIGHT:
            return self._no_node(request, 429, _TOO_MUCH) if is_large else _refusal(429, _TOO_MUCH)
        self._calls += 1
        self._bytes[is_large] += size
        try:
            response = await self._receive(request) or await handler(request)
            # A reply that is not read keeps the call's share.
            with suppress(ConnectionError):
                await response.prepare(request)
                await response.write_eof()
            return response
        finally:
            self._calls -= 1
            self._bytes[is_large] -= size

    def _no_node(self, request: web.Request, status: int, message: str) -> web.Response:
        """For a limit that large pods can reach."""
        response = refuse_unread(request, self._shadow, status, message)
        response.force_close()
        return response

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
                await request.read()
            else:
                async with asyncio.timeout(BODY_TIME):
                    await request.read()
        except TimeoutError:
            return _refusal(408, f"a body must arrive within {BODY_TIME:g} s")
        except web.HTTPRequestEntityTooLarge:
            return _refusal(413, self._too_large)
        except (OSError, HttpProcessingError, web.RequestPayloadError):
            return _refusal(400, "the body is cut short or badly framed")
        finally:
            self._arriving -= 1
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
