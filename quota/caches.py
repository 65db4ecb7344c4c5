"""Caches that make equal things one object. They are bounded in entries, and in how much those may hold.

A bound on entries is not enough: 16,384 lists of 1,000 resources each are gigabytes, long after their pods have gone.
So the parts of unusually large keys are counted, and when there have been too many, every cache starts afresh.
All are emptied together, since an entry of one often holds an entry of another.
"""

from __future__ import annotations

from collections.abc import Callable, Sized
from functools import lru_cache, wraps
from typing import Any, TypeVar, cast

F = TypeVar("F", bound=Callable[..., Any])

_USUAL_PARTS = 16
"""Of a key: the entries of its maps and tuples, and its text in pieces of `_CHARACTERS`."""
_CHARACTERS = 64
_MOST_EXTRA_PARTS = 50_000
"""About 15 MB."""


class _Caches:
    def __init__(self) -> None:
        self.clearers: list[Callable[[], None]] = []
        self.extra_parts = 0
        self.generation = 0

    def note(self, key: tuple[object, ...]) -> None:
        parts = 0
        for each in key:
            if type(each) is str:
                parts += len(each) // _CHARACTERS
            elif hasattr(each, "__len__") and not isinstance(each, type):
                parts += len(cast("Sized", each))
        if parts > _USUAL_PARTS:
            self.extra_parts += parts - _USUAL_PARTS
            if self.extra_parts > _MOST_EXTRA_PARTS:
                self.clear()

    def clear(self) -> None:
        self.extra_parts = 0
        self.generation += 1
        for clear in self.clearers:
            clear()


CACHES = _Caches()
"""A table elsewhere whose keys come from these caches should be emptied when `generation` changes."""


def cached(entries: int) -> Callable[[F], F]:
    """`lru_cache`, for a function of positional arguments that a tenant can choose. A hit costs no more."""

    def decorate(function: F) -> F:
        @lru_cache(maxsize=entries)
        @wraps(function)
        def on_miss(*key: object) -> object:
            CACHES.note(key)
            return function(*key)

        CACHES.clearers.append(on_miss.cache_clear)
        return cast("F", on_miss)

    return decorate


shared_text: Callable[[str], str] = lru_cache(maxsize=32768)(str)
"""For short text, in place of `sys.intern`, whose strings Python 3.12.0 to 3.12.6 never free."""
