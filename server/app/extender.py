"""`fairweir extender`: the extender as its own process, in front of a gRPC server."""

from __future__ import annotations

import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import grpc

from server.app.address import Address
from server.app.listeners import serving_http
from server.extender.backends import RemoteBackend
from server.extender.verbs import extender_app

log = logging.getLogger(__name__)

# By default gRPC waits up to two minutes between attempts, and no pod would be scheduled meanwhile.
_CHANNEL_OPTIONS = [
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1000),
    ("grpc.enable_http_proxy", 0),
]


@asynccontextmanager
async def serving_extender(server: Address, listen: Address, shadow: bool) -> AsyncIterator[Address]:
    async with (
        grpc.aio.insecure_channel(str(server), _CHANNEL_OPTIONS) as channel,
        serving_http(extender_app(RemoteBackend(channel), shadow), listen) as bound,
    ):
        log.info("listening", extra={"fields": {"extender": str(bound), "server": str(server)}})
        yield bound
