"""Turns the errors of a bad or impossible call into status codes."""

from __future__ import annotations

import functools
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, TypeVar

import grpc

from quota.elastic import InUseError, InvalidError, NotFoundError
from server.files.errors import InputError, one_line
from server.service.state import UnavailableError, WrongModeError

Context = grpc.aio.ServicerContext[Any, Any]

_CODES: dict[type[Exception], grpc.StatusCode] = {
    InvalidError: grpc.StatusCode.INVALID_ARGUMENT,
    InputError: grpc.StatusCode.INVALID_ARGUMENT,
    NotFoundError: grpc.StatusCode.NOT_FOUND,
    InUseError: grpc.StatusCode.FAILED_PRECONDITION,
    WrongModeError: grpc.StatusCode.FAILED_PRECONDITION,
    UnavailableError: grpc.StatusCode.UNAVAILABLE,
}
CALL_ERRORS = tuple(_CODES)
SHUTTING_DOWN = grpc.StatusCode.UNAVAILABLE, "the server is shutting down"

Servicer = TypeVar("Servicer")
Request = TypeVar("Request")
Response = TypeVar("Response")


def status_of(error: Exception) -> tuple[grpc.StatusCode, str]:
    return next(code for kind, code in _CODES.items() if isinstance(error, kind)), one_line(str(error))


def rpc(
    method: Callable[[Servicer, Request], Awaitable[Response]],
) -> Callable[[Servicer, Request, Context], Coroutine[Any, Any, Response]]:
    """Make a gRPC handler of a method that takes a request and may raise one of `CALL_ERRORS`."""

    @functools.wraps(method)
    async def handler(self: Servicer, request: Request, context: Context) -> Response:
        try:
            return await method(self, request)
        except CALL_ERRORS as error:
            await context.abort(*status_of(error))

    return handler
