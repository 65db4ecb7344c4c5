"""A command's connection to a running server: straight to its gRPC port, or through the cluster's API server."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, NamedTuple

import grpc
import typer

from server.app.address import Address
from server.cli import flags
from server.cli.flags import address_flag, flag
from server.cli.outcome import CommandError
from server.cli.program import is_kubectl_plugin
from server.cli.security import read_certificates

TIMEOUT = 60.0
"""Seconds to wait for one call."""

_SECTION = "Which server to ask"
TlsDir = Annotated[
    Path | None,
    flag(
        "--tls-dir",
        "A folder with tls.crt, tls.key and ca.crt, for mutual TLS.",
        metavar="DIR",
        rich_help_panel=_SECTION,
    ),
]
Server = Annotated[
    Address | None,
    address_flag(
        "--server",
        f"The gRPC address of `fairweir serve`. The default is {flags.DEFAULT_ADDRESS}. If nothing listens there, "
        "commands other than what-if and check ask the cluster of your kubeconfig, and say so.",
        rich_help_panel=_SECTION,
    ),
]
Kubeconfig = Annotated[
    Path | None,
    flag(
        "--kubeconfig",
        "Ask the fairweir in this kubeconfig's cluster, through its API server.",
        metavar="FILE",
        rich_help_panel=_SECTION,
    ),
]
Context = Annotated[
    str,
    flag(
        "--context",
        "Ask the fairweir in this context's cluster, through its API server.",
        metavar="NAME",
        rich_help_panel=_SECTION,
    ),
]


class Connection(NamedTuple):
    channel: grpc.Channel
    """A call on it that fails, and is not caught, becomes a `CommandError`."""
    namespace: str = ""
    """That of the kubeconfig's context. It is empty for a server that is called directly."""


@contextmanager
def connect(
    invocation: typer.Context,
    server: Address | None,
    tls_dir: Path | None,
    kubeconfig: Path | None,
    context: str,
    falls_back: bool = True,
) -> Iterator[Connection]:
    """A flag beats a variable. Unless it `falls_back`, a command goes to a cluster only when it is told to."""
    by_flags = _has_flag(invocation, "kubeconfig", "context")
    if by_flags and _has_flag(invocation, "server", "tls_dir"):
        raise CommandError("give either --server and --tls-dir, or --kubeconfig and --context")
    config = flags.kubeconfig_or_default(kubeconfig)
    is_direct, why = not by_flags and bool(server or tls_dir), ""
    # FAIRWEIR_KUBECONFIG chooses nothing, since it may be set for a `serve` on this machine.
    if is_direct or not (by_flags or context or is_kubectl_plugin()):
        with direct(server or flags.DEFAULT_ADDRESS, tls_dir) as channel:
            if is_direct or not (falls_back and _any_exists(config) and _is_refused(channel)):
                yield Connection(channel)
                return
        why = f"no fairweir answers at {flags.DEFAULT_ADDRESS}"
    elif context and not _has_flag(invocation, "context"):
        why = "FAIRWEIR_CONTEXT is set"
    from server.cli.cluster_channel import through_cluster  # A direct call is spared importing aiohttp.

    with through_cluster(config, context, why) as (channel, namespace):
        yield Connection(channel, namespace)


def _has_flag(invocation: typer.Context, *names: str) -> bool:
    """Whether one of them has a value from the command line, rather than from its variable."""
    sources = (invocation.get_parameter_source(name) for name in names if invocation.params[name])
    return any(source and source.name == "COMMANDLINE" for source in sources)


def _any_exists(listed: Path) -> bool:
    """`Path` would raise for an unknown `~user`, a name that is too long, or a folder that may not be read."""
    names = str(listed).split(os.pathsep)
    return any(os.path.isfile(os.path.expanduser(each)) for each in names)  # noqa: PTH111, PTH113


def _is_refused(channel: grpc.Channel) -> bool:
    """Ask on the command's own channel: a connection that is opened and closed unused can end a port-forward."""

    check: grpc.UnaryUnaryMultiCallable[bytes, bytes] = channel.unary_unary("/grpc.health.v1.Health/Check")
    try:
        check(b"", timeout=5)
    except grpc.RpcError as error:
        return "connection refused" in (error.details() or "").lower()
    return False


@contextmanager
def direct(server: Address, tls_dir: Path | None = None) -> Iterator[grpc.Channel]:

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
