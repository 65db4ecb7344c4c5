"""The water level: how spare capacity is divided, by weight, among those who want more."""

from __future__ import annotations

from bisect import bisect_left
from typing import Protocol

from quota.elastic.sharing.leftovers import Leftovers

NOT_SHORT = 1 << 2048
"""Above any request."""


class Child(Protocol):
    """One of the groups that divide a parent's runtime. `name`, `min` and `weight` stay fixed while it does."""

    name: str
    min: int
    weight: int
    stated_weight: int
    capped_request: int
    guaranteed: int
    short_from: int
    """Of a child that gets less than it wants: the want that it was entered with. Otherwise `NOT_SHORT`.

    Say it was entered with 10, and gets 6. If it then asks for 14, no share changes, so its entry stays at 10. It is
    entered again if it asks for less than 10, or when the level rises far enough to give it 10.
    """


Borrower = tuple[int, str, int, int, int, Child]
"""A sort key that orders by need ÷ weight; then the name, the need, the weight, the whole want, and the child."""


class Borrowers:
    """Each gets min(need, level x weight), rounded down, at the level that uses up the spare.

    The list is sorted by need ÷ weight, and a cursor parts the satisfied from the short. With running sums on
    both sides, a change moves one entry and the cursor a few steps, however long the list is.
    """

    __slots__ = ("_cursor", "_satisfied_need", "_sorted", "leftovers", "rest", "short_weight")

    def __init__(self, borrowers: list[Borrower]) -> None:
        self._sorted = sorted(borrowers)
        self._cursor = self._satisfied_need = self.short_weight = 0
        self.rest = 0
        """What the short have to share. The level is `rest / short_weight`."""
        self.leftovers: Leftovers | None = None
        """Among the short. Made when an exact share is first asked for."""
        for _, _, _, weight, want, child in borrowers:
            self.short_weight += weight
            child.short_from = want

    def add(self, borrower: Borrower) -> None:
        index = bisect_left(self._sorted, borrower)
        self._sorted.insert(index, borrower)
        if index < self._cursor:
            self._cursor += 1
            self._satisfied_need += borrower[2]
        else:
            self._join_short(borrower)

    def remove(self, borrower: Borrower) -> None:
        index = bisect_left(self._sorted, borrower)
        del self._sorted[index]
        if index < self._cursor:
            self._cursor -= 1
            self._satisfied_need -= borrower[2]
        else:
            self._leave_short(borrower)

    def pour(self, spare: int, outdated: set[Child]) -> None:
        """Find the level for this much spare. Call it after any change, before reading a share.

        It adds to `outdated` those that it satisfies by an entry which is too low. Enter them anew, and pour again.
        """
        borrowers, cursor, count = self._sorted, self._cursor, len(self._sorted)
        rest = (spare if spare > 0 else 0) - self._satisfied_need
        while cursor < count:
            _, _, need, weight, want, child = borrower = borrowers[cursor]
            if need * self.short_weight > rest * weight:
                break
            if child.capped_request > want:
                outdated.add(child)
            self._leave_short(borrower)
            self._satisfied_need += need
            rest -= need
            cursor += 1
        while cursor:
            borrower = borrowers[cursor - 1]
            if borrower[2] * self.short_weight <= rest * borrower[3]:
                break
            self._join_short(borrower)
            self._satisfied_need -= borrower[2]
            rest += borrower[2]
            cursor -= 1
        self.rest, self._cursor = rest, cursor

    def make_leftovers(self) -> Leftovers:
        self.leftovers = Leftovers([(each[3], each[1]) for each in self._sorted[self._cursor :]])
        return self.leftovers

    def _join_short(self, borrower: Borrower) -> None:
        _, name, _, weight, want, child = borrower
        self.short_weight += weight
        child.short_from = want
        if self.leftovers:
            self.leftovers.add(weight, name)

    def _leave_short(self, borrower: Borrower) -> None:
        _, name, _, weight, _, child = borrower
        self.short_weight -= weight
        child.short_from = NOT_SHORT
        if self.leftovers:
            self.leftovers.remove(weight, name)
