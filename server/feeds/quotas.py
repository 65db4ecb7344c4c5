"""QuotaGroups, ElasticQuotas and the namespaces' labels, from the cache into the engine."""

from __future__ import annotations

import asyncio
import time
from functools import partial
from typing import Any

from msgspec.structs import asdict

from quota.objects import ElasticQuota, Object, QuotaGroup
from quota.objects.kinds import FLAVORS, GROUP_KINDS, NAMESPACES, QUOTA_GROUPS, Kind
from quota.objects.quota_group import QuotaGroupMeta
from quota.objects.quotas import GroupObject
from server.cluster.cache import ClusterCache
from server.controllers.loop import rest_since
from server.feeds.flavors import FlavorFeed
from server.files.errors import one_line
from server.service.slices import run_sliced
from server.service.state import State

_TICK = 0.05


class QuotaFeed:
    def __init__(self, state: State, cache: ClusterCache) -> None:
        self._state, self._objects, self._changed = state, state.engine.quota_objects, state.changed
        self._cache = cache
        self._in_store: set[str] = set()
        """The UIDs of the objects of which some version could be read."""
        self._flavors = FlavorFeed(state, cache)
        cache.subscribe(NAMESPACES, self._on_namespace)
        for kind in GROUP_KINDS:
            cache.subscribe(kind, partial(self._on_change, kind))
            cache.subscribe_unreadable(kind, partial(self._on_unreadable, kind))

    async def run(self) -> None:
        """On a standby too, so that it has the same specs in force when it takes over."""
        state, objects = self._state, self._objects
        # Only a review of all the objects shows whether the version in an object's note is still the one in force.
        state.loading = "the quota objects have not been reviewed yet"
        await self._cache.wait_synced()
        if state.engine.view.selects_namespaces:
            state.loading = "namespaces have not been listed yet, and a group selects them"
            await self._cache.wait_listed(NAMESPACES)
        self._check_kinds()
        await run_sliced(objects.review())
        state.loading = None
        while True:
            start = time.thread_time()
            if not state.unready():
                version = state.engine.view.version
                objects.orphans.expire()
                self._check_kinds()
                await run_sliced(objects.review())
                if version != state.engine.view.version:
                    self._changed.set()
            await asyncio.sleep(max(_TICK, rest_since(start)))

    def _check_kinds(self) -> None:
        self._objects.note_namespaces(self._cache.why_withheld(NAMESPACES, detail=False) or "")
        if self._cache.is_forbidden(FLAVORS):
            self._objects.note_flavors(f"fairweir may not list and watch {FLAVORS.resource}")
        else:
            self._objects.note_flavors(
                "" if self._cache.served(FLAVORS) else "the Flavor CRD is not installed"
            )

    def _on_namespace(self, old: Object | None, new: Object | None) -> None:
        if (either := new or old) and not (old and new and old.metadata.labels == new.metadata.labels):
            self._objects.put_namespace(either.metadata.name, new.metadata.labels if new else None)
            self._changed.set()

    def _on_change(self, kind: Kind[Any], old: GroupObject | None, new: GroupObject | None) -> None:
        if new:
            self._in_store.add(new.metadata.uid)
            self._objects.put(kind, new)
        elif old:
            self._in_store.discard(old.metadata.uid)
            self._objects.drop(old.metadata.uid)
        self._changed.set()

    def _on_unreadable(self, kind: Kind[Any], head: Object, error: str | None) -> None:
        if error is not None:
            self._objects.put(kind, _with_no_spec(kind, head), one_line(error))
        elif head.metadata.uid not in self._in_store:  # Otherwise `_on_change` tells if it is mended or gone.
            self._objects.drop(head.metadata.uid)


def _with_no_spec(kind: Kind[Any], head: Object) -> GroupObject:
    if kind is QUOTA_GROUPS:
        return QuotaGroup(api_version=kind.api_version, metadata=QuotaGroupMeta(**asdict(head.metadata)))
    return ElasticQuota(api_version=kind.api_version, metadata=head.metadata)
