"""`fairweir extender`: the extender as its own process, in front of a gRPC server."""

from __future__ import annotations

import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import grpc

from quota.elastic.engine import GangReader
from server.app.address import Address
from server.app.connections import DRAIN_TIME
from server.app.listeners import serving_verbs
from server.app.process import in_background
from server.app.tls import Certificates
from server.extender.backends import RemoteBackend

log = logging.getLogger(__name__)

# By default gRPC waits up to two minutes between attempts, and no pod would be scheduled meanwhile.
_CHANNEL_OPTIONS = [
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1000),
    ("grpc.enable_http_proxy", 0),
]


@asynccontextmanager
async def serving_extender(
    server: Address,
    listen: Address,
    shadow: bool,
    tls: Certificates | None = None,
    server_tls: Certificates | None = None,
    gang_kinds: frozenset[str] = frozenset(),
) -> AsyncIterator[Address]:
    channel = _channel(server, server_tls)
    backend = RemoteBackend(channel)

    async def reconnect_on_rotation(certificates: Certificates) -> None:
        nonlocal channel
        async for _ in certificates.rotations():
            old, channel = channel, _channel(server, certificates)
            backend.use(channel)
            await old.close(DRAIN_TIME)

    jobs = [*([tls.follow()] if tls else ()), *([reconnect_on_rotation(server_tls)] if server_tls else ())]
    try:
        async with (
            in_background(jobs),
            serving_verbs(backend, shadow, listen, tls, GangReader(gang_kinds)) as bound,
        ):
            log.info("listening", extra={"fields": {"extender": str(bound), "server": str(server)}})
            yield bound
    finally:
        await channel.close()


def _channel(server: Address, tls: Certificates | None) -> grpc.aio.Channel:
    if tls:
        return grpc.aio.secure_channel(str(server), tls.for_grpc_client(), _CHANNEL_OPTIONS)
    return grpc.aio.insecure_channel(str(server), _CHANNEL_OPTIONS)
