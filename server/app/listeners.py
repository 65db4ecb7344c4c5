"""Opening the sockets, and draining them."""

from __future__ import annotations

import errno
import logging
import os
import socket
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace

import grpc
from aiohttp import web

from server.app.address import Address
from server.app.guards import (
    MAX_CALLS,
    MAX_MESSAGE,
    ExtenderLimits,
    is_our_fault,
    refuse_garbled_expect,
)
from server.app.tls import Certificates

DRAIN_TIME = 10.0
"""Seconds that calls in flight get to finish."""
_LINGER = 1.0
"""Seconds for which the rest of a refused body is read and dropped, so that its sender gets to see the refusal."""


class ListenError(Exception):
    pass


@dataclass(frozen=True, kw_only=True)
class Listeners:
    grpc: Address
    extender: Address | None = None
    http: Address | None = None
    metrics: Address | None = None
    """Probes and metrics, without the page."""


def grpc_server() -> grpc.aio.Server:
    # gRPC shares a port with another process by default, and two engines would each hand out the whole quota.
    options = [("grpc.so_reuseport", 0), ("grpc.max_receive_message_length", MAX_MESSAGE)]
    return grpc.aio.server(options=options, maximum_concurrent_rpcs=MAX_CALLS)


@asynccontextmanager
async def serving_grpc(
    server: grpc.aio.Server, address: Address, tls: Certificates | None
) -> AsyncIterator[Address]:
    """Yields the address, with the port that was chosen if it was 0."""
    _require_free(address)
    try:
        if tls := _off_loopback(tls, address):
            port = server.add_secure_port(str(address), tls.for_grpc_server())
        else:
            port = server.add_insecure_port(str(address))
    except RuntimeError:
        raise ListenError(f"cannot listen on {address}") from None
    await server.start()
    try:
        yield address if address.path else replace(address, port=port)
    finally:
        await server.stop(DRAIN_TIME)


@asynccontextmanager
async def serving_verbs(
    app: web.Application, address: Address, tls: Certificates | None
) -> AsyncIterator[Address]:
    """The extender's listener."""
    limits, tls = ExtenderLimits(), _off_loopback(tls, address)
    app.middlewares.append(limits.apply)
    async with serving_http(app, address, tls.for_http_server() if tls else None) as bound:
        yield bound
        await limits.let_bodies_arrive()


@asynccontextmanager
async def serving_http(
    app: web.Application, address: Address, tls: ssl.SSLContext | None = None
) -> AsyncIterator[Address]:
    _require_free(address)
    logging.getLogger("aiohttp.server").addFilter(is_our_fault)
    runner = web.AppRunner(
        app,
        access_log=None,
        shutdown_timeout=DRAIN_TIME,
        auto_decompress=False,
        lingering_time=_LINGER,
        # A Binding must not outlive the scheduler's wait for it.
        handler_cancellation=True,
    )
    await runner.setup()
    assert runner.server
    refuse_garbled_expect(runner.server)
    try:
        site = (
            web.UnixSite(runner, address.path)
            if address.path
            else web.TCPSite(runner, address.host, address.port, backlog=1024, ssl_context=tls)
        )
        try:
            await site.start()
        except OSError as error:
            raise ListenError(f"cannot listen on {address}: {error.strerror}") from None
        yield address if address.path else replace(address, port=runner.addresses[0][1])
    finally:
        await runner.cleanup()


def _off_loopback(tls: Certificates | None, address: Address) -> Certificates | None:
    """Loopback stays plain, so that the scheduler in the same pod needs no certificate."""
    return None if address.is_local else tls


def _require_free(address: Address) -> None:
    """gRPC's own error does not say why, and both libraries replace a Unix socket that is in use."""
    try:
        if address.path:
            with socket.socket(socket.AF_UNIX) as probe:
                if probe.connect_ex(address.path) == 0:
                    raise OSError(errno.EADDRINUSE, "")
        else:
            family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
            socket.create_server((address.host, address.port), family=family).close()
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else str(error)
        raise ListenError(f"cannot listen on {address}: {cause.lower()}") from None
