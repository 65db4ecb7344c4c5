"""What every gRPC call goes through, whichever service it is for.

Handlers are wrapped once, as they are added, because an interceptor would cost more on every call.
"""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from typing import Any

import grpc
from google.protobuf.message import DecodeError

from server.rpc.errors import SHUTTING_DOWN, Context
from server.rpc.gathering import Gathering

_UNREADABLE = object()
_NOT_A_MESSAGE = grpc.StatusCode.INVALID_ARGUMENT, "the request is not a message of the call's type"
"""gRPC itself would report a fault of the server's."""


@grpc.aio.Server.register  # Reflection asks which kind of server it is being added to.
class Handlers:
    """Stands in for the server while services are added to it, and then knows which calls are in flight."""

    def __init__(self, server: grpc.aio.Server) -> None:
        self._server = server
        self._gathering = Gathering()
        self._unary_calls = 0
        self._streams: set[asyncio.Timeout] = set()
        self._are_streams_ending = False

    def add_generic_rpc_handlers(self, _: Iterable[object]) -> None:
        """Generated code offers the same handlers to the method below, where they can be told apart."""

    def add_registered_method_handlers(self, service: str, handlers: Mapping[str, object]) -> None:
        # They are not passed on as registered methods, because grpc.aio would then go through all of those to accept
        # each call.
        wrapped = {name: self._wrap(handler) for name, handler in handlers.items()}
        self._server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(service, wrapped)])

    def end_streams(self) -> None:
        """End the calls that last for as long as their client likes. Each gets its last reply, and `UNAVAILABLE`."""
        if not self._are_streams_ending:
            self._are_streams_ending = True
            for stream in self._streams:
                stream.reschedule(0)

    @property
    def has_only_streams(self) -> bool:
        return bool(self._streams) and not self._unary_calls

    def _wrap(self, handler: Any) -> grpc.RpcMethodHandler[Any, Any]:
        read, write = _tolerant(handler.request_deserializer), handler.response_serializer

        async def one_to_one(request: object, context: Context) -> object:
            if request is _UNREADABLE:
                await context.abort(*_NOT_A_MESSAGE)
            self._unary_calls += 1
            try:
                if (others := self._gathering.join()) is None:
                    return await handler.unary_unary(request, context)
                await others
                response = await handler.unary_unary(request, context)
                await asyncio.sleep(0)  # The others are decided before any reply is sent.
                return response
            finally:
                self._unary_calls -= 1

        async def one_to_many(request: object, context: Context) -> None:
            if request is _UNREADABLE:
                await context.abort(*_NOT_A_MESSAGE)
            await handler.unary_stream(request, context)

        async def many_to_many(_: object, context: Context) -> None:
            await self._stream(handler.stream_stream(_requests(context), context), context)

        if handler.request_streaming:
            return grpc.stream_stream_rpc_method_handler(many_to_many, read, write)
        if handler.response_streaming:
            return grpc.unary_stream_rpc_method_handler(one_to_many, read, write)
        return grpc.unary_unary_rpc_method_handler(one_to_one, read, write)

    async def _stream(self, responses: AsyncIterator[object], context: Context) -> None:
        """No request is read until the last reply is written, so flow control stops a client that does not read.

        Each read and each write gives the event loop a turn.
        """
        # Were the headers left to a first reply that is interrupted, gRPC would send them again with the status.
        await context.send_initial_metadata(())
        if self._are_streams_ending:
            await context.abort(*SHUTTING_DOWN)
        interrupt = asyncio.timeout(None)
        try:
            async with interrupt:
                self._streams.add(interrupt)
                async for response in responses:
                    await context.write(response)
        except TimeoutError:
            if not interrupt.expired():
                raise
            await context.abort(*SHUTTING_DOWN)
        except grpc.aio.InternalError:
            # A write fails if the client hangs up, and gRPC would log that as a fault.
            raise asyncio.CancelledError from None
        finally:
            self._streams.discard(interrupt)


def _tolerant(parse: Callable[[bytes], object]) -> Callable[[bytes], object]:
    def read(data: bytes) -> object:
        try:
            return parse(data)
        except DecodeError:
            return _UNREADABLE

    return read


async def _requests(context: Context) -> AsyncIterator[object]:
    while (request := await context.read()) is not grpc.aio.EOF:
        if request is _UNREADABLE:
            await context.abort(*_NOT_A_MESSAGE)
        yield request
