"""Server reflection, so that clients need no proto files."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

import grpc
from google.protobuf import descriptor_pool
from grpc_reflection.v1alpha import reflection, reflection_pb2_grpc


def enable_reflection(server: grpc.aio.Server, services: Collection[str]) -> None:
    pool: Any = _Symbols(services)
    servicer = reflection.aio.ReflectionServicer([*services, reflection.SERVICE_NAME], pool)
    reflection_pb2_grpc.add_ServerReflectionServicer_to_server(servicer, server)  # type: ignore[no-untyped-call]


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
