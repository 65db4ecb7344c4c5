"""Waits until the cache shows every quota object and Flavor that was written before now.

`ClusterCache.catch_up` would also list the pods of a quiet cluster, which a refused edit must not be able to cause.
"""

from __future__ import annotations

import asyncio
import math
import time
from typing import Any

import msgspec

from quota.objects.decode import decode
from quota.objects.kinds import FLAVORS, GROUP_KINDS, Kind
from quota.objects.meta import Record
from server.cluster.client import METADATA_ONLY_LIST, path_of
from server.service.state import Cluster

_POLL = 0.01


class _Metadata(Record):
    namespace: str = ""
    name: str = ""
    resource_version: str = ""


class _Item(Record):
    metadata: _Metadata


class _List(msgspec.Struct):
    metadata: _Metadata
    items: list[_Item] | None = None


class Freshness:
    def __init__(self, cluster: Cluster) -> None:
        self._client, self._cache = cluster.client, cluster.cache
        self._turn = asyncio.Lock()
        self._current_at = -math.inf

    async def wait(self) -> None:
        """It has no time limit. Callers that come during one round of lists share the next."""
        called = time.monotonic()
        async with self._turn:
            if self._current_at < called:
                began = time.monotonic()
                for kind in filter(self._cache.served, (*GROUP_KINDS, FLAVORS)):
                    listed = decode(
                        await self._client.request("GET", path_of(kind), accept=METADATA_ONLY_LIST), _List
                    )
                    while not self._shows(kind, listed):  # noqa: ASYNC110
                        await asyncio.sleep(_POLL)
                self._current_at = began

    def _shows(self, kind: Kind[Any], listed: _List) -> bool:
        held = {(it.metadata.namespace, it.metadata.name): it.metadata for it in self._cache.store(kind)}
        for item in listed.items or ():
            key = item.metadata.namespace, item.metadata.name
            own = held.pop(key, None)
            is_behind = own is None or _is_older(own.resource_version, item.metadata.resource_version)
            if is_behind and not self._cache.why_unreadable(kind, *key):
                return False
        # What the list lacks has been deleted, unless it was created after the list.
        return all(_is_older(listed.metadata.resource_version, it.resource_version) for it in held.values())


def _is_older(version: str, other: str) -> bool:
    """Versions are etcd's revisions, in decimal."""
    return (len(version), version) < (len(other), other)
