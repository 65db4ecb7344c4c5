"""Flavors, from the cache into the engine."""

from __future__ import annotations

from quota.objects import Object
from quota.objects.flavor import FlavorObject
from quota.objects.kinds import FLAVORS
from server.cluster.cache import ClusterCache
from server.files.errors import one_line
from server.service.state import State


class FlavorFeed:
    def __init__(self, state: State, cache: ClusterCache) -> None:
        self._objects, self._changed = state.engine.quota_objects, state.changed
        self._in_store: set[str] = set()
        """The UIDs of the objects of which some version could be read."""
        cache.subscribe(FLAVORS, self._on_change)
        cache.subscribe_unreadable(FLAVORS, self._on_unreadable)

    def _on_change(self, old: FlavorObject | None, new: FlavorObject | None) -> None:
        if new:
            self._in_store.add(new.metadata.uid)
            self._objects.put_flavor(new)
        elif old:
            self._in_store.discard(old.metadata.uid)
            self._objects.drop_flavor(old.metadata.name)
        self._changed.set()

    def _on_unreadable(self, head: Object, error: str | None) -> None:
        if error is not None:
            self._objects.put_flavor(FlavorObject(metadata=head.metadata), one_line(error))
        elif head.metadata.uid not in self._in_store:  # Otherwise `_on_change` tells if it is mended or gone.
            self._objects.drop_flavor(head.metadata.name)
        self._changed.set()
