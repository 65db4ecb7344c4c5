"""Use that no quota counts, as the terminal and the page show it."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from typing import Generic, TypeVar

from server.service.balance import readable

RowT = TypeVar("RowT")


class Uncounted(Generic[RowT]):
    """Adds uncounted use up the tree, and shows it only for the resources that some other group counts."""

    def __init__(self) -> None:
        self.counted: set[str] = set()
        """The caller adds each resource that a group in the sharing counts."""
        self._totals: defaultdict[RowT, Counter[str]] = defaultdict(Counter)

    def add(self, own_use: Mapping[str, int], lineage: Iterable[RowT]) -> None:
        """`lineage` is the group, its ancestors and its tree's root."""
        for row in lineage if own_use else ():
            self._totals[row].update(own_use)

    def of(self, row: RowT) -> dict[str, int]:
        totals = self._totals.get(row, Counter[str]())
        return {name: totals[name] for name in totals if {name, name.partition("@")[0]} & self.counted}


def uncounted_words(resource: str, amount: int) -> str:
    return f"{readable(resource, amount)} not counted by quota"
