"""Says on each gated pod why it waits.

`kubectl describe` shows `status.message`, which unlike an Event does not expire. The same text goes into the
PodScheduled condition, where a scheduler's would be.
"""

from __future__ import annotations

import asyncio
import heapq
import math
import time
from dataclasses import dataclass

from quota.objects import Pod
from quota.objects.kinds import PODS
from server.cluster.client import STRATEGIC_PATCH, ApiError, path_of
from server.controllers.loop import RateLimit
from server.files.errors import one_line
from server.gates.marks import MESSAGE_PREFIX, is_gated
from server.gates.patches import only_for
from server.service import clock
from server.service.slices import sliced
from server.service.state import Cluster, State

_FIRST_LOOK = 0.2
_PATIENT_LOOK = 1.0
"""Seconds. The rest of a gang is mostly just about to be created, and a released pod to run."""
_LONGEST_UNSEEN = 30.0
_FIRST_SILENCE = 1.0
"""Seconds from a pod's first message to its second. The least gap then doubles, which allows 20 messages in a week."""
_IN_A_ROUND = 200
_WRITES_A_SECOND = 50


@dataclass(slots=True)
class _Waiting:
    record: Pod
    due: float = 0.0
    pause: float = _FIRST_LOOK
    silence: float = _FIRST_SILENCE
    silent_until: float = -math.inf
    looked_at: tuple[int, float] = (-1, 0.0)
    """The version of the state, and the time."""


class Reasons:
    def __init__(self, state: State, cluster: Cluster) -> None:
        self._state, self._client = state, cluster.client
        self._pods: dict[str, _Waiting] = {}
        self._due: list[tuple[float, str]] = []
        """A heap. It keeps the pods that have gone until they are due."""
        self._rate = RateLimit(_WRITES_A_SECOND, 2 * _WRITES_A_SECOND)
        cluster.cache.subscribe(PODS, self._on_pod)

    async def round(self) -> float:
        due: list[str] = []
        now = clock.now()
        while self._due and self._due[0][0] <= now and len(due) < _IN_A_ROUND:
            due.append(heapq.heappop(self._due)[1])
        writes = []
        async for uid in sliced(due):
            if (waiting := self._pods.get(uid)) is None or waiting.due > now:
                continue
            if self._rate.tokens >= 1:
                waiting.pause = min(2 * waiting.pause, _LONGEST_UNSEEN)
                if (message := self._new_message(waiting, now)) is not None:
                    self._rate.spend()
                    writes.append(self._write(waiting, message))
            self._look_after(waiting, waiting.pause)
        await asyncio.gather(*writes)
        return min(_FIRST_LOOK, self._due[0][0] - clock.now()) if self._due else _FIRST_LOOK

    def _new_message(self, waiting: _Waiting, now: float) -> str | None:
        """None where nothing is to be written. A nomination that is left from a failed release goes with it."""
        state, record = self._state, waiting.record
        if not is_gated(record):
            return ""
        version, looked_at = waiting.looked_at
        is_unchanged = version == state.engine.view.version and now < looked_at + _LONGEST_UNSEEN
        start, uid = time.perf_counter(), record.metadata.uid
        if (now < waiting.silent_until and not record.status.nominated_node_name) or is_unchanged:
            return None
        if (wait := state.engine.why_gated(uid)) is None:
            return None
        waiting.looked_at = state.engine.view.version, now
        message = one_line(MESSAGE_PREFIX + wait.message)
        if message == record.status.message and not record.status.nominated_node_name:
            return None
        if not wait.decision.fits:
            pod = state.engine.view.pods[uid].pod
            state.journal.decided("reserve", pod, wait.decision, time.perf_counter() - start)
        return message

    async def _write(self, waiting: _Waiting, message: str) -> None:
        meta, status = waiting.record.metadata, dict[str, object](message=message or None)
        if message:
            status |= {
                "conditions": [{"type": "PodScheduled", "message": message}],
                "nominatedNodeName": None,
            }
        try:
            path, patch = (
                path_of(PODS, meta.namespace, meta.name, "status"),
                only_for(waiting.record, {"status": status}),
            )
            await self._client.request("PATCH", path, patch, content_type=STRATEGIC_PATCH, timeout=10)
        except ApiError as error:
            waiting.looked_at = (-1, 0.0)
            if error.status != 409 and not error.object_is_gone:
                self._state.journal.write_failed("reason", meta.key, error)
        else:
            waiting.silent_until, waiting.silence = clock.now() + waiting.silence, 2 * waiting.silence

    def _on_pod(self, old: Pod | None, new: Pod | None) -> None:
        if new and not new.metadata.deletion_timestamp and (is_gated(new) or _has_stale_message(new)):
            waiting = self._pods.get(uid := new.metadata.uid)
            if waiting and is_gated(waiting.record) == is_gated(new):
                waiting.record = new
                return
            known = self._state.engine.view.pods.get(uid)
            is_quick = is_gated(new) and not (known and known.pod.gang)
            self._pods[uid] = waiting = _Waiting(new)
            self._look_after(waiting, _FIRST_LOOK if is_quick else _PATIENT_LOOK)
        elif self._pods and (either := new or old):
            self._pods.pop(either.metadata.uid, None)

    def _look_after(self, waiting: _Waiting, seconds: float) -> None:
        waiting.due = clock.now() + seconds
        heapq.heappush(self._due, (waiting.due, waiting.record.metadata.uid))
        if len(self._due) > 2 * len(self._pods) + _IN_A_ROUND:
            self._due = sorted(each for each in self._due if each[1] in self._pods)


def _has_stale_message(pod: Pod) -> bool:
    """Someone else has removed its gate, and no kubelet has seen it yet."""
    return not pod.spec.node_name and pod.status.message.startswith(MESSAGE_PREFIX)
