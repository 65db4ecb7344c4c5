"""Wakes the waiting pods that now fit. kube-scheduler knows nothing of quota, and would not try them again."""

from __future__ import annotations

import asyncio
import math
import time

from quota.elastic import QuotaPod
from quota.elastic.backfill import plan_backfill
from quota.elastic.pod import PodInfo, most_important_first
from quota.elastic.room import NodeRoom
from quota.elastic.steps import Steps
from quota.elastic.tally import Tally
from quota.objects.kinds import PODS
from server.cluster.client import MERGE_PATCH, ApiClient, ApiError, path_of
from server.service.slices import run_sliced
from server.service.state import State

WAKE_ANNOTATION = "fairweir.io/wake"

_TIME_TO_COME = 10.0
"""Seconds for which a woken pod's quota is left for it: kube-scheduler's longest backoff."""
_TIME_TO_APPEAR = 60.0
"""Seconds for which a refused pod that the watch has not shown is remembered."""
_AT_ONCE = 8


class Waker:
    def __init__(self, state: State, client: ApiClient) -> None:
        self._state, self._books, self._client = state, state.books, client
        self._woken: dict[str, tuple[PodInfo, float]] = {}
        """The pods that are on their way back to the filter, and until when they are expected."""
        if state.settings.options.backfill:
            state.books.backfill_plan = frozenset()

    async def round(self) -> float:
        state, books = self._state, self._books
        if books.options.backfill:
            books.backfill_plan = await run_sliced(plan_backfill(books))
        chosen = await run_sliced(self._choose()) if state.parked else []
        failed = False
        for start in range(0, len(chosen), _AT_ONCE):
            if not state.inactive():
                failed |= not all(await asyncio.gather(*map(self._wake, chosen[start : start + _AT_ONCE])))
        return 1.0 if failed or (self._woken and state.parked) else math.inf

    def _choose(self) -> Steps[list[QuotaPod]]:
        """The most important parked pods that fit together, and beside those already woken."""
        books, parked, now = self._books, self._state.parked, time.monotonic()
        self._woken = {
            uid: (info, until)
            for uid, (info, until) in self._woken.items()
            if now < until and uid not in parked and books.is_waiting(info)
        }
        promised, room = Tally(), NodeRoom(books)
        for info, _ in list(self._woken.values()):
            yield
            if books.is_waiting(info):
                promised.add(books.groups[info.group], info.pod)
        chosen, refused = [], set()
        for info in (yield from most_important_first((yield from self._parked(now)))):
            yield
            pod = info.pod
            shape = (info.group, info.barred, pod.requests, pod.non_preemptible)
            special = pod.uid in books.nominations.by_uid or pod.uid in (books.backfill_plan or ())
            if books.pods.pending.get(pod.uid) is not info or (shape in refused and not special):
                continue
            if pod.uid not in (books.backfill_plan or ()) and not books.decide(info, promised).fits:
                refused.add(shape)
                continue
            chosen.append(pod)
            # A pod that no node has room for will not come back, and must not hold up those behind it.
            if (yield from room.take(pod)) and books.is_waiting(info):
                promised.add(books.groups[info.group], pod)
                self._woken[pod.uid] = info, now + _TIME_TO_COME
        return chosen

    def _parked(self, now: float) -> Steps[list[PodInfo]]:
        pods, parked, found = self._books.pods, self._state.parked, []
        for count, (uid, since) in enumerate(list(parked.items())):
            if info := pods.pending.get(uid):
                if info.pod.terminates_at is None:
                    found.append(info)
            elif uid in pods.infos or now > since + _TIME_TO_APPEAR:
                parked.pop(uid, None)
            if not count % 1024:
                yield
        return found

    async def _wake(self, pod: QuotaPod) -> bool:
        state = self._state
        if state.parked.pop(pod.uid, None) is None:
            return True
        # Only a new value wakes the pod.
        patch = {"metadata": {"uid": pod.uid, "annotations": {WAKE_ANNOTATION: str(time.time_ns())}}}
        try:
            await self._client.request(
                "PATCH", path_of(PODS, pod.namespace, pod.name), patch, content_type=MERGE_PATCH
            )
        except ApiError as error:
            if error.status not in (404, 409, 422):
                state.parked.setdefault(pod.uid, time.monotonic())
                state.journal.write_failed("wake", pod.key, error)
                await asyncio.sleep(error.retry_after or 1.0)
                return False
        else:
            state.journal.wake_ups += 1
        return True
