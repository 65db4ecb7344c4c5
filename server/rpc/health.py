"""grpc.health.v1. The library's servicer never ends a Watch, and one that is not read blocks every change of status."""

from __future__ import annotations

import asyncio
from collections.abc import Iterable
from typing import Any

import grpc
from grpc_health.v1 import health_pb2

from server.rpc.errors import SHUTTING_DOWN, Context

_Reply = health_pb2.HealthCheckResponse
SERVICE_NAME = health_pb2.DESCRIPTOR.services_by_name["Health"].full_name


class Health:
    def __init__(self, services: Iterable[str]) -> None:
        self._names = {"", *services}
        self._serving = self._ending = False
        self._changed = asyncio.Event()

    def set(self, *, serving: bool, ending: bool) -> None:
        """With `ending`, each Watch ends once it has told the status, so that it does not hold up the shutdown."""
        if (serving, ending) != (self._serving, self._ending):
            self._serving, self._ending = serving, ending
            self._changed.set()
            self._changed = asyncio.Event()

    async def Check(self, request: health_pb2.HealthCheckRequest, context: Context) -> _Reply:
        if request.service not in self._names:
            await context.abort(grpc.StatusCode.NOT_FOUND, "there is no such service")
        return self._reply(request.service)

    async def Watch(self, request: health_pb2.HealthCheckRequest, context: Context) -> None:
        told = None
        while True:
            if (reply := self._reply(request.service)) != told:
                await context.write(told := reply)
            elif self._ending:
                await context.abort(*SHUTTING_DOWN)
            else:
                await self._changed.wait()

    async def List(self, request: Any, context: Context) -> None:
        """Newer versions of the library declare this call."""
        await context.abort(grpc.StatusCode.UNIMPLEMENTED, "List is not served: call Check")

    def _reply(self, service: str) -> _Reply:
        if service not in self._names:
            return _Reply(status=_Reply.SERVICE_UNKNOWN)
        return _Reply(status=_Reply.SERVING if self._serving else _Reply.NOT_SERVING)
