"""ElasticQuota objects, from the cache into the engine."""

from __future__ import annotations

import asyncio
import time
from functools import partial

from quota.objects import ElasticQuota, Object
from quota.objects.kinds import ELASTIC_QUOTAS, PLUGIN_ELASTIC_QUOTAS, Kind
from server.cluster.cache import ClusterCache
from server.controllers.loop import REST_FACTOR
from server.files.errors import one_line
from server.service.slices import run_sliced
from server.service.state import State

QUOTA_KINDS = (ELASTIC_QUOTAS, PLUGIN_ELASTIC_QUOTAS)
_TICK, _LONGEST_REST = 0.05, 1.0


class QuotaFeed:
    def __init__(self, state: State, cache: ClusterCache) -> None:
        self._state, self._objects, self._changed = state, state.engine.quota_objects, state.changed
        self._cache = cache
        self._in_store: set[str] = set()
        """The UIDs of the objects of which some version could be read."""
        for kind in QUOTA_KINDS:
            cache.subscribe(kind, partial(self._on_change, kind))
            cache.subscribe_unreadable(kind, partial(self._on_unreadable, kind))

    async def run(self) -> None:
        """On a standby too, so that it has the same specs in force when it takes over."""
        state, objects = self._state, self._objects
        # Only a review of all the objects shows whether the version in an object's note is still the one in force.
        state.loading = "the ElasticQuotas have not been reviewed yet"
        await self._cache.wait_synced()
        await run_sliced(objects.review())
        state.loading = None
        while True:
            start = time.thread_time()
            if not state.unready():
                version = state.engine.view.version
                objects.orphans.expire()
                await run_sliced(objects.review())
                if version != state.engine.view.version:
                    self._changed.set()
            await asyncio.sleep(min(_LONGEST_REST, max(_TICK, REST_FACTOR * (time.thread_time() - start))))

    def _on_change(
        self, kind: Kind[ElasticQuota], old: ElasticQuota | None, new: ElasticQuota | None
    ) -> None:
        if new:
            self._in_store.add(new.metadata.uid)
            self._objects.put(kind, new)
        elif old:
            self._in_store.discard(old.metadata.uid)
            self._objects.drop(old.metadata.uid)
        self._changed.set()

    def _on_unreadable(self, kind: Kind[ElasticQuota], head: Object, error: str | None) -> None:
        if error is not None:
            self._objects.put(
                kind, ElasticQuota(api_version=kind.api_version, metadata=head.metadata), one_line(error)
            )
        elif head.metadata.uid not in self._in_store:  # Otherwise `_on_change` tells if it is mended or gone.
            self._objects.drop(head.metadata.uid)
