"""Opening the gRPC socket, and draining it."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace

import grpc

from server.app import descriptors
from server.app.address import Address
from server.app.connections import DRAIN_TIME, HEADER_TIME, IDLE_TIME
from server.app.guards import MAX_CALLS, MAX_MESSAGE
from server.app.sockets import ListenError, require_free
from server.app.tls import Certificates, needed_on
from server.rpc.handlers import Handlers

_LAST_READ = 0.5
"""Seconds. At shutdown, a stream's client has twice this to read what it has been sent."""


class GrpcListener:
    def __init__(self) -> None:
        options = [
            # gRPC shares a port with another process by default, and two engines would each hand out the whole quota.
            ("grpc.so_reuseport", 0),
            ("grpc.max_receive_message_length", MAX_MESSAGE),
            ("grpc.max_allowed_incoming_connections", descriptors.grpc_connections()),
            ("grpc.server_handshake_timeout_ms", int(HEADER_TIME * 1000)),
            # A caller that has stopped reading its socket answers no ping, and is dropped with its unread replies.
            ("grpc.keepalive_time_ms", int(IDLE_TIME * 1000)),
            # Nothing serves these statistics, which are kept for every call.
            ("grpc.enable_channelz", 0),
        ]
        self._server = grpc.aio.server(options=options, maximum_concurrent_rpcs=MAX_CALLS)
        self.handlers = Handlers(self._server)

    @asynccontextmanager
    async def serving(self, address: Address, tls: Certificates | None) -> AsyncIterator[Address]:
        """Yields the address, with the port that was chosen if it was 0."""
        require_free(address)
        try:
            if tls := needed_on(address, tls):
                port = self._server.add_secure_port(str(address), tls.for_grpc_server())
            else:
                port = self._server.add_insecure_port(str(address))
        except RuntimeError:
            raise ListenError(f"cannot listen on {address}") from None
        await self._server.start()
        try:
            yield address if address.path else replace(address, port=port)
        finally:
            await self._drain()

    async def _drain(self) -> None:
        """A stream whose client does not read cannot be told to end, and gRPC can only cut off all calls at once."""
        stopped = asyncio.create_task(self._server.stop(DRAIN_TIME))
        self.handlers.end_streams()
        while not stopped.done():
            await asyncio.wait([stopped], timeout=_LAST_READ)
            if self.handlers.has_only_streams:
                await self._server.stop(_LAST_READ)
        await stopped
