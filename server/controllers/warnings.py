"""Tells the owner of a QuotaGroup, an ElasticQuota or a Flavor, once, each thing that is wrong with it."""

from __future__ import annotations

import logging
import math

from quota.objects.kinds import FLAVORS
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
        objects = self._objects
        faulty = [
            (entry.kind, entry.latest.object.metadata, entry.problems)
            for entry in objects.entries.values()
            if entry.problems
        ]
        faulty += [(FLAVORS, metadata, [problem]) for metadata, problem in objects.flavors.problems()]
        self._version, told = objects.reviewed, {}
        async for kind, metadata, messages in sliced(faulty):
            for message in messages:
                if message not in self._told.get(metadata.uid, ()):
                    log.warning(
                        "invalid quota", extra={"fields": {"object": metadata.key, "detail": message}}
                    )
                    self._events.record(
                        kind,
                        metadata.namespace,
                        metadata.name,
                        metadata.uid,
                        type_="Warning",
                        reason="InvalidQuota",
                        message=message,
                    )
            told[metadata.uid] = set(messages)
        self._told = told
        return math.inf
