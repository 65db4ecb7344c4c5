"""Opening the sockets, and draining them."""

from __future__ import annotations

import asyncio
import logging
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from aiohttp import web
from aiohttp.http import HttpProcessingError

from quota.elastic.engine import GangReader
from server.app import descriptors
from server.app.address import Address
from server.app.connections import DRAIN_TIME, IDLE_TIME, LINGER_TIME, Connections
from server.app.guards import CallLimits
from server.app.post_protocol import PostProtocol
from server.app.process import in_background
from server.app.sockets import listening_sockets
from server.app.tls import Certificates, needed_on
from server.extender.backends import Backend
from server.extender.verbs import extender_routes
from server.routes import Routes


@dataclass(frozen=True, kw_only=True)
class Listeners:
    grpc: Address
    extender: Address | None = None
    http: Address | None = None
    metrics: Address | None = None
    """Probes and metrics, without the page."""
    webhook: Address | None = None
    api: Address | None = None


def serving_verbs(
    backend: Backend, shadow: bool, address: Address, tls: Certificates | None, gangs: GangReader
) -> AbstractAsyncContextManager[Address]:
    """The extender's listener."""
    routes, tls = extender_routes(backend, shadow, gangs), needed_on(address, tls)
    context = tls.for_http_server() if tls else None
    return serving_posts(routes, CallLimits(shadow), address, context, descriptors.extender_connections())


def serving_posts(
    routes: Routes, limits: CallLimits, address: Address, tls: ssl.SSLContext | None, most: int
) -> AbstractAsyncContextManager[Address]:
    """`most` is the cap on connections."""
    connections, connected = Connections(most, tls), set[PostProtocol]()

    async def drain() -> None:
        if connected:
            await asyncio.wait([each.stop() for each in connected], timeout=DRAIN_TIME)
        for each in list(connected):
            each.cut_off()

    make_handler = partial(PostProtocol, routes, limits, connections.note_call, connected)
    return _accepting(address, connections, make_handler, drain)


@asynccontextmanager
async def serving_http(
    app: web.Application,
    address: Address,
    tls: ssl.SSLContext | None = None,
    most: int | None = None,
    **parser_limits: Any,
) -> AsyncIterator[Address]:
    """`most` is the cap on connections, if not that of the page and the metrics."""
    logging.getLogger("aiohttp.server").addFilter(_is_our_fault)
    runner = web.AppRunner(
        app,
        access_log=None,
        shutdown_timeout=DRAIN_TIME / 2,  # aiohttp waits this long twice.
        auto_decompress=False,
        lingering_time=LINGER_TIME,
        keepalive_timeout=IDLE_TIME,
        handler_cancellation=True,
        **parser_limits,
    )
    await runner.setup()
    assert runner.server
    connections, handle = (
        Connections(most or descriptors.web_connections(), tls),
        runner.server.request_handler,
    )

    async def on_call(request: web.BaseRequest) -> web.StreamResponse:
        connections.note_call(request.protocol)
        # aiohttp quotes an unknown `Expect` header before any middleware runs, and fails if it is not text.
        if not request.headers.get("Expect", "").isascii():
            refusal = web.json_response({"Error": "fairweir: the Expect header is not text"}, status=417)
            refusal.force_close()
            return refusal
        return await handle(request)

    runner.server.request_handler = on_call
    async with _accepting(address, connections, runner.server, runner.cleanup) as bound:
        yield bound


@asynccontextmanager
async def _accepting(
    address: Address,
    connections: Connections,
    make_handler: Callable[[], asyncio.Protocol],
    drain: Callable[[], Awaitable[None]],
) -> AsyncIterator[Address]:
    async with AsyncExitStack() as stack:
        await stack.enter_async_context(in_background([connections.close_stalled()]))
        stack.push_async_callback(drain)
        sockets = stack.enter_context(listening_sockets(address))
        await stack.enter_async_context(in_background(connections.accept(it, make_handler) for it in sockets))
        yield address if address.path else replace(address, port=sockets[0].getsockname()[1])


def _is_our_fault(record: logging.LogRecord) -> bool:
    """A log filter. aiohttp reports with a traceback a caller that sends bad HTTP, or hangs up."""
    callers = HttpProcessingError | web.RequestPayloadError | ConnectionResetError
    return not (record.exc_info and isinstance(record.exc_info[1], callers))
