"""Removes the gate from every pod, with no check of quota, for when no server will."""

from __future__ import annotations

import asyncio
import math
import time
from collections.abc import Iterator

import msgspec

from quota.objects import ObjectError
from quota.objects.decode import decode
from quota.objects.kinds import PODS
from quota.objects.pod import SchedulingGate
from server.cluster.client import ApiClient, ApiError, path_of
from server.cluster.wire import PAGE_SIZE, GarbledError, Identity
from server.gates.marks import GATE
from server.gates.writes import release_unjudged

_AT_ONCE = 16
_BETWEEN_PASSES = 0.5


class _Spec(msgspec.Struct, rename="camel"):
    scheduling_gates: tuple[SchedulingGate, ...] = ()


class _Status(msgspec.Struct, frozen=True):
    message: str = ""


class _Pod(msgspec.Struct):
    """No more than is needed, so that a pod which `serve` cannot read is released too."""

    metadata: Identity
    spec: _Spec
    status: _Status = _Status()


class _ListMeta(msgspec.Struct, rename={"next": "continue"}):
    next: str = ""


class _Page(msgspec.Struct):
    metadata: _ListMeta
    items: list[_Pod] | None


class Sweep:
    """It covers one namespace, or all of them if the name is empty."""

    def __init__(self, namespace: str) -> None:
        self.released = 0
        self.refused: dict[str, ApiError] = {}
        """The pods that the last pass could not release, by `namespace/name`."""
        self._namespace = namespace

    async def run(self, client: ApiClient, retry_for: float) -> bool:
        """Whether a pass found no gated pod. Raises `ApiError` if pods cannot be listed.

        The API server goes on using a deleted webhook or policy for a moment, so it may still gate new pods, or
        refuse a release. `retry_for` counts from the end of the first pass, however long that takes.
        """
        deadline = math.inf
        while gated := await self._find(client):
            self.refused.clear()
            pods = iter(gated)
            await asyncio.gather(*(self._release(client, pods) for _ in range(_AT_ONCE)))
            if time.monotonic() >= deadline:
                return not self.refused and not await self._find(client)
            deadline = min(deadline, time.monotonic() + retry_for)
            await asyncio.sleep(_BETWEEN_PASSES)
        return True

    async def _find(self, client: ApiClient) -> list[_Pod]:
        params = {"fieldSelector": "spec.nodeName=", "limit": str(PAGE_SIZE)}
        gated: list[_Pod] = []
        while True:
            reply = await client.request("GET", path_of(PODS, self._namespace), params=params)
            try:
                page = decode(reply, _Page)
            except ObjectError as error:
                raise GarbledError(str(error)) from None
            gated += (
                pod for pod in page.items or () if SchedulingGate(name=GATE) in pod.spec.scheduling_gates
            )
            if not page.metadata.next:
                return gated
            params["continue"] = page.metadata.next

    async def _release(self, client: ApiClient, pods: Iterator[_Pod]) -> None:
        for pod in pods:
            meta = pod.metadata
            try:
                await release_unjudged(client, meta.namespace, meta.name, meta.uid, pod.status.message)
            except ApiError as error:
                if not error.object_is_gone:
                    self.refused[f"{meta.namespace}/{meta.name}"] = error
            else:
                self.released += 1
