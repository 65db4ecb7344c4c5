"""Tells the owner of an ElasticQuota object, once, each thing that is wrong with it."""

from __future__ import annotations

import logging

from server.controllers.events import Events
from server.service.slices import run_sliced, sliced
from server.service.state import State

log = logging.getLogger(__name__)

_RECHECK = 1.0
"""Seconds. An annotation that cannot be read changes no spec, so the engine's version does not tell of it."""


class SpecWarnings:
    def __init__(self, state: State, events: Events) -> None:
        self._objects, self._events = state.engine.quota_objects, events
        self._version = -1
        self._told: dict[str, set[str]] = {}

    async def round(self) -> float:
        if self._version == self._objects.version:
            return _RECHECK
        self._version, told = self._objects.version, {}
        async for uid, messages in sliced((await run_sliced(self._objects.warnings())).items()):
            if (entry := self._objects.entries.get(uid)) is None:
                continue
            metadata = entry.object.metadata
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
        return _RECHECK
