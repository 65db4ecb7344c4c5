"""Wakes the refused pods whose turn has come. kube-scheduler would not try them again by itself.

It also clears the nominations that the scheduler would leave unused, which wakes the pods that they hold up.
"""

from __future__ import annotations

import asyncio
import time

from quota.elastic import QuotaPod
from quota.objects.kinds import PODS
from server.cluster.client import JSON_PATCH, MERGE_PATCH, ApiClient, ApiError, path_of
from server.service import clock
from server.service.state import State

WAKE_ANNOTATION = "fairweir.io/wake"

_RETRY_AFTER = 1.0
_IN_A_ROUND = 64
_AT_ONCE = 8


async def nominate(client: ApiClient, pod: QuotaPod, node: str) -> None:
    """Set or clear the pod's nominated node, unless the pod has gone or that has changed since the watch showed it."""
    path, field = path_of(PODS, pod.namespace, pod.name, "status"), "/status/nominatedNodeName"
    patch = [
        {"op": "test", "path": "/metadata/uid", "value": pod.uid},
        # The API server takes a missing field for null.
        {"op": "test", "path": field, "value": pod.nominated_node or None},
        {"op": "add", "path": field, "value": node},
    ]
    try:
        await client.request("PATCH", path, patch, content_type=JSON_PATCH)
    except ApiError as error:
        if not (error.object_is_gone or error.patch_does_not_apply):
            raise


class Waker:
    def __init__(self, state: State, client: ApiClient) -> None:
        self._state, self._engine, self._client = state, state.engine, client

    async def wake_due(self) -> bool:
        """Returns whether there were any."""
        woken = 0
        while woken < _IN_A_ROUND and (some := self._engine.take_wake_ups(_AT_ONCE)):
            woken += len(some)
            if not self._state.settings.shadow:
                await asyncio.gather(*map(self._wake, some))
            self._engine.set_time(clock.now())
        if not (self._state.settings.shadow or self._state.inactive()):
            only_asked = self._state.settings.scheduler_names is None
            unused = self._engine.take_unused_nominations(_AT_ONCE, only_asked)
            await asyncio.gather(*(self._nominate(pod, "") for pod in unused))
        return bool(woken)

    async def _nominate(self, pod: QuotaPod, node: str) -> None:
        try:
            await nominate(self._client, pod, node)
        except ApiError as error:
            self._state.journal.write_failed("wake", pod.key, error)

    async def _wake(self, pod: QuotaPod) -> None:
        state, path = self._state, path_of(PODS, pod.namespace, pod.name)
        if state.inactive():
            self._engine.wake_up_failed(pod.uid, _RETRY_AFTER)
            return
        if pod.gang and (node := self._engine.node_to_nominate(pod.uid)) is not None:
            await self._nominate(pod, node)
        # Only a new value wakes the pod.
        patch = {"metadata": {"uid": pod.uid, "annotations": {WAKE_ANNOTATION: str(time.time_ns())}}}
        try:
            await self._client.request("PATCH", path, patch, content_type=MERGE_PATCH)
        except ApiError as error:
            if not error.object_is_gone:
                retry_after = error.retry_after or (None if error.is_refusal else _RETRY_AFTER)
                self._engine.wake_up_failed(pod.uid, retry_after)
                state.journal.write_failed("wake", pod.key, error)
        else:
            state.journal.wake_ups += 1
