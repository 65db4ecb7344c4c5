"""Opening the HTTP sockets, and draining them."""

from __future__ import annotations

import logging
import ssl
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, replace
from typing import Any

from aiohttp import web

from quota.elastic.engine import GangReader
from server.app import descriptors
from server.app.address import Address
from server.app.connections import DRAIN_TIME, IDLE_TIME, Connections
from server.app.guards import (
    CallLimits,
    is_our_fault,
    refuse_garbled_expect,
)
from server.app.process import in_background
from server.app.sockets import listening_sockets
from server.app.tls import Certificates, needed_on
from server.extender.backends import Backend
from server.extender.verbs import extender_app

_LINGER = 1.0
"""Seconds for which the rest of a refused body is read and dropped, so that its sender gets to see the refusal."""


@dataclass(frozen=True, kw_only=True)
class Listeners:
    grpc: Address
    extender: Address | None = None
    http: Address | None = None
    metrics: Address | None = None
    """Probes and metrics, without the page."""
    webhook: Address | None = None
    api: Address | None = None


@asynccontextmanager
async def serving_verbs(
    backend: Backend, shadow: bool, address: Address, tls: Certificates | None, gangs: GangReader
) -> AsyncIterator[Address]:
    """The extender's listener."""
    app, limits, tls = (
        extender_app(backend, shadow, gangs),
        CallLimits(shadow),
        needed_on(address, tls),
    )
    app.middlewares.insert(0, limits.apply)
    context = tls.for_http_server() if tls else None
    async with serving_http(app, address, context, descriptors.extender_connections()) as bound:
        yield bound
        await limits.let_bodies_arrive()


@asynccontextmanager
async def serving_http(
    app: web.Application,
    address: Address,
    tls: ssl.SSLContext | None = None,
    most: int | None = None,
    **parser_limits: Any,
) -> AsyncIterator[Address]:
    """`most` is the cap on connections, if not that of the page and the metrics."""
    logging.getLogger("aiohttp.server").addFilter(is_our_fault)
    runner = web.AppRunner(
        app,
        access_log=None,
        shutdown_timeout=DRAIN_TIME / 2,  # aiohttp waits this long twice.
        auto_decompress=False,
        lingering_time=_LINGER,
        keepalive_timeout=IDLE_TIME,
        # A Binding must not outlive the scheduler's wait for it.
        handler_cancellation=True,
        **parser_limits,
    )
    await runner.setup()
    assert runner.server
    refuse_garbled_expect(runner.server)
    connections = Connections(runner.server, most or descriptors.web_connections(), tls)
    async with AsyncExitStack() as stack:
        await stack.enter_async_context(in_background([connections.close_stalled()]))
        stack.push_async_callback(runner.cleanup)
        listeners = stack.enter_context(listening_sockets(address))
        await stack.enter_async_context(in_background(map(connections.accept, listeners)))
        yield address if address.path else replace(address, port=listeners[0].getsockname()[1])
