"""The cluster cache: which kinds are watched, when they can be trusted, and how they are read."""

from __future__ import annotations

import asyncio
import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from quota.objects import Object
from quota.objects.kinds import FLAVORS, GROUP_KINDS, QUOTA_GROUPS, Kind
from quota.objects.meta import OwnerReference
from server.cluster.client import ApiClient, ApiError
from server.cluster.discovery import is_served
from server.cluster.mirror import Mirror, Subscribers
from server.cluster.reflector import FORBIDDEN, Reflector
from server.cluster.store import RecordT, Store
from server.cluster.timing import TimeSlice, Timings
from server.cluster.wire import Source

_MAY_BE_ABSENT = (*GROUP_KINDS, FLAVORS)
_LONGEST_OWNER_CHAIN = 8
"""Nothing stops owner references from forming a cycle."""


class NotSyncedError(Exception):
    """A kind cannot be read, and an empty answer would be a lie. The message says why."""


class ClusterCache:
    """The cache is available while all of `kinds` are current; `optional` ones never affect that.

    A kind of quota object that is not installed is empty. One that is forbidden is passed over, as long as none
    of its own objects is held, some other is not forbidden, and it is not installed or ElasticQuotas can be read.
    Flavors are passed over whenever they are forbidden and none is held, since a group that names one then waits.
    `stale_after` is in seconds, and at least 3 for a real API server, whose shortest watch is one second.
    With a `namespace`, it has only the objects there, but for quotas and the kinds that have no namespaces.
    """

    def __init__(
        self,
        client: ApiClient,
        kinds: Iterable[Kind[Any]],
        *,
        optional: Iterable[Kind[Any]] = (),
        field_selectors: Mapping[Kind[Any], str] | None = None,
        stale_after: float = 60.0,
        timings: Timings | None = None,
        namespace: str = "",
    ) -> None:
        timings = timings or Timings()
        # One watch may die unnoticed, and the next still ends before the kind is stale.
        third = stale_after / 3
        self._timings = replace(timings, watch=min(timings.watch, third), poll=min(timings.poll, third))
        self._client, self._namespace = client, namespace
        self._field_selectors = field_selectors or {}
        self._stale_after = stale_after
        self._time_slice = TimeSlice()
        self._progress = asyncio.Event()
        self._available_until = -math.inf
        self._running = False
        self._subscribers: defaultdict[Kind[Any], Subscribers[Any]] = defaultdict(Subscribers)
        self._required = {kind: self._reflector(kind, kind in _MAY_BE_ABSENT) for kind in kinds}
        self._reflectors = dict(self._required)
        for kind in optional:
            self.watch(kind)

    def start(self) -> None:
        if not self._running:
            self._running = True
            for reflector in self._reflectors.values():
                reflector.start()

    async def stop(self) -> None:
        """Stop watching. The client stays open."""
        self._running = False
        if tasks := [task for reflector in self._reflectors.values() if (task := reflector.cancel())]:
            await asyncio.wait(tasks)

    def watch(self, kind: Kind[Any]) -> None:
        """Add an optional kind, unless it is watched already."""
        if kind not in self._reflectors:
            self._reflectors[kind] = self._reflector(kind, may_be_absent=True)
            if self._running:
                self._reflectors[kind].start()

    def unwatch(self, kind: Kind[Any]) -> None:
        """Drop an optional kind and its records, with no word to subscribers. A required kind stays."""
        if kind in self._reflectors and kind not in self._required:
            self._reflectors.pop(kind).cancel()
            self._on_progress()

    def subscribe(
        self, kind: Kind[RecordT], handler: Callable[[RecordT | None, RecordT | None], object]
    ) -> None:
        """Call `handler(old, new)` just after each change to the store. Earlier ones are not replayed."""
        self._subscribers[kind].changed.append(handler)

    def subscribe_unreadable(self, kind: Kind[Any], handler: Callable[[Object, str | None], object]) -> None:
        """Call `handler(metadata, message)` for each version of an object that cannot be decoded.

        Its last readable version, if any, stays in the store. When the object is deleted or mended, the
        message is None; that call comes before the one to the ordinary subscribers.
        """
        self._subscribers[kind].unreadable.append(handler)

    def store(self, kind: Kind[RecordT]) -> Store[RecordT]:
        """The kind's records, or `NotSyncedError`. They may be stale: see `unavailable` and `age`."""
        if why := self.why_withheld(kind):
            raise NotSyncedError(why)
        reflector: Reflector[RecordT] = self._reflectors[kind]
        if not reflector.synced:
            raise NotSyncedError(_describe(reflector))
        return reflector.mirror.store

    def held(self, kind: Kind[RecordT]) -> Store[RecordT]:
        """The records that subscribers have been told of, be the kind listed in full yet or not."""
        reflector: Reflector[RecordT] = self._reflectors[kind]
        return reflector.mirror.store

    def why_unreadable(self, kind: Kind[Any], namespace: str, name: str) -> str | None:
        """Of an object that exists, and whose latest version cannot be decoded."""
        reflector = self._reflectors.get(kind)
        return reflector.mirror.why_unreadable(namespace, name) if reflector else None

    def watches(self, kind: Kind[Any]) -> bool:
        return kind in self._reflectors

    def why_withheld(self, kind: Kind[Any], *, detail: bool = True) -> str | None:
        """Why waiting will not bring the kind, if it will not. `detail` adds what the API server said."""
        reflector = self._reflectors.get(kind)
        if reflector is None:
            return f"{kind.resource} are not watched"
        if refusal := reflector.refusal:
            usable = kind in self._required or (kind in GROUP_KINDS and refusal.status != FORBIDDEN)
            if not usable or not reflector.synced:
                state = "forbidden" if refusal.status == FORBIDDEN else "not served"
                return f"{kind.resource} are {state}" + (f" ({refusal})" if detail else "")
        return None

    def is_forbidden(self, kind: Kind[Any]) -> bool:
        """A kind that discovery says is not installed is not: granting the right would not help."""
        reflector = self._reflectors.get(kind)
        refusal = reflector.refusal if reflector and reflector.is_installed is not False else None
        return refusal is not None and refusal.status == FORBIDDEN

    def served(self, kind: Kind[Any]) -> bool:
        """Whether the kind has been listed, and has not been forbidden or removed since."""
        reflector = self._reflectors.get(kind)
        return reflector is not None and reflector.synced and reflector.refusal is None

    def age(self, kind: Kind[Any]) -> float:
        """Seconds since the kind was last known to be current; infinite if it never was.

        A quiet, healthy kind's age rises to a third of `stale_after` at most, and starts again.
        """
        reflector = self._reflectors.get(kind)
        return math.inf if reflector is None else time.monotonic() - reflector.current_at

    def unavailable(self) -> str | None:
        """Why the cache should not be trusted now, or None."""
        now = time.monotonic()
        if now < self._available_until:
            return None
        oldest = min(self._needed(), key=lambda reflector: reflector.current_at, default=None)
        self._available_until = math.inf if oldest is None else oldest.current_at + self._stale_after
        return _describe(oldest) if oldest is not None and now >= self._available_until else None

    def owners(self, obj: Object) -> list[OwnerReference]:
        """Its controller, then that one's, as far as the watched kinds lead."""
        chain: list[OwnerReference] = []
        record: Object | None = obj
        while record and (owner := record.metadata.controller) and len(chain) <= _LONGEST_OWNER_CHAIN:
            chain.append(owner)
            record = self._find(owner, obj.metadata.namespace)
        return chain

    async def wait_synced(self) -> None:
        """Return once the cache is available."""
        await self._until(lambda: self.unavailable() is None)

    async def wait_listed(self, kind: Kind[Any]) -> None:
        """Return once an optional kind has been listed, or is withheld."""
        await self._until(lambda: self.served(kind) or self.why_withheld(kind) is not None)

    async def catch_up(self) -> None:
        """Return once the required kinds reflect a consistent read made after this call. It never gives up."""
        while True:
            called = time.monotonic()
            await asyncio.gather(*(self._catch_up(each, called) for each in self._required.values()))
            if all(each.refusal is None or each.current_at >= called for each in self._needed()):
                return
            await asyncio.sleep(self._timings.poll)

    async def _catch_up(self, reflector: Reflector[Any], called: float) -> None:
        """A busy kind's watch soon passes the current version. A quiet one's never may, so it is listed."""
        with suppress(ApiError, TimeoutError):
            if reflector.refusal is None:
                latest = await reflector.latest_version()
                async with asyncio.timeout(self._timings.catch_up):
                    return await self._until(lambda: reflector.reached(latest))
        reflector.list_after(called)
        return await self._until(lambda: reflector.asked_at >= called)

    def _needed(self) -> list[Reflector[Any]]:
        quotas = [self._required[kind] for kind in GROUP_KINDS if kind in self._required]
        forbidden = [each for each in quotas if each.refusal and each.refusal.status == FORBIDDEN]
        other_is_readable = any(each.refusal is None and each.kind is not QUOTA_GROUPS for each in quotas)
        passed_over = [
            each
            for each in forbidden
            if each.mirror.empty
            and len(forbidden) < len(quotas)
            and (other_is_readable or each.is_installed is False)
        ]
        flavors = self._required.get(FLAVORS)
        if flavors and flavors.refusal and flavors.refusal.status == FORBIDDEN and flavors.mirror.empty:
            passed_over.append(flavors)
        return [each for each in self._required.values() if each not in passed_over]

    def _find(self, owner: OwnerReference, namespace: str) -> Object | None:
        group = owner.api_version.rpartition("/")[0]
        for kind, reflector in self._reflectors.items():
            if kind.name == owner.kind and kind.group == group:
                record: Object | None = reflector.mirror.store.get(
                    namespace if kind.namespaced else "", owner.name
                )
                if record is not None and record.metadata.uid == owner.uid:
                    return record
        return None

    def _reflector(self, kind: Kind[RecordT], may_be_absent: bool) -> Reflector[RecordT]:
        namespace = self._namespace if kind.namespaced and kind not in GROUP_KINDS else ""
        return Reflector(
            kind,
            Source(self._client, kind, self._field_selectors.get(kind, ""), self._timings, namespace),
            Mirror(kind, self._subscribers[kind], self._time_slice),
            is_served=partial(is_served, self._client, kind) if may_be_absent else None,
            timings=self._timings,
            time_slice=self._time_slice,
            on_progress=self._on_quota_progress if kind in _MAY_BE_ABSENT else self._on_progress,
        )

    def _on_quota_progress(self) -> None:
        """Only these kinds can become needed again, and so bring the end of availability forward."""
        self._available_until = -math.inf
        self._on_progress()

    def _on_progress(self) -> None:
        self._progress.set()
        self._progress.clear()

    async def _until(self, condition: Callable[[], bool]) -> None:
        while not condition():
            await self._progress.wait()


def _describe(reflector: Reflector[Any]) -> str:
    state = "are out of date" if reflector.synced else "have not been listed yet"
    cause = f" ({reflector.error})" if reflector.error else ""
    return f"{reflector.kind.resource} {state}{cause}"
