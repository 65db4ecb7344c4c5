"""A command's connection to a running server: straight to its gRPC port, or through the cluster's API server."""

from __future__ import annotations

import os
import re
import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from server.app.address import Address
from server.cli import flags
from server.cli.flags import address_flag, flag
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
Server = Annotated[
    Address | None,
    address_flag(
        "--server",
        f"The gRPC address of `fairweir serve`. The default is {flags.DEFAULT_ADDRESS} if a server listens there, "
        "and otherwise the cluster of your kubeconfig.",
    ),
]
Kubeconfig = Annotated[
    Path | None,
    flag("--kubeconfig", "Ask through this file's cluster, as kubectl would.", metavar="FILE"),
]
Context = Annotated[str, flag("--context", "Ask through this context of the kubeconfig.", metavar="NAME")]


def is_kubectl_plugin() -> bool:
    return Path(sys.argv[0]).name.startswith("kubectl-")


@contextmanager
def connect(
    server: Address | None, tls_dir: Path | None = None, kubeconfig: Path | None = None, context: str = ""
) -> Iterator[grpc.Channel]:
    """A channel. A call on it that fails, and is not caught, becomes a `CommandError`."""
    listed = os.environ.get("KUBECONFIG") or "~/.kube/config"
    if kubeconfig and kubeconfig == Path(os.environ.get("FAIRWEIR_KUBECONFIG", "")):
        # It may be set for a `serve` on this machine, and must not turn commands away from that.
        listed, kubeconfig = str(kubeconfig), None
    if kubeconfig or context:
        if server and not os.environ.get("FAIRWEIR_SERVER"):
            raise CommandError("give either --server, or --kubeconfig and --context")
    elif server or tls_dir or not (is_kubectl_plugin() or (_any_exists(listed) and not _has_local_server())):
        with _direct(server or flags.DEFAULT_ADDRESS, tls_dir) as channel:
            yield channel
        return
    from server.cli.cluster_channel import through_cluster

    with through_cluster(kubeconfig or Path(listed), context) as channel:
        yield channel


def current_namespace(channel: grpc.Channel) -> str:
    """That of the kubeconfig's context. It is empty for a server that is called directly."""
    return getattr(channel, "namespace", "")


def _any_exists(listed: str) -> bool:
    return any(Path(each).expanduser().is_file() for each in listed.split(os.pathsep))


def _has_local_server() -> bool:
    try:
        socket.create_connection((flags.DEFAULT_ADDRESS.host, flags.DEFAULT_ADDRESS.port), 1).close()
    except OSError:
        return False
    return True


@contextmanager
def _direct(server: Address, tls_dir: Path | None) -> Iterator[grpc.Channel]:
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
