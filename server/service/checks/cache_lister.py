"""The cluster cache as a `Lister`, which has it watch whatever the ResourceQuotas count."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from quota.objects import Object, ResourceQuota
from quota.objects.definitions import CustomResourceDefinition, DefinitionNames, DefinitionSpec
from quota.objects.kinds import CLAIM_TEMPLATES, DEFINITIONS, KINDS, RESOURCE_CLAIMS, RESOURCE_QUOTAS, Kind
from quota.objects.meta import ObjectMeta
from quota.resourcequota import Configuration, NotSyncedError
from quota.resourcequota.usage import counted_resources
from server.cluster.client import ApiError
from server.cluster.discovery import Discovered, discover
from server.service.slices import sliced
from server.service.state import Cluster

log = logging.getLogger(__name__)

_REDISCOVER = 30.0
"""Seconds between looks for a kind that came or went: as often as Kubernetes' quota controller looks."""
_RETRY = 3.0
_REST = 0.1
_IN_ANY_VERSION = frozenset({RESOURCE_CLAIMS.resource, CLAIM_TEMPLATES.resource})
"""Before Kubernetes 1.34 these have only earlier versions, which their records can read too."""


class CacheLister:
    """Make it before the cache starts.

    The kinds in `from_start` are watched whatever the quotas say. `never_watched` gives the reason for each resource
    that must not be.
    """

    def __init__(
        self,
        cluster: Cluster,
        from_start: Iterable[Kind[Any]],
        never_watched: dict[str, str],
        stale_after: float,
    ) -> None:
        self._client, self._cache = cluster.client, cluster.cache
        self._never_watched, self._stale_after = never_watched, stale_after
        self._fixed = {kind.resource: kind for kind in (*KINDS, *from_start) if self._cache.watches(kind)}
        self._discovered: Discovered = {}
        self._changed = asyncio.Event()
        self._wanted: set[str] | None = set()
        """The resources to watch on demand; None while the quotas are being read."""
        self._unreadable: dict[tuple[str, str], set[str]] = {}
        """By resource and namespace: the names of the objects that the cache could not decode."""
        self._cache.subscribe(RESOURCE_QUOTAS, self._on_quota)
        for kind in self._fixed.values():
            self._cache.subscribe_unreadable(kind, partial(self._on_unreadable, kind.resource))

    def serves(self, resource: str) -> bool:
        """True where that is not known, so that the count is unknown rather than left out."""
        if resource not in _IN_ANY_VERSION and (kind := self._fixed.get(resource)):
            return kind.namespaced
        return self._kind(resource) is not None

    def objects(self, resource: str, namespace: str) -> Sequence[Object] | None:
        if resource == DEFINITIONS.resource:
            return [_definition(kind) for kind in self._on_demand()]
        if self.why_unknown(resource, namespace):
            return None
        kind = self._kind(resource)
        return self._cache.store(kind).in_namespace(namespace) if isinstance(kind, Kind) else ()

    def why_unknown(self, resource: str, namespace: str) -> str | None:
        kind = self._kind(resource)
        if not isinstance(kind, Kind):
            return kind
        if refusal := self._cache.why_withheld(kind, detail=False):
            return refusal
        if self._cache.age(kind) > self._stale_after:
            raise NotSyncedError(resource)
        if names := self._unreadable.get((resource, namespace)):
            return f"{kind.name} {min(names)} cannot be read"
        return None

    def quotas(self) -> Iterable[ResourceQuota]:
        return self._cache.store(RESOURCE_QUOTAS) if self._cache.served(RESOURCE_QUOTAS) else ()

    async def follow(self) -> None:
        """Runs for ever."""
        while True:
            # Subscribers hear of a list's quotas before the store may be read.
            if self._cache.served(RESOURCE_QUOTAS):
                await self._refresh()
            failed = any(isinstance(found, ApiError) for found in self._discovered.values())
            await asyncio.sleep(_REST)
            with suppress(TimeoutError):
                await asyncio.wait_for(self._changed.wait(), _RETRY if failed else _REDISCOVER)

    async def _refresh(self) -> None:
        self._changed.clear()
        self._wanted = None
        configuration, wanted = Configuration(), set[str]()
        async for quota in sliced(self.quotas()):
            wanted |= counted_resources(quota.spec.hard, configuration)
        self._wanted = wanted - (self._fixed.keys() - _IN_ANY_VERSION) - self._never_watched.keys()
        self._adopt(await discover(self._client, self._wanted))

    def _adopt(self, found: Discovered) -> None:
        before, newly_failed = self._on_demand(), {}
        for resource, answer in found.items():
            earlier = self._discovered.get(resource)
            if isinstance(answer, ApiError) and isinstance(earlier, Kind):
                found[resource] = earlier
            elif isinstance(answer, ApiError) and not isinstance(earlier, ApiError):
                newly_failed[resource] = answer
        if newly_failed:
            log.warning("cannot discover %r: %r", min(newly_failed), str(newly_failed[min(newly_failed)]))
        self._discovered = found
        for kind in before - self._on_demand():
            self._cache.unwatch(kind)
        for kind in self._on_demand():
            self._cache.watch(kind)
        for resource in self._fixed.keys() & found.keys():
            if isinstance(served := found[resource], Kind):
                self._use_version(self._fixed[resource], served.api_version)

    def _use_version(self, old: Kind[Any], api_version: str) -> None:
        if old.api_version == api_version:
            return
        if old not in KINDS:
            self._cache.unwatch(old)
        new = self._fixed[old.resource] = replace(old, api_version=api_version)
        self._cache.subscribe_unreadable(new, partial(self._on_unreadable, new.resource))
        self._cache.watch(new)

    def _on_demand(self) -> set[Kind[Object]]:
        found = (kind for resource, kind in self._discovered.items() if resource not in self._fixed)
        return {kind for kind in found if isinstance(kind, Kind)}

    def _kind(self, resource: str) -> Kind[Any] | str | None:
        """The kind that is watched for the resource, or why none is. None if there is no such resource."""
        if resource in self._discovered and self._discovered[resource] is None:
            return None
        if known := self._fixed.get(resource) or self._never_watched.get(resource):
            return known
        if resource in self._discovered:
            found = self._discovered[resource]
            return f"{resource} cannot be discovered ({found})" if isinstance(found, ApiError) else found
        if self._changed.is_set() or self._wanted is None or resource in self._wanted:
            raise NotSyncedError(resource)
        return f"{resource} are not watched"

    def _on_quota(self, old: ResourceQuota | None, new: ResourceQuota | None) -> None:
        if old is None or new is None or old.spec.hard.keys() != new.spec.hard.keys():
            self._changed.set()

    def _on_unreadable(self, resource: str, head: Object, message: str | None) -> None:
        key = resource, head.metadata.namespace
        names = self._unreadable.setdefault(key, set())
        (names.add if message else names.discard)(head.metadata.name)
        if not names:
            del self._unreadable[key]


def _definition(kind: Kind[Object]) -> CustomResourceDefinition:
    """All that a definition is read for, the plural, is known from discovery."""
    spec = DefinitionSpec(group=kind.group, names=DefinitionNames(kind=kind.name, plural=kind.plural))
    return CustomResourceDefinition(metadata=ObjectMeta(name=kind.resource), spec=spec)
