"""Opening the sockets, and draining them."""

from __future__ import annotations

import errno
import os
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace

import grpc
from aiohttp import web

from server.app.address import Address

DRAIN_TIME = 10.0
"""Seconds that calls in flight get to finish."""
MAX_MESSAGE = 16 * 2**20
MAX_CALLS = 4096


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
async def serving_grpc(server: grpc.aio.Server, address: Address) -> AsyncIterator[Address]:
    """Yields the address, with the port that was chosen if it was 0."""
    _require_free(address)
    try:
        port = server.add_insecure_port(str(address))
    except RuntimeError:
        raise ListenError(f"cannot listen on {address}") from None
    await server.start()
    try:
        yield address if address.path else replace(address, port=port)
    finally:
        await server.stop(DRAIN_TIME)


@asynccontextmanager
async def serving_http(app: web.Application, address: Address) -> AsyncIterator[Address]:
    _require_free(address)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=DRAIN_TIME)
    await runner.setup()
    try:
        site = (
            web.UnixSite(runner, address.path)
            if address.path
            else web.TCPSite(runner, address.host, address.port, backlog=1024)
        )
        try:
            await site.start()
        except OSError as error:
            raise ListenError(f"cannot listen on {address}: {error.strerror}") from None
        yield address if address.path else replace(address, port=runner.addresses[0][1])
    finally:
        await runner.cleanup()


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
