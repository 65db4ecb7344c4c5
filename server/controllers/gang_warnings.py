"""Says on a gang's pods why it cannot even queue. In a full cluster the scheduler never asks, so no refusal would."""

from __future__ import annotations

import logging
import math

from quota.objects.kinds import PODS
from server.controllers.events import Events
from server.service import clock
from server.service.slices import sliced
from server.service.state import State

log = logging.getLogger(__name__)

PATIENCE = 5.0
"""Seconds for which the cause must stay the same. Every gang is incomplete while its controller creates the pods."""
_PODS_TOLD = 16


class GangWarnings:
    def __init__(self, state: State, events: Events) -> None:
        self._view, self._events = state.engine.view, events
        self._due: dict[tuple[str, str], float] = {}
        """By gang and message: when it is to be told, and infinite once it has been."""

    async def round(self) -> float:
        now, due = clock.now(), {}
        async for gang in sliced([each for each in self._view.gangs.values() if each.refusal]):
            if not (gang.refusal and gang.waiting):
                continue
            key = gang.key, (message := gang.refusal.message)
            due[key] = self._due.get(key, now + PATIENCE)
            if due[key] <= now:
                due[key] = math.inf
                log.warning("gang waits", extra={"fields": {"gang": gang.key, "detail": message}})
                for _, member in zip(range(_PODS_TOLD), gang.waiting.values(), strict=False):
                    pod = member.pod
                    self._events.record(
                        PODS,
                        pod.namespace,
                        pod.name,
                        pod.uid,
                        type_="Warning",
                        reason="GangWaits",
                        message=message,
                    )
        self._due = due
        return min(due.values(), default=math.inf) - now
