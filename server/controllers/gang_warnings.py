"""Says on a gang's pods why it waits.

In a full cluster the scheduler never asks, so no refusal would. And the first pods of every gang are refused because
the others do not exist yet, which would stay in their condition long after it has ceased to be the cause.
"""

from __future__ import annotations

import logging
import math
from itertools import islice

from quota.elastic.engine import GangView
from server.controllers.events import Events
from server.service import clock
from server.service.slices import sliced
from server.service.state import State

log = logging.getLogger(__name__)

_PATIENCE = 5.0
"""Seconds for which the cause must stay the same."""
_PODS_TOLD = 16


class GangWarnings:
    def __init__(self, state: State, events: Events) -> None:
        self._engine, self._events = state.engine, events
        self._due: dict[tuple[str, str], float] = {}
        """By gang and the cause that keeps it out of the queue, if any: when to tell. Infinite once that is done."""

    async def round(self) -> float:
        now, due = clock.now(), {}
        async for gang in sliced(list(self._engine.view.gangs.values())):
            if gang.waiting:
                key = gang.key, gang.refusal.message if gang.refusal else ""
                due[key] = self._due.get(key, now + _PATIENCE)
                if due[key] <= now:
                    due[key] = math.inf
                    self._tell(gang, key[1])
        self._due = due
        return min(due.values(), default=math.inf) - now

    def _tell(self, gang: GangView, cause: str) -> None:
        if cause:
            log.warning("gang waits", extra={"fields": {"gang": gang.key, "detail": cause}})
        for pod in (each.pod for each in islice(gang.waiting.values(), _PODS_TOLD)):
            self._engine.ask_again(pod.uid)
            if cause:
                self._events.on_pod(pod, "GangWaits", cause)
