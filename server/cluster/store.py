"""The records of one kind, by namespace and name."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Generic, TypeVar

from quota.objects import Object

RecordT = TypeVar("RecordT", bound=Object)


class Store(Generic[RecordT]):
    """A live view, which only the cache changes. A kind that has no namespaces uses the namespace ""."""

    def __init__(self) -> None:
        self._namespaces: dict[str, dict[str, RecordT]] = {}
        self._size = 0

    def get(self, namespace: str, name: str) -> RecordT | None:
        records = self._namespaces.get(namespace)
        return records.get(name) if records else None

    def in_namespace(self, namespace: str) -> list[RecordT]:
        return list(self._namespaces.get(namespace, {}).values())

    def __iter__(self) -> Iterator[RecordT]:
        """Safe to use across an `await`: each namespace is given as it was when its turn came."""
        for namespace in list(self._namespaces):
            yield from self.in_namespace(namespace)

    def __len__(self) -> int:
        return self._size

    def put(self, record: RecordT) -> None:
        records = self._namespaces.setdefault(record.metadata.namespace, {})
        # Removed first, or the old record's copy of the name would live on as the key.
        self._size += records.pop(record.metadata.name, None) is None
        records[record.metadata.name] = record

    def pop(self, namespace: str, name: str) -> RecordT | None:
        record = self.get(namespace, name)
        if record is not None:
            self._size -= 1
            del self._namespaces[namespace][name]
            if not self._namespaces[namespace]:
                del self._namespaces[namespace]
        return record
