"""Listening sockets, and the reason when there can be none."""

from __future__ import annotations

import errno
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from server.app.address import Address

_BACKLOG = 1024
_SEND_BUFFER = 2**17
"""Bytes. Linux would otherwise keep megabytes of a reply that is not read, and charge them to the container."""


class ListenError(Exception):
    pass


@contextmanager
def listening_sockets(address: Address) -> Iterator[list[socket.socket]]:
    """One for each address that the host has here, all on one port."""
    require_free(address)
    try:
        sockets = [_unix(Path(address.path))] if address.path else _tcp(address.host, address.port)
    except OSError as error:
        raise _explained(address, error) from None
    for each in sockets:
        each.setblocking(False)
        each.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _SEND_BUFFER)
    try:
        yield sockets
    finally:
        if address.path:
            Path(address.path).unlink(missing_ok=True)
        for each in sockets:
            each.close()


def require_free(address: Address) -> None:
    """gRPC's own error does not say why, and it replaces a Unix socket that is in use."""
    try:
        if address.path:
            with socket.socket(socket.AF_UNIX) as probe:
                if probe.connect_ex(address.path) == 0:
                    raise OSError(errno.EADDRINUSE, "")
        else:
            family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
            socket.create_server((address.host, address.port), family=family).close()
    except OSError as error:
        raise _explained(address, error) from None


def _unix(path: Path) -> socket.socket:
    if path.is_socket():
        path.unlink()
    return socket.create_server(str(path), family=socket.AF_UNIX, backlog=_BACKLOG)


def _tcp(host: str, port: int) -> list[socket.socket]:
    sockets: list[socket.socket] = []
    failure = OSError(errno.EADDRNOTAVAIL, "")
    for family, _, _, _, (ip, _, *scope) in dict.fromkeys(
        socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
    ):
        try:
            sockets.append(socket.create_server((ip, port, *scope), family=family, backlog=_BACKLOG))
            port = sockets[0].getsockname()[1]
        except OSError as error:  # Such as localhost's IPv6 address, on a machine without IPv6.
            failure = error
    if not sockets:
        raise failure
    return sockets


def _explained(address: Address, error: OSError) -> ListenError:
    cause = os.strerror(error.errno) if error.errno and error.errno > 0 else str(error)
    return ListenError(f"cannot listen on {address}: {cause.lower()}")
