"""Long work as generators, so that a server can answer calls in between and a library can run it at once."""

from __future__ import annotations

import heapq
from collections.abc import Callable, Generator, Iterator, Sequence
from itertools import chain, islice
from typing import Any, TypeVar

T = TypeVar("T")

Steps = Generator[None, None, T]
"""Yields wherever it may be paused. The state may change at any such point."""

_RUN = 1024
_RUNS_MERGED_AT_ONCE = 8
"""`sorted` merges so many sorted runs in about the time that it takes to sort one."""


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
    keys: list[Any] = []
    for some in in_slices(items):
        keys += map(key, some)
        yield
    order, key_at = list(range(len(keys))), keys.__getitem__
    for size in (_RUN, _RUN * _RUNS_MERGED_AT_ONCE):
        runs = []
        for run in in_slices(order, size):
            runs.append(sorted(run, key=key_at, reverse=reverse))
            yield
        order = list(chain.from_iterable(runs))
    merged, indexes = list[T](), heapq.merge(*runs, key=key_at, reverse=reverse)
    while len(merged) < len(keys):
        merged += [items[index] for index in islice(indexes, 256)]
        yield
    while keys:
        del keys[-_RUN * _RUNS_MERGED_AT_ONCE :]
        yield
    return merged
