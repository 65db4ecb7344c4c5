"""The water level: how spare capacity is divided, by weight, among those who want more."""

from __future__ import annotations

from bisect import bisect_left, insort

Borrower = tuple[int, str, int, int]
"""A sort key that orders by need ÷ weight; then the name, the need and the weight."""


class Borrowers:
    """Each gets min(need, level x weight), rounded down, at the level that uses up the spare.

    The list is sorted by need ÷ weight, and a cursor parts the satisfied from the short. With running sums on
    both sides, a change moves one entry and the cursor a few steps, however long the list is.
    """

    __slots__ = (
        "_cursor",
        "_cutoff",
        "_satisfied_need",
        "_short_names",
        "_sorted",
        "_spare",
        "rest",
        "short_weight",
    )

    def __init__(self, borrowers: list[Borrower]) -> None:
        self._sorted = sorted(borrowers)
        self._cursor = 0
        self._satisfied_need = 0
        self._spare: int | None = None
        """What the cursor and `rest` hold for; None after a change that may have moved them."""
        self._short_names: dict[int, list[str]] | None = None
        """The names of the short, sorted, by weight. Made when a leftover unit is first asked about."""
        self._cutoff: tuple[int, int, list[list[str]]] | None = None
        self.short_weight = sum([borrower[3] for borrower in borrowers])
        self.rest = 0
        """What the short have to share. The level is `rest / short_weight`."""

    def add(self, borrower: Borrower) -> None:
        index = bisect_left(self._sorted, borrower)
        self._sorted.insert(index, borrower)
        self._cutoff = self._spare = None
        if index < self._cursor:
            self._cursor += 1
            self._satisfied_need += borrower[2]
        else:
            self._join_short(borrower)

    def remove(self, borrower: Borrower) -> None:
        index = bisect_left(self._sorted, borrower)
        del self._sorted[index]
        self._cutoff = self._spare = None
        if index < self._cursor:
            self._cursor -= 1
            self._satisfied_need -= borrower[2]
        else:
            self._leave_short(borrower)

    def replace(self, old: Borrower, new: Borrower) -> None:
        """Change a need. Most often that of one who is short and stays so, which moves no share."""
        borrowers, cursor = self._sorted, self._cursor
        last_satisfied = borrowers[cursor - 1] if cursor else ()
        if old <= last_satisfied or new <= last_satisfied:
            self.remove(old)
            self.add(new)
            return
        del borrowers[bisect_left(borrowers, old, cursor)]
        insort(borrowers, new, cursor)
        if borrowers[cursor] is new:
            self._spare = None

    def pour(self, spare: int) -> None:
        """Find the level for this much spare. Call it after any change, before reading a share."""
        if spare == self._spare:
            return
        self._spare = spare
        borrowers, cursor, count = self._sorted, self._cursor, len(self._sorted)
        spare = spare if spare > 0 else 0
        rest = spare - self._satisfied_need
        while cursor < count:
            borrower = borrowers[cursor]
            if borrower[2] * self.short_weight > rest * borrower[3]:
                break
            self._leave_short(borrower)
            rest -= borrower[2]
            cursor += 1
        while cursor:
            borrower = borrowers[cursor - 1]
            if borrower[2] * self.short_weight <= rest * borrower[3]:
                break
            self._join_short(borrower)
            rest += borrower[2]
            cursor -= 1
        if rest != self.rest or cursor != self._cursor:
            self.rest, self._cursor, self._satisfied_need, self._cutoff = rest, cursor, spare - rest, None

    def gets_leftover(self, name: str, weight: int) -> bool:
        """Whether a short borrower gets one of the units that rounding down left over.

        They go to the largest remainders, then by name. Equal weights have equal remainders, so the ranking
        takes one step per distinct weight, not per borrower.
        """
        remainder = self.rest * weight % self.short_weight
        if not remainder:
            return False
        last_remainder, units, tied = self._cutoff or self._find_cutoff()
        if remainder != last_remainder:
            return remainder > last_remainder
        return sum([bisect_left(names, name) for names in tied]) < units

    def _find_cutoff(self) -> tuple[int, int, list[list[str]]]:
        """The remainder at which the leftovers run out, the units left for it, and those who have it."""
        if self._short_names is None:
            self._short_names = {}
            for _, name, _, weight in self._sorted[self._cursor :]:
                insort(self._short_names.setdefault(weight, []), name)
        rest, total = self.rest, self.short_weight
        by_remainder: dict[int, list[list[str]]] = {}
        units = 0
        for weight, names in self._short_names.items():
            remainder = rest * weight % total
            units += remainder * len(names)
            if remainder in by_remainder:
                by_remainder[remainder].append(names)
            else:
                by_remainder[remainder] = [names]
        units //= total
        for remainder in sorted(by_remainder, reverse=True):
            after = units
            for names in by_remainder[remainder]:
                after -= len(names)
            if after <= 0:
                break
            units = after
        self._cutoff = remainder, units, by_remainder[remainder]
        return self._cutoff

    def _join_short(self, borrower: Borrower) -> None:
        _, name, _, weight = borrower
        self.short_weight += weight
        if self._short_names is not None:
            insort(self._short_names.setdefault(weight, []), name)

    def _leave_short(self, borrower: Borrower) -> None:
        _, name, _, weight = borrower
        self.short_weight -= weight
        if self._short_names is not None:
            names = self._short_names[weight]
            if len(names) == 1:
                del self._short_names[weight]
            else:
                del names[bisect_left(names, name)]
