"""Which gang each pod is in, as the objects that the gangs rest on come, change and go."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from msgspec.structs import replace

from quota.elastic import Gang
from quota.elastic.engine import Declaration, GangReader, UnknownGangError
from quota.objects import Object, Pod
from quota.objects.kinds import Kind
from server.cluster.cache import ClusterCache
from server.controllers.loop import wait_at_most
from server.feeds.served import why_unlisted
from server.service.slices import sliced

_TICK = 0.1

_Key = tuple[str, str]
"""Namespace and name."""


@dataclass(eq=False, slots=True)
class _Replicas:
    """The pods that declare the same."""

    declaration: Declaration
    gang: Gang | None = None
    pods: dict[str, Pod] = field(default_factory=dict)
    read: list[tuple[_Watched, _Key]] = field(default_factory=list)


@dataclass(eq=False)
class _Watched:
    obstacle: str
    """Why the kind cannot be read, as the gangs were last told."""
    readers: dict[_Key, set[_Replicas]] = field(default_factory=dict)
    unreadable: set[_Key] = field(default_factory=set)


class GangFeed:
    """A kind is watched from when a pod first refers to it."""

    def __init__(self, cache: ClusterCache, reader: GangReader, feed_again: Callable[[Pod], None]) -> None:
        self._cache, self._reader, self._feed_again = cache, reader, feed_again
        self._replicas: dict[Declaration, _Replicas] = {}
        self._watched: dict[Kind[Any], _Watched] = {}
        self._stale: dict[_Replicas, None] = {}
        self._has_stale = asyncio.Event()

    def follow(self, old: Pod | None, new: Pod | None) -> Gang | None:
        """Note that a pod has come, changed or gone, and return its gang."""
        now = self._reader.declaration_of(new) if new else None
        before = self._reader.declaration_of(old) if old and self._replicas and old is not new else None
        if old and before and before != now and (left := self._replicas.get(before)):
            left.pods.pop(old.metadata.uid, None)
            if not left.pods:
                del self._replicas[before]
                self._stale.pop(left, None)
                self._forget_reads(left)
        if new is None or now is None:
            return None
        if (replicas := self._replicas.get(now)) is None:
            replicas = self._replicas[now] = _Replicas(now)
            self._resolve(replicas)
        replicas.pods[new.metadata.uid] = new
        return replicas.gang

    async def run(self) -> None:
        while True:
            await wait_at_most(self._has_stale, _TICK)
            self._has_stale.clear()
            for kind, watched in list(self._watched.items()):
                if (obstacle := why_unlisted(self._cache, kind)) != watched.obstacle:
                    watched.obstacle = obstacle
                    async for key in sliced(list(watched.readers)):
                        self._mark(watched, key)
            async for pods in sliced(map(self._refresh, list(self._stale))):
                async for uid in sliced(list(pods)):
                    if pod := pods.get(uid):
                        self._feed_again(pod)

    def _refresh(self, replicas: _Replicas) -> dict[str, Pod]:
        """Returns the pods whose gang has changed."""
        before = replicas.gang
        if replicas in self._stale:
            del self._stale[replicas]
            self._resolve(replicas)
        return {} if replicas.gang is before else replicas.pods

    def _resolve(self, replicas: _Replicas) -> None:
        self._forget_reads(replicas)
        gang = self._reader.resolve(replicas.declaration, partial(self._find, replicas))
        if gang != replicas.gang:
            replicas.gang = gang

    def _find(self, replicas: _Replicas, kind: Kind[Any], namespace: str, name: str) -> Object | None:
        watched, key = self._watched.get(kind) or self._watch(kind), (namespace, name)
        watched.readers.setdefault(key, set()).add(replicas)
        replicas.read.append((watched, key))
        if obstacle := why_unlisted(self._cache, kind):
            # If it clears before the next tick, this gang must still be told.
            watched.obstacle = watched.obstacle or obstacle
            raise UnknownGangError(obstacle)
        found: Object | None = self._cache.store(kind).get(namespace, name)
        if found is None and key in watched.unreadable:
            raise UnknownGangError(f"its {kind.name} {name} cannot be read: see fairweir's log")
        return found

    def _watch(self, kind: Kind[Any]) -> _Watched:
        self._cache.watch(kind)
        watched = self._watched[kind] = _Watched(why_unlisted(self._cache, kind))
        self._cache.subscribe(kind, partial(self._on_change, watched))
        self._cache.subscribe_unreadable(kind, partial(self._on_unreadable, watched))
        return watched

    def _forget_reads(self, replicas: _Replicas) -> None:
        for watched, key in set(replicas.read):
            watched.readers[key].remove(replicas)
            if not watched.readers[key]:
                del watched.readers[key]
        replicas.read.clear()

    def _on_change(self, watched: _Watched, old: Object | None, new: Object | None) -> None:
        if (item := new or old) and (key := (item.metadata.namespace, item.metadata.name)) in watched.readers:
            version = item.metadata.resource_version
            if old is None or replace(old, metadata=replace(old.metadata, resource_version=version)) != new:
                self._mark(watched, key)

    def _on_unreadable(self, watched: _Watched, head: Object, error: str | None) -> None:
        key = head.metadata.namespace, head.metadata.name
        if error:
            watched.unreadable.add(key)
        else:
            watched.unreadable.discard(key)
        self._mark(watched, key)

    def _mark(self, watched: _Watched, key: _Key) -> None:
        self._stale.update(dict.fromkeys(watched.readers.get(key, ())))
        self._has_stale.set()
