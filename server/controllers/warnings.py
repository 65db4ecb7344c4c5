"""Tells the owner of a QuotaGroup or an ElasticQuota, once, each thing that is wrong with it."""

from __future__ import annotations

import logging
import math

from server.controllers.events import Events
from server.service.slices import sliced
from server.service.state import State

log = logging.getLogger(__name__)


class SpecWarnings:
    def __init__(self, state: State, events: Events) -> None:
        self._objects, self._events = state.engine.quota_objects, events
        self._version = -1
        self._told: dict[str, set[str]] = {}

    async def round(self) -> float:
        if self._version == self._objects.reviewed:
            return math.inf
        self._version, told = self._objects.reviewed, {}
        async for uid, entry in sliced([each for each in self._objects.entries.items() if each[1].problems]):
            metadata, messages = entry.latest.object.metadata, entry.problems
            for message in messages:
                if message not in self._told.get(uid, ()):
                    log.warning(
                        "invalid quota", extra={"fields": {"object": metadata.key, "detail": message}}
                    )
                    self._events.record(
                        entry.kind,
                        metadata.namespace,
                        metadata.name,
                        uid,
                        type_="Warning",
                        reason="InvalidQuota",
                        message=message,
                    )
            told[uid] = set(messages)
        self._told = told
        return math.inf
