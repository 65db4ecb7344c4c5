"""The connections of one HTTP listener: how many there may be, and how long one may stall.

aiohttp has no cap, and its one timer cannot tell a caller that has never spoken from the scheduler's idle connection.
"""

from __future__ import annotations

import asyncio
import socket
import ssl
import time
from contextlib import suppress
from dataclasses import dataclass

from aiohttp import web

HEADER_TIME = 10.0
"""Seconds for a new connection's TLS handshake and first headers."""
REPLY_TIME = 10.0
"""Seconds for which a reply may wait to be read."""
IDLE_TIME = 120.0
"""Seconds until a later call's headers. kube-scheduler closes an idle connection after 90 s.

If this side closed first, a call could be sent just then, and `ignorable` would let its pod through.
"""
DRAIN_TIME = 10.0
"""Seconds that calls in flight get to finish at shutdown."""


@dataclass
class _Connection:
    socket: socket.socket
    opened: float
    transport: asyncio.WriteTransport | None = None
    unread_since: float | None = None


class Connections:
    """At the cap a new connection replaces an old one, so that a flood cannot shut out a probe or the scheduler.

    The oldest silent one goes if a quarter are silent, and otherwise the one whose last call is the oldest.
    """

    def __init__(self, server: web.Server, most: int, tls: ssl.SSLContext | None) -> None:
        self._server, self._most, self._tls = server, most, tls
        self._silent: dict[web.RequestHandler, _Connection] = {}
        self._used: dict[web.RequestHandler, _Connection] = {}
        self._opening: set[asyncio.Task[None]] = set()
        self._handle = server.request_handler
        server.request_handler = self._note_call

    async def accept(self, listener: socket.socket) -> None:
        """asyncio's own server does not show a connection until its TLS handshake is over."""
        while True:
            try:
                accepted, _ = await asyncio.get_running_loop().sock_accept(listener)
            except ConnectionError:
                continue
            except OSError:  # There is no descriptor to spare. The caller waits in the backlog.
                await asyncio.sleep(0.1)
                continue
            self._make_room()
            handler, connection = self._server(), _Connection(accepted, time.monotonic())
            self._silent[handler] = connection
            task = asyncio.create_task(self._open(handler, connection))
            self._opening.add(task)
            task.add_done_callback(self._opening.discard)
            await asyncio.sleep(0)

    async def close_stalled(self) -> None:
        try:
            while True:
                await asyncio.sleep(min(HEADER_TIME, REPLY_TIME) / 10)
                self._forget_closed()
                now = time.monotonic()
                for each in self._silent.values():
                    if now - each.opened > HEADER_TIME:
                        _cut(each)
                for each in self._used.values():
                    if not (each.transport and each.transport.get_write_buffer_size()):
                        each.unread_since = None
                    elif each.unread_since is None:
                        each.unread_since = now
                    elif now - each.unread_since > REPLY_TIME:
                        _cut(each)
        finally:
            for each in (*self._silent.values(), *self._used.values()):
                if each.transport is None or each.unread_since:
                    _cut(each)

    async def _open(self, handler: web.RequestHandler, connection: _Connection) -> None:
        try:
            connection.transport, _ = await asyncio.get_running_loop().connect_accepted_socket(
                lambda: handler, connection.socket, ssl=self._tls
            )
        except OSError:
            connection.socket.close()

    async def _note_call(self, request: web.BaseRequest) -> web.StreamResponse:
        handler = request.protocol
        if connection := self._used.pop(handler, None) or self._silent.pop(handler, None):
            self._used[handler] = connection
        return await self._handle(request)

    def _make_room(self) -> None:
        if len(self._silent) + len(self._used) >= self._most:
            self._forget_closed()
        if len(self._silent) + len(self._used) >= self._most:
            oldest_first = self._silent if len(self._silent) > self._most // 4 else self._used
            _cut(oldest_first.pop(next(iter(oldest_first))))

    def _forget_closed(self) -> None:
        for connections in (self._silent, self._used):
            for handler in [key for key, each in connections.items() if each.socket.fileno() < 0]:
                del connections[handler]


def _cut(connection: _Connection) -> None:
    if connection.transport:
        connection.transport.abort()
    else:
        with suppress(OSError):
            connection.socket.shutdown(socket.SHUT_RDWR)
