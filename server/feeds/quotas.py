"""ElasticQuota objects, from the cache into the engine."""

from __future__ import annotations

from functools import partial

from quota.objects import ElasticQuota, Object
from quota.objects.kinds import ELASTIC_QUOTAS, PLUGIN_ELASTIC_QUOTAS, Kind
from server.cluster.cache import ClusterCache
from server.files.errors import one_line
from server.service.state import State

QUOTA_KINDS = (ELASTIC_QUOTAS, PLUGIN_ELASTIC_QUOTAS)


class QuotaFeed:
    def __init__(self, state: State, cache: ClusterCache) -> None:
        self._objects, self._changed = state.engine.quota_objects, state.changed
        for kind in QUOTA_KINDS:
            cache.subscribe(kind, partial(self._on_change, kind))
            cache.subscribe_unreadable(kind, partial(self._on_unreadable, kind))

    def _on_change(
        self, kind: Kind[ElasticQuota], old: ElasticQuota | None, new: ElasticQuota | None
    ) -> None:
        if new:
            self._objects.put(kind, new)
        elif old:
            self._objects.drop(old.metadata.uid)
        self._changed.set()

    def _on_unreadable(self, kind: Kind[ElasticQuota], head: Object, error: str | None) -> None:
        if error is None:
            self._objects.drop(head.metadata.uid)
        else:
            self._objects.put(
                kind, ElasticQuota(api_version=kind.api_version, metadata=head.metadata), one_line(error)
            )
