"""Runs the queue, and wakes the pods whose turn has come. kube-scheduler would not try them again by itself."""

from __future__ import annotations

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import suppress

from quota.elastic import QuotaPod
from quota.objects.kinds import PODS
from server.cluster.client import MERGE_PATCH, ApiError, path_of
from server.controllers.events import Events
from server.controllers.loop import REST_FACTOR
from server.service import clock
from server.service.slices import run_sliced
from server.service.state import State

log = logging.getLogger(__name__)

WAKE_ANNOTATION = "fairweir.io/wake"

_TICK = 0.05
_SHORTEST_REST, _LONGEST_REST = 0.02, 0.5
_RETRY_AFTER = 1.0
_IN_A_ROUND = 64
_AT_ONCE = 8


class Waker:
    """A standalone server has no `events`, and nobody to wake: its callers ask again. Nor has gate mode."""

    def __init__(
        self, state: State, events: Events | None, after_round: Callable[[], None] = lambda: None
    ) -> None:
        self._state, self._engine, self._events = state, state.engine, events
        self._after_round = after_round
        self._unsettled = 0

    async def run(self) -> None:
        state, was_active = self._state, False
        while True:
            is_busy = state.changed.is_set()
            state.changed.clear()
            start, has_woken = time.thread_time(), False
            if state.inactive():
                was_active = False
                if not state.unready():
                    await run_sliced(self._engine.review_gangs())
            else:
                try:
                    if not was_active:
                        self._engine.restart_turns()
                    was_active = True
                    has_woken = await self._round()
                except Exception:
                    log.exception("the queue failed; it will start afresh")
                    was_active = False
                    await asyncio.sleep(_RETRY_AFTER)
            # While pods only come and bind, a round for each would cost more than the calls do.
            rest = max(
                REST_FACTOR * (time.thread_time() - start), 0 if has_woken or not is_busy else _SHORTEST_REST
            )
            await asyncio.sleep(min(_LONGEST_REST, rest))
            with suppress(TimeoutError):
                async with asyncio.timeout(_TICK):
                    await state.changed.wait()

    async def _round(self) -> bool:
        """Returns whether any pod was woken."""
        state, engine = self._state, self._engine
        elapsed = await run_sliced(engine.advance(clock.now(), counts_usage=engine.goes_by_usage))
        await run_sliced(engine.run_queue())
        for pod in elapsed.missed_turns:
            state.journal.turn_missed(pod)
            self._warn(
                pod,
                "TurnMissed",
                "was not scheduled although a node had room, and leaves the queue for a while",
            )
        for pod in elapsed.expired_nominees:
            state.journal.nomination_expired(pod)
            self._warn(pod, "ReclaimBackoff", "did not bind in the room freed for it; reclaim backs off")
        if self._unsettled != engine.unsettled_passes:
            self._unsettled = engine.unsettled_passes
            log.warning("the queue did not settle, and keeps the turns that it has")
        self._after_round()
        woken = 0
        while woken < _IN_A_ROUND and (some := engine.take_wake_ups(_AT_ONCE)):
            woken += len(some)
            if not state.settings.shadow:
                await asyncio.gather(*map(self._wake, some))
            engine.set_time(clock.now())
        if woken or not engine.is_queue_settled:
            state.changed.set()
        return bool(woken)

    async def _wake(self, pod: QuotaPod) -> None:
        state = self._state
        if state.cluster is None or state.inactive():
            self._engine.wake_up_failed(pod.uid, _RETRY_AFTER)
            return
        # Only a new value wakes the pod.
        patch: dict[str, object] = {
            "metadata": {"uid": pod.uid, "annotations": {WAKE_ANNOTATION: str(time.time_ns())}}
        }
        client, path = state.cluster.client, path_of(PODS, pod.namespace, pod.name)
        if pod.gang and (node := self._engine.node_to_nominate(pod.uid)) is not None:
            try:
                status = {"metadata": {"uid": pod.uid}, "status": {"nominatedNodeName": node or None}}
                await client.request("PATCH", f"{path}/status", status, content_type=MERGE_PATCH)
            except ApiError as error:
                state.journal.write_failed("wake", pod.key, error)
        try:
            await client.request("PATCH", path, patch, content_type=MERGE_PATCH)
        except ApiError as error:
            if not error.object_is_gone:
                self._engine.wake_up_failed(
                    pod.uid, error.retry_after or (None if error.is_refusal else _RETRY_AFTER)
                )
                state.journal.write_failed("wake", pod.key, error)
        else:
            state.journal.wake_ups += 1

    def _warn(self, pod: QuotaPod, reason: str, message: str) -> None:
        if self._events and not self._state.settings.shadow:
            self._events.record(
                PODS, pod.namespace, pod.name, pod.uid, type_="Warning", reason=reason, message=message
            )
