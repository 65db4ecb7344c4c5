"""Runs the queue's admission pass whenever something has changed."""

from __future__ import annotations

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable

from server.controllers.events import Events
from server.controllers.loop import rest_since, wait_at_most
from server.service import clock
from server.service.slices import run_sliced
from server.service.state import State

log = logging.getLogger(__name__)

_TICK = 0.05
_SHORTEST_REST, _LONGEST_REST = 0.02, 0.5
_RETRY_AFTER = 1.0
_MISSED = "was not scheduled although a node had room, and leaves the queue for a while"
_NOT_BOUND = "did not bind in the room freed for it; reclaim backs off"


class QueueRunner:
    """After each round, `use_turns` wakes or releases the pods whose turn has come. If it returns True, the next
    round follows soon. A standalone server has neither that nor `events`, since its callers ask again by themselves.
    """

    def __init__(
        self,
        state: State,
        events: Events | None = None,
        use_turns: Callable[[], Awaitable[bool]] | None = None,
    ) -> None:
        self._state, self._engine, self._events, self._use_turns = state, state.engine, events, use_turns
        self._unsettled = 0

    async def run(self) -> None:
        state, was_active = self._state, False
        while True:
            is_busy = state.changed.is_set()
            state.changed.clear()
            start, is_urgent = time.thread_time(), False
            if state.inactive():
                was_active = False
                if not state.unready():
                    await run_sliced(self._engine.review_gangs())
            else:
                try:
                    if not was_active:
                        self._engine.restart_turns()
                    was_active = True
                    is_urgent = await self._round()
                except Exception:
                    log.exception("the queue failed; it will start afresh")
                    was_active = False
                    await asyncio.sleep(_RETRY_AFTER)
            # While pods only come and bind, a round for each would cost more than the calls do.
            shortest = _SHORTEST_REST if is_busy and not is_urgent else 0
            await asyncio.sleep(max(shortest, rest_since(start, _LONGEST_REST)))
            await wait_at_most(state.changed, _TICK)

    async def _round(self) -> bool:
        state, engine = self._state, self._engine
        elapsed = await run_sliced(engine.advance(clock.now(), counts_usage=engine.goes_by_usage))
        await run_sliced(engine.run_queue())
        for pod in elapsed.missed_turns:
            state.journal.turn_missed(pod)
            if self._events:
                self._events.on_pod(pod, "TurnMissed", _MISSED)
        for pod in elapsed.expired_nominees:
            state.journal.nomination_expired(pod)
            if self._events:
                self._events.on_pod(pod, "ReclaimBackoff", _NOT_BOUND)
        if self._unsettled != engine.unsettled_passes:
            self._unsettled = engine.unsettled_passes
            log.warning("the queue did not settle, and keeps the turns that it has")
        is_urgent = self._use_turns is not None and await self._use_turns()
        if is_urgent or not engine.is_queue_settled:
            state.changed.set()
        return is_urgent
