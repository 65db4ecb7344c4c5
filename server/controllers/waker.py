"""Wakes the waiting pods that now fit. kube-scheduler knows nothing of quota, and would not try them again."""

from __future__ import annotations

import asyncio
import time

from quota.elastic import QuotaPod
from quota.elastic.admission.backfill import plan_backfill
from quota.elastic.model.pod import PodInfo, PodState, most_important_first
from quota.elastic.nodes.room import NodeRoom
from quota.elastic.sharing.usage_delta import UsageDelta
from quota.objects.kinds import PODS
from quota.steps import Steps, in_slices
from server.cluster.client import MERGE_PATCH, ApiClient, ApiError, path_of
from server.service.slices import run_sliced
from server.service.state import State

WAKE_ANNOTATION = "fairweir.io/wake"

_TIME_TO_COME = 10.0
"""Seconds for which a woken pod's quota is left for it: kube-scheduler's longest backoff."""
_TIME_TO_APPEAR = 60.0
"""Seconds for which a refused pod that the watch has not shown is remembered."""
_RECHECK = 1.0
_AT_ONCE = 8


class Waker:
    def __init__(self, state: State, client: ApiClient) -> None:
        self._state, self._books, self._client = state, state.books, client
        self._woken: dict[str, tuple[PodInfo, float]] = {}
        """The pods that are on their way back to the filter, and until when they are expected."""
        self._retry_at: dict[str, float] = {}
        """The pods that could not be patched. They hold up no other meanwhile."""
        if state.settings.options.backfill:
            state.books.backfill_plan = frozenset()

    async def round(self) -> float:
        state, books = self._state, self._books
        if books.options.backfill:
            books.backfill_plan = await run_sliced(plan_backfill(books))
        chosen = await run_sliced(self._choose()) if state.parked else []
        for some in in_slices(chosen, _AT_ONCE):
            if not state.inactive():
                await asyncio.gather(*map(self._wake, some))
        return _RECHECK if state.parked and (self._woken or self._retry_at) else _TIME_TO_APPEAR

    def _choose(self) -> Steps[list[QuotaPod]]:
        """The most important parked pods that fit together, and beside those already woken."""
        books, parked, now = self._books, self._state.parked, time.monotonic()
        self._retry_at = {uid: at for uid, at in self._retry_at.items() if now < at}
        self._woken = {
            uid: (info, until)
            for uid, (info, until) in self._woken.items()
            if now < until and uid not in parked and books.is_waiting(info)
        }
        promised, room = UsageDelta(), NodeRoom(books)
        yield from room.add_nominees()
        for info, _ in list(self._woken.values()):
            yield
            if books.is_waiting(info):
                promised.add(books.groups[info.group], info.pod)
        chosen, refused = [], set()
        for info in (yield from most_important_first((yield from self._parked(now)))):
            yield
            pod = info.pod
            shape = (info.group, info.membership_refusal, pod.requests, pod.non_preemptible)
            backfills = pod.uid in (books.backfill_plan or ())
            special = backfills or pod.uid in books.nominations.by_uid
            if books.pods.pending.get(pod.uid) is not info or (shape in refused and not special):
                continue
            if not backfills and not books.decide(info, promised).fits:
                refused.add(shape)
            elif (yield from self._may_find_a_node(pod, room)) and books.pods.pending.get(pod.uid) is info:
                chosen.append(pod)
                promised.add(books.groups[info.group], pod)
                self._woken[pod.uid] = info, now + _TIME_TO_COME
        return chosen

    def _may_find_a_node(self, pod: QuotaPod, room: NodeRoom) -> Steps[bool]:
        """A pod with no node would not come back, and must not hold up those behind it."""
        books = self._books
        if (nomination := books.nominations.by_uid.get(pod.uid)) and nomination.node:
            return nomination.node not in books.nominations.nodes_kept_from(pod)
        if (yield from room.take(pod)):
            return True
        kept = books.nominations.nodes_kept_from(pod) if books.nominations.by_uid else []
        # The scheduler may see room that fairweir cannot: on other nodes, or for a resource that it ignores.
        unseen = self._state.settings.node_selector or not books.nodes.any_large_enough(pod.requests)
        return bool(unseen) and not kept

    def _parked(self, now: float) -> Steps[list[PodInfo]]:
        infos, parked, found = self._books.pods.infos, self._state.parked, []
        for entries in in_slices(list(parked.items()), 1024):
            for uid, since in entries:
                info = infos.get(uid)
                if info.state is PodState.BOUND if info else now > since + _TIME_TO_APPEAR:
                    parked.pop(uid, None)
                elif info and info.pod.terminates_at is None and uid not in self._retry_at:
                    found.append(info)
            yield
        return found

    async def _wake(self, pod: QuotaPod) -> None:
        state = self._state
        if state.parked.pop(pod.uid, None) is None:
            return
        # Only a new value wakes the pod.
        patch = {"metadata": {"uid": pod.uid, "annotations": {WAKE_ANNOTATION: str(time.time_ns())}}}
        try:
            await self._client.request(
                "PATCH", path_of(PODS, pod.namespace, pod.name), patch, content_type=MERGE_PATCH
            )
        except ApiError as error:
            if not error.object_is_gone:
                now, refused = time.monotonic(), error.status in (400, 403, 422)
                state.parked.setdefault(pod.uid, now)
                self._retry_at[pod.uid] = now + (
                    error.retry_after or (_TIME_TO_COME if refused else _RECHECK)
                )
                state.journal.write_failed("wake", pod.key, error)
        else:
            state.journal.wake_ups += 1
