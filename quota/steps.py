"""Long work as generators, so that a server can answer calls in between and a library can run it at once."""

from __future__ import annotations

import heapq
from collections.abc import Callable, Generator, Iterator, Sequence
from typing import Any, TypeVar

T = TypeVar("T")

Steps = Generator[None, None, T]
"""Yields wherever it may be paused. The state may change at any such point."""

_RUN = 1024


def finish(steps: Steps[T]) -> T:
    """Run to the end without a pause."""
    while True:
        try:
            next(steps)
        except StopIteration as stop:
            result: T = stop.value
            return result


def in_slices(items: Sequence[T], size: int = _RUN) -> Iterator[Sequence[T]]:
    """The items, a few at a time, for a caller that pauses in between."""
    return (items[start : start + size] for start in range(0, len(items), size))


def drain(*tables: dict[Any, Any]) -> Steps[None]:
    """Empty large tables bit by bit, since freeing them takes time too."""
    for table in tables:
        while table:
            table.popitem()
            if len(table) % 512 == 511:
                yield


def sort_in_steps(items: Sequence[T], key: Callable[[T], Any], reverse: bool = False) -> Steps[list[T]]:
    if len(items) <= _RUN:
        return sorted(items, key=key, reverse=reverse)
    runs = []
    for run in in_slices(items):
        runs.append(sorted(run, key=key, reverse=reverse))
        yield
    merged = []
    for item in heapq.merge(*runs, key=key, reverse=reverse):
        merged.append(item)
        if not len(merged) % 256:
            yield
    return merged
