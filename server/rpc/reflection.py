"""Server reflection, so that clients need no proto files."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

import grpc
from google.protobuf import descriptor_pool
from grpc_reflection.v1alpha import reflection


def enable_reflection(server: grpc.aio.Server, services: Collection[str]) -> None:
    pool: Any = _Symbols(services)
    reflection.enable_server_reflection([*services, reflection.SERVICE_NAME], server, pool)


class _Symbols:
    """The default descriptor pool, which also finds a method: ghz and `grpcurl describe` ask for one by name."""

    def __init__(self, services: Collection[str]) -> None:
        self._services = services

    def __getattr__(self, name: str) -> Any:
        return getattr(descriptor_pool.Default(), name)

    def FindFileContainingSymbol(self, symbol: str) -> Any:
        service = symbol.rpartition(".")[0]
        return descriptor_pool.Default().FindFileContainingSymbol(
            service if service in self._services else symbol
        )
