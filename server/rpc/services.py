"""Puts the services on a gRPC server, with health and reflection."""

from __future__ import annotations

import asyncio
from typing import Any, cast

import grpc
from grpc_health.v1 import health_pb2_grpc

from server.rpc import health
from server.rpc.generated import quota_pb2_grpc, resource_quota_pb2_grpc, scheduler_pb2_grpc
from server.rpc.handlers import Handlers
from server.rpc.quotas import QuotaServicer
from server.rpc.reflection import enable_reflection
from server.rpc.resource_quotas import ResourceQuotaServicer
from server.rpc.scheduler import SchedulerServicer
from server.service.state import State

_SERVICES: dict[str, tuple[Any, Any]] = {
    "fairweir.v1.SchedulerService": (
        SchedulerServicer,
        scheduler_pb2_grpc.add_SchedulerServiceServicer_to_server,
    ),
    "fairweir.v1.QuotaService": (QuotaServicer, quota_pb2_grpc.add_QuotaServiceServicer_to_server),
    "fairweir.v1.ResourceQuotaService": (
        ResourceQuotaServicer,
        resource_quota_pb2_grpc.add_ResourceQuotaServiceServicer_to_server,
    ),
}
_HEALTH_TICK = 0.05


class Services:
    def __init__(self, handlers: Handlers, state: State) -> None:
        server = cast(grpc.aio.Server, handlers)
        self._state = state
        self._health = health.Health(_SERVICES)
        for servicer, add in _SERVICES.values():
            add(servicer(state), server)
        health_pb2_grpc.add_HealthServicer_to_server(cast(Any, self._health), server)
        enable_reflection(server, [*_SERVICES, health.SERVICE_NAME])

    def report_health(self) -> None:
        state = self._state
        self._health.set(serving=not state.draining and state.unready() is None, ending=state.draining)

    async def keep_health_current(self) -> None:
        while True:
            self.report_health()
            await asyncio.sleep(_HEALTH_TICK)
