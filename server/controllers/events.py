"""Kubernetes Events, written in the background so that nothing waits on them."""

from __future__ import annotations

import asyncio
from datetime import UTC, datetime
from typing import Any

from quota.elastic import QuotaPod
from quota.objects import Object
from quota.objects.kinds import PODS, Kind
from server.cluster.client import ApiClient, ApiError, path_of
from server.controllers.loop import RateLimit
from server.files.errors import one_line
from server.service.state import State

EVENTS = Kind("v1", "Event", "events", Object)
_OF_CLUSTER = "default"
"""The namespace in which Kubernetes keeps the Events of cluster-scoped objects."""


class Events:
    def __init__(self, state: State, client: ApiClient) -> None:
        self._state, self._client = state, client
        self._queue: asyncio.Queue[dict[str, Any]] = asyncio.Queue(maxsize=10_000)

    def record(
        self, kind: Kind[Any], namespace: str, name: str, uid: str, *, type_: str, reason: str, message: str
    ) -> None:
        if self._state.settings.shadow or self._queue.full():
            return
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        subject = {
            "apiVersion": kind.api_version,
            "kind": kind.name,
            "namespace": namespace,
            "name": name,
            "uid": uid,
        }
        self._queue.put_nowait(
            {
                "metadata": {"generateName": "fairweir-", "namespace": namespace or _OF_CLUSTER},
                "involvedObject": subject,
                "type": type_,
                "reason": reason,
                "message": one_line(message),
                "source": {"component": "fairweir"},
                "firstTimestamp": now,
                "lastTimestamp": now,
                "count": 1,
            }
        )

    def on_pod(self, pod: QuotaPod, reason: str, message: str, type_: str = "Warning") -> None:
        self.record(PODS, pod.namespace, pod.name, pod.uid, type_=type_, reason=reason, message=message)

    async def run(self) -> None:
        limit = RateLimit(20, 100)
        while True:
            event = await self._queue.get()
            await limit.acquire()
            if self._state.standby:
                continue
            subject = event["involvedObject"]
            try:
                await self._client.request("POST", path_of(EVENTS, event["metadata"]["namespace"]), event)
            except ApiError as error:
                self._state.journal.write_failed("event", f"{subject['namespace']}/{subject['name']}", error)
