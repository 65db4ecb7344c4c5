"""Tells the owner of an ElasticQuota object, once, each thing that is wrong with it."""

from __future__ import annotations

import logging

from quota.elastic.specs.review import Validator
from server.controllers.events import Events
from server.controllers.quota_feed import QuotaFeed
from server.service.slices import sliced
from server.service.state import State

log = logging.getLogger(__name__)

_RECHECK = 1.0
"""Seconds. An annotation that cannot be read changes no spec, so the books alone do not tell of it."""


class SpecWarnings:
    def __init__(self, state: State, feed: QuotaFeed, events: Events) -> None:
        self._books, self._feed, self._events = state.books, feed, events
        self._version = -1
        self._told: dict[str, set[str]] = {}

    async def round(self) -> float:
        books = self._books
        if self._version == self._feed.version:
            return _RECHECK
        self._version = self._feed.version
        specs = [group.spec for group in books.tree if group.shares]
        broken_rules: dict[str, list[str]] = {}
        async for error in sliced(Validator(books.tree, books.membership, specs).errors_in_steps()):
            if error:
                broken_rules.setdefault(error.group, []).append(f"{error.field}: {error.problem}")
        told = {}
        async for uid, entry in sliced(list(self._feed.entries.items())):
            group, metadata = books.groups.get(entry.group), entry.object.metadata
            messages = [
                *(
                    [f"its pods wait, because {group.placement_error}"]
                    if group and group.placement_error
                    else ()
                ),
                *(f"{error.field}: {error.problem}" for error in entry.reading.errors),
                *broken_rules.get(entry.group, ()),
                *entry.reading.warnings,
            ]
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
            if messages:
                told[uid] = set(messages)
        self._told = told
        return _RECHECK
