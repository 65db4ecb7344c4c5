"""A set of things under each key."""

from __future__ import annotations

from typing import TypeVar

K = TypeVar("K")
V = TypeVar("V")


class SetIndex(dict[K, set[V]]):
    """A key goes with its last member, so that names which pods make up are not kept."""

    def add(self, key: K, member: V) -> None:
        self.setdefault(key, set()).add(member)

    def remove(self, key: K, member: V) -> None:
        self[key].remove(member)
        if not self[key]:
            del self[key]
