"""What is refused before a call reaches its handler: too much, too many, too slow, or not a message at all."""

from __future__ import annotations

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

import grpc
from aiohttp import web
from aiohttp.http import HttpProcessingError
from aiohttp.typedefs import Handler
from google.protobuf.message import DecodeError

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
_UNREADABLE = object()
_Context = grpc.aio.ServicerContext[Any, Any]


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


class ReadableRequests(grpc.aio.ServerInterceptor):
    """Answers INVALID_ARGUMENT to bytes that are no message, where gRPC would report a fault of the server's."""

    def __init__(self) -> None:
        self._guarded: dict[str, grpc.RpcMethodHandler[Any, Any]] = {}

    async def intercept_service(
        self,
        continuation: Callable[[grpc.HandlerCallDetails], Awaitable[grpc.RpcMethodHandler[Any, Any] | None]],
        handler_call_details: grpc.HandlerCallDetails,
    ) -> grpc.RpcMethodHandler[Any, Any] | None:
        guarded = self._guarded.get(handler_call_details.method)
        if guarded is None and (handler := await continuation(handler_call_details)):
            guarded = self._guarded[handler_call_details.method] = _guard(handler)
        return guarded


def _guard(handler: Any) -> grpc.RpcMethodHandler[Any, Any]:
    parse, write = handler.request_deserializer, handler.response_serializer

    def read(data: bytes) -> object:
        try:
            return parse(data)
        except DecodeError:
            return _UNREADABLE

    async def refuse(context: _Context) -> None:
        await context.abort(
            grpc.StatusCode.INVALID_ARGUMENT, "the request is not a message of the call's type"
        )

    async def one_to_one(request: object, context: _Context) -> object:
        if request is _UNREADABLE:
            await refuse(context)
        return await handler.unary_unary(request, context)

    async def one_to_many(request: object, context: _Context) -> None:
        if request is _UNREADABLE:
            await refuse(context)
        await handler.unary_stream(request, context)

    async def many_to_many(requests: AsyncIterator[object], context: _Context) -> AsyncIterator[object]:
        async def readable() -> AsyncIterator[object]:
            async for request in requests:
                if request is _UNREADABLE:
                    await refuse(context)
                yield request

        async for response in handler.stream_stream(readable(), context):
            yield response

    if handler.request_streaming:
        return grpc.stream_stream_rpc_method_handler(many_to_many, read, write)
    if handler.response_streaming:
        return grpc.unary_stream_rpc_method_handler(one_to_many, read, write)
    return grpc.unary_unary_rpc_method_handler(one_to_one, read, write)
