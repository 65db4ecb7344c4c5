"""Releases the pods whose turn has come."""

from __future__ import annotations

import asyncio
import time
from collections import Counter
from collections.abc import Coroutine, Iterable, Sequence
from typing import Any

from quota.elastic.engine import Release
from quota.objects import Pod
from quota.objects.kinds import PODS
from server.controllers.events import Events
from server.controllers.loop import wait_at_most
from server.gates.patches import nominating, releasing
from server.gates.writes import GatedPod, PatchOutcome
from server.service import clock
from server.service.state import Cluster, State

_AT_ONCE = 32
"""Workloads that are being released, and also the writes for one gang."""
_SLOW_AFTER = 0.5
"""Seconds after which a release makes way for others. Only its own namespace waits, once it has `_AT_ONCE` of those."""
_TICK = 0.25


class Releaser:
    def __init__(self, state: State, cluster: Cluster, events: Events) -> None:
        self._state, self._cluster, self._events = state, cluster, events
        self._releases = state.engine.releases
        self._busy, self._slow = 0, Counter[str]()
        self._due = asyncio.Event()
        cluster.cache.subscribe(PODS, self._on_pod)

    async def release_soon(self) -> bool:
        """For `QueueRunner`. It returns False, as the releases are made by `run` and the queue need not hurry."""
        self._due.set()
        return False

    async def run(self) -> None:
        state = self._state
        async with asyncio.TaskGroup() as tasks:
            while True:
                await wait_at_most(self._due, _TICK)
                self._due.clear()
                if state.inactive() or self._busy > _AT_ONCE // 2:
                    continue
                state.engine.set_time(clock.now())
                start, store = time.perf_counter(), self._cluster.cache.held(PODS)
                paused = {name for name, count in self._slow.items() if count >= _AT_ONCE}
                taken = self._releases.take(_AT_ONCE - self._busy, paused, state.devices.is_current)
                for workload in taken:
                    seconds = (time.perf_counter() - start) / len(taken) / len(workload)
                    records = [store.get(each.pod.namespace, each.pod.name) for each in workload]
                    self._busy += 1
                    release = tasks.create_task(self._release(workload, records, seconds))
                    tasks.create_task(self._count(release, workload[0].pod.namespace))

    async def _count(self, release: asyncio.Task[None], namespace: str) -> None:
        await asyncio.wait([release], timeout=_SLOW_AFTER)
        self._busy -= 1
        self._due.set()
        if not release.done():
            self._slow[namespace] += 1
            await asyncio.wait([release])
            self._slow -= Counter([namespace])
            self._due.set()

    async def _release(self, workload: Sequence[Release], records: list[Pod | None], seconds: float) -> None:
        """A gang's members are all nominated to their nodes before the first is released."""
        state, client = self._state, self._cluster.client
        pods = {
            each: GatedPod(state, client, record)
            for each, record in zip(workload, records, strict=True)
            if record
        }
        outcomes = await self._all(
            pod.patch(nominating(each.planned_node), of_status=True)
            for each, pod in pods.items()
            if each.planned_node != pod.record.status.nominated_node_name
        )
        if len(pods) == len(workload) and set(outcomes) <= {PatchOutcome.DONE}:
            outcomes = await self._all(pod.patch(releasing(pod.record, each)) for each, pod in pods.items())
        else:
            outcomes = [
                PatchOutcome.REFUSED if PatchOutcome.REFUSED in outcomes else PatchOutcome.OUTDATED
            ] * len(workload)
        for each, outcome in zip(workload, outcomes, strict=True):
            if outcome is PatchOutcome.DONE:
                state.journal.decided("reserve", each.pod, each.decision, seconds)
                state.journal.releases += 1
            else:
                self._give_back(each, pods.get(each), outcome)

    async def _all(self, writes: Iterable[Coroutine[Any, Any, PatchOutcome]]) -> list[PatchOutcome]:
        writing = asyncio.Semaphore(_AT_ONCE)

        async def in_turn(write: Coroutine[Any, Any, PatchOutcome]) -> PatchOutcome:
            async with writing:
                return await write

        some = list(map(in_turn, writes))
        # A lone pod's write needs no task of its own.
        return list(await asyncio.gather(*some)) if len(some) > 1 else [await each for each in some]

    def _give_back(self, release: Release, gated: GatedPod | None, outcome: PatchOutcome) -> None:
        pod = release.pod
        self._releases.held.give_back(pod.uid, backs_off=outcome is PatchOutcome.REFUSED)
        self._state.changed.set()
        if outcome is PatchOutcome.REFUSED and gated and gated.error:
            message = f"could not be released, and leaves the queue for a while: {gated.error}"
            self._events.on_pod(pod, "ReleaseRefused", message)

    def _on_pod(self, old: Pod | None, new: Pod | None) -> None:
        if new is None or not new.spec.node_name or not (old and old.spec.node_name):
            self._due.set()
