"""A command's connection to a running server."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from server.app.address import Address
from server.cli.flags import flag
from server.cli.outcome import CommandError

if TYPE_CHECKING:
    import grpc

TIMEOUT = 60.0
"""Seconds to wait for one call."""

TlsDir = Annotated[
    Path | None,
    flag("--tls-dir", "A folder with tls.crt, tls.key and ca.crt, for mutual TLS.", metavar="DIR"),
]


@contextmanager
def connect(server: Address, tls_dir: Path | None = None) -> Iterator[grpc.Channel]:
    """A channel. A call on it that fails, and is not caught, becomes a `CommandError`."""
    import grpc

    options = [("grpc.max_receive_message_length", -1), ("grpc.enable_http_proxy", 0)]
    try:
        with grpc.insecure_channel(str(server), options) as channel:
            yield channel
    except grpc.RpcError as error:
        details = error.details() or error.code().name
        if error.code() is grpc.StatusCode.UNAVAILABLE and "failed to connect" in details:
            details = f"no fairweir answers at {server}: start `fairweir serve`, or give --server"
        raise CommandError(details) from None
