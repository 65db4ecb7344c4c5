"""A command's connection to a running server."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from server.app.address import Address
from server.cli.flags import flag
from server.cli.outcome import CommandError
from server.cli.security import read_certificates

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
    if tls_dir:
        channel = grpc.secure_channel(str(server), read_certificates(tls_dir).for_grpc_client(), options)
    else:
        channel = grpc.insecure_channel(str(server), options)
    try:
        with channel:
            yield channel
    except grpc.RpcError as error:
        details = error.details() or error.code().name
        if error.code() is grpc.StatusCode.UNAVAILABLE and "failed to connect" in details:
            details = _why_unreachable(server, tls_dir, details)
        raise CommandError(details) from None


def _why_unreachable(server: Address, tls_dir: Path | None, details: str) -> str:
    """gRPC gives only text. A peer that hangs up after accepting the connection disagrees about TLS."""
    cause = details.rpartition("last error: ")[2]
    if not re.search(
        "handshake|ssl|tls|peer|closed|broken pipe", cause.replace(str(server), ""), re.IGNORECASE
    ):
        return f"no fairweir answers at {server}: start `fairweir serve`, or give --server"
    if tls_dir:
        return f"mutual TLS with {server} failed; a listener on loopback has none ({cause})"
    return f"{server} closed the connection: if it uses mutual TLS, give --tls-dir"
