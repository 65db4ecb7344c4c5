"""Answers INVALID_ARGUMENT to bytes that are no message, where gRPC would report a fault of the server's.

Handlers are wrapped once, as they are added, because an interceptor would run on every call.
"""

from __future__ import annotations

from collections.abc import AsyncIterator, Iterable, Mapping
from typing import Any, cast

import grpc
from google.protobuf.message import DecodeError

_UNREADABLE = object()
_Context = grpc.aio.ServicerContext[Any, Any]


def refusing_unreadable(server: grpc.aio.Server) -> grpc.aio.Server:
    """A stand-in for the server, good only for adding services to it."""
    return cast(grpc.aio.Server, _Registrar(server))


@grpc.aio.Server.register  # Reflection asks which kind of server it is being added to.
class _Registrar:
    """Generated code offers each service's handlers in both of these ways."""

    def __init__(self, server: Any) -> None:
        self._server = server

    def add_generic_rpc_handlers(self, _: Iterable[object]) -> None:
        pass

    def add_registered_method_handlers(self, service: str, handlers: Mapping[str, object]) -> None:
        guarded = {name: _guard(handler) for name, handler in handlers.items()}
        self._server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(service, guarded)])
        self._server.add_registered_method_handlers(service, guarded)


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
