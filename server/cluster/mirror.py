"""Applies what the API server sent to one kind's store, and tells the subscribers what changed."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import dataclass, field
from typing import Generic

import msgspec

from quota.objects import Object, ObjectError
from quota.objects.decode import decode
from quota.objects.kinds import Kind
from quota.objects.meta import ObjectMeta
from server.cluster.sharing import compact
from server.cluster.store import RecordT, Store
from server.cluster.timing import TimeSlice
from server.cluster.wire import Identity, identify

log = logging.getLogger(__name__)


@dataclass
class Subscribers(Generic[RecordT]):
    changed: list[Callable[[RecordT | None, RecordT | None], object]] = field(default_factory=list)
    unreadable: list[Callable[[Object, str | None], object]] = field(default_factory=list)


class Mirror(Generic[RecordT]):
    """Each object is applied whole with no `await`, so the work may be cancelled at any point."""

    def __init__(self, kind: Kind[RecordT], subscribers: Subscribers[RecordT], time_slice: TimeSlice) -> None:
        self.store: Store[RecordT] = Store()
        self._kind = kind
        self._subscribers = subscribers
        self._time_slice = time_slice
        self._unreadable: dict[tuple[str, str], tuple[Object, str]] = {}

    @property
    def empty(self) -> bool:
        return not self.store and not self._unreadable

    def why_unreadable(self, namespace: str, name: str) -> str | None:
        entry = self._unreadable.get((namespace, name))
        return entry[1] if entry else None

    async def replace(self, pages: AsyncIterator[Sequence[msgspec.Raw]]) -> None:
        """Apply a list as a difference. What it lacks is deleted only once all of it has come."""
        missing = await self._names()
        async for page in pages:
            for raw in page:
                if not missing or not self._tick_off(identify(raw), missing):
                    self.put(raw)
                if self._time_slice.spent():
                    await asyncio.sleep(0)
        await self._remove_all(missing)

    async def clear(self) -> None:
        await self._remove_all(await self._names())

    def put(self, raw: msgspec.Raw) -> str:
        """Add or update an object, and return its resource version."""
        try:
            new = decode(raw, self._kind.record)
        except ObjectError as error:
            return self._put_unreadable(raw, str(error))
        compact(new, self._kind)
        metadata = new.metadata
        if self._unreadable:
            self._forget_unreadable(metadata.namespace, metadata.name)
        old = self._same_object(metadata)
        self.store.put(new)
        self._tell(self._subscribers.changed, old, new)
        return metadata.resource_version

    def remove(self, namespace: str, name: str) -> None:
        self._forget_unreadable(namespace, name)
        self._drop(namespace, name)

    def _drop(self, namespace: str, name: str) -> None:
        if (old := self.store.pop(namespace, name)) is not None:
            self._tell(self._subscribers.changed, old, None)

    def _same_object(self, metadata: ObjectMeta) -> RecordT | None:
        """The stored version of this object. An earlier object of the same name is deleted."""
        old = self.store.get(metadata.namespace, metadata.name)
        if old is not None and old.metadata.uid != metadata.uid:
            self._drop(metadata.namespace, metadata.name)
            return None
        return old

    def _put_unreadable(self, raw: msgspec.Raw, message: str) -> str:
        try:
            head: Object = decode(raw, Object)
        except ObjectError:
            head = Object(metadata=ObjectMeta(**msgspec.structs.asdict(identify(raw))))
        compact(head, self._kind)
        metadata = head.metadata
        key = metadata.namespace, metadata.name
        if key in self._unreadable and self._unreadable[key][0].metadata.uid != metadata.uid:
            self._forget_unreadable(*key)
        self._same_object(metadata)
        earlier = self._unreadable.get(key)
        self._unreadable[key] = head, message
        if earlier is None or message != earlier[1]:
            log.warning("cannot read %s %r: %r", self._kind.name, metadata.key, message)
        if earlier is None or head != earlier[0]:
            self._tell(self._subscribers.unreadable, head, message)
        return metadata.resource_version

    def _forget_unreadable(self, namespace: str, name: str) -> None:
        if entry := self._unreadable.pop((namespace, name), None):
            self._tell(self._subscribers.unreadable, entry[0], None)

    async def _names(self) -> dict[str, set[str]]:
        names: dict[str, set[str]] = {}
        for namespace, name in self._unreadable:
            names.setdefault(namespace, set()).add(name)
        for record in self.store:
            names.setdefault(record.metadata.namespace, set()).add(record.metadata.name)
            if self._time_slice.spent():
                await asyncio.sleep(0)
        return names

    def _tick_off(self, listed: Identity, missing: dict[str, set[str]]) -> bool:
        """Note that an object still exists, and return whether the store has this very version."""
        if names := missing.get(listed.namespace):
            names.discard(listed.name)
        held = self.store.get(listed.namespace, listed.name)
        return (
            held is not None
            and held.metadata.resource_version == listed.resource_version
            and held.metadata.uid == listed.uid
        )

    async def _remove_all(self, missing: dict[str, set[str]]) -> None:
        for namespace, names in missing.items():
            while names:
                self.remove(namespace, names.pop())
                if self._time_slice.spent():
                    await asyncio.sleep(0)

    def _tell(self, handlers: Sequence[Callable[..., object]], first: Object | None, second: object) -> None:
        for handler in handlers:
            try:
                handler(first, second)
            except Exception:
                subject = second if isinstance(second, Object) else first
                log.exception("a handler failed on %s %r", self._kind.name, subject and subject.metadata.key)
