"""Divides one parent's runtime, for one resource, among its children."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Protocol

from quota.elastic.sharing.borrowers import Borrower, Borrowers

SMALL_FAMILY = 16
"""Up to this many children, an exact answer costs no more than bounds do."""

_SMALL_STEP = 64
"""A total that moves by n units moves about n scaled mins. This few are worth following exactly."""


class Child(Protocol):
    """What the calculator reads. `name`, `min` and `weight` stay fixed while the child is in it."""

    name: str
    min: int
    weight: int
    stated_weight: int
    capped_request: int
    guaranteed: int


class RuntimeQuotaCalculator:
    """A child starts at its floor (its min, scaled if the total is below the sum) and borrows the rest.

    Nothing is computed until it is asked for, and then only for the children in `changed`.
    """

    __slots__ = (
        "_borrowers",
        "_by_min",
        "_floors",
        "_keeps_mins",
        "_mins",
        "_scale_min",
        "_scaled_to",
        "_shares",
        "_shift",
        "_starts",
        "_wants",
        "changed",
    )

    def __init__(self, scale_min: bool, keeps_mins: bool = False) -> None:
        """With `keeps_mins`, no min is scaled while the total covers all that is asked for.

        That matters only under a weight of zero: a child with a min of 4 beside an idle one with a min of 4 asks for
        4, so its parent gets 4, and scaling would leave it 2 with no way to borrow the rest.
        """
        self._keeps_mins = keeps_mins
        self.changed: set[Child] = set()
        """Add a child here when its `capped_request` or `guaranteed` moves."""
        self._scale_min = scale_min
        self._shares: dict[Child, tuple[int, int, Borrower | None]] = {}
        """What each child starts with, the most that it can get, and its entry if it borrows."""
        self._starts = self._wants = self._mins = 0
        self._by_min: dict[int, set[Child]] = {}
        self._floors: dict[int, int] = {}
        self._scaled_to: int | None = 0
        """The total that `_floors` holds for, capped at `_mins`; None after the mins were edited."""
        self._borrowers = Borrowers([])
        self._shift = 64

    def add(self, child: Child) -> None:
        self._shares[child] = (0, 0, None)
        self._by_min.setdefault(child.min, set()).add(child)
        self._floors.setdefault(child.min, child.min)
        self._add_to_mins(child.min)
        self.changed.add(child)
        # (need << shift) // weight orders the ratios exactly once 2 ** shift is above any weight squared.
        if 2 * child.weight.bit_length() > self._shift:
            self._shift = 2 * child.weight.bit_length() + 16
            self.changed.update(self._shares)

    def remove(self, child: Child) -> None:
        start, want, borrower = self._shares.pop(child)
        self._starts -= start
        self._wants -= want
        if borrower:
            self._borrowers.remove(borrower)
        self._by_min[child.min].remove(child)
        if not self._by_min[child.min]:
            del self._by_min[child.min], self._floors[child.min]
        self._add_to_mins(-child.min)
        self.changed.discard(child)

    @property
    def mins(self) -> int:
        """The sum of the children's mins."""
        return self._mins

    @property
    def has_children(self) -> bool:
        return bool(self._shares)

    @property
    def children(self) -> Collection[Child]:
        return self._shares

    def runtime(self, child: Child, total: int) -> int:
        """The child's exact share of `total`."""
        if not child.weight and self._covers_all(total):
            return min(child.capped_request, child.min)
        scale = total if total < self._mins and self._scale_min else self._mins
        if scale != self._scaled_to:
            if self.changed:
                self._catch_up()
            if total >= self._wants and child.weight:
                return self._shares[child][1]
            self._rescale(scale)
        if self.changed:
            self._catch_up()
        start, want, borrower = self._shares[child]
        if borrower is None:
            return start
        borrowers = self._borrowers
        borrowers.pour(total - self._starts)
        if not borrowers.short_weight:
            return want
        share = start + borrowers.rest * child.weight // borrowers.short_weight
        return want if share >= want else share + borrowers.gets_leftover(child.name, child.weight)

    def share_if_asked(self, child: Child, total: int) -> int:
        """What the child's share would be if it asked for all of `total`."""
        asked, child.capped_request = child.capped_request, total
        self.changed.add(child)
        share = self.runtime(child, total)
        child.capped_request = asked
        self.changed.add(child)
        return share

    def stated_share(self, child: Child, total: int, asks: Mapping[Child, int]) -> int:
        """The child's share by the weights as they are written, if some children asked for at least so much."""
        asked = {each: each.capped_request for each, least in asks.items() if least > each.capped_request}
        for each in asked:
            each.capped_request = asks[each]
        self.changed.update(asked)
        share = self.runtime(child, total)
        for each, request in asked.items():
            each.capped_request = request
        self.changed.update(asked)
        return share

    def unclaimed(self, child: Child, total: int) -> int:
        """All of `total` but what the other children ask for within their mins."""
        self._rescale_for(total)
        return max(0, total - self._starts + self._shares[child][0])

    def bounds(self, child: Child, least: int, most: int) -> tuple[int, int]:
        """Bounds on the child's share of any total from `least` to `most`, at a cost that siblings do not set.

        They are a unit apart at most, unless the total is uncertain or mins are being scaled. Scaling moves
        every floor, so the old floors are kept instead: together they are off by at most the move of the
        total plus one unit each, and the true level lies between the old levels for that much less and more.
        """
        siblings = len(self._shares)
        if least == most and siblings <= SMALL_FAMILY:
            share = self.runtime(child, least)
            return share, share
        if not child.weight and self._covers_all(most):
            kept = min(child.capped_request, child.min)
            return (kept if least >= self._wants else min(kept, child.min * least // (self._mins or 1))), kept
        mins, scaled_to = self._mins, self._scaled_to
        low = high = mins
        if least < mins and self._scale_min:
            low, high = least, most if most < mins else mins
        if scaled_to is None or (low != scaled_to and abs(low - scaled_to) <= _SMALL_STEP):
            self._rescale(scaled_to := low)
        if self.changed:
            self._catch_up()
        start, want, _ = self._shares[child]
        weight = child.weight
        if least >= self._wants and weight:
            return want, want
        floor_low = floor_high = start
        if low != scaled_to or high != scaled_to:
            floor_low, floor_high = (
                min(want, child.min * low // mins),
                min(want, child.min * high // mins),
            )
            least -= high - scaled_to + siblings if high > scaled_to else 0
            most += scaled_to - low + siblings if low < scaled_to else 0
        if not weight or floor_low == want:
            return floor_low, floor_high
        borrowers = self._borrowers
        borrowers.pour(most - self._starts)
        rest, short_weight = borrowers.rest, borrowers.short_weight
        # The level is convex in the total, so its slope here gives a lower bound with no second pour.
        least_rest = rest - (most - least)
        if not short_weight:
            return (want if least_rest >= 0 and least >= self._starts else floor_low), want
        floor_high -= -rest * weight // short_weight
        if least_rest > 0:
            floor_low += least_rest * weight // short_weight
        return (floor_low if floor_low < want else want), (floor_high if floor_high < want else want)

    def _rescale_for(self, total: int) -> None:
        if (scale := total if total < self._mins and self._scale_min else self._mins) != self._scaled_to:
            self._rescale(scale)
        if self.changed:
            self._catch_up()

    def _covers_all(self, total: int) -> bool:
        if not (self._keeps_mins and self._scale_min):
            return False
        if self.changed:
            self._catch_up()
        return total >= self._wants

    def _add_to_mins(self, amount: int) -> None:
        self._scaled_to = self._mins + amount if self._scaled_to == self._mins else None
        self._mins += amount

    def _rescale(self, total: int) -> None:
        mins, old = self._mins or 1, self._floors
        self._floors = {amount: amount * total // mins for amount in old}
        self._scaled_to = total
        if len(self._shares) <= SMALL_FAMILY and self._floors != old:
            self.changed.update(self._shares)
        elif self._floors != old:
            for amount, floor in self._floors.items():
                if floor != old[amount]:
                    self.changed |= self._by_min[amount]

    def _catch_up(self) -> None:
        shares, floors, shift = self._shares, self._floors, self._shift
        # Past a third of the children, sorting afresh is quicker than moving each.
        borrowers = self._borrowers if 3 * len(self.changed) <= len(shares) else None
        starts, wants = self._starts, self._wants
        for child in self.changed:
            start, want, guaranteed = floors[child.min], child.capped_request, child.guaranteed
            if guaranteed:
                start, want = guaranteed, max(want, guaranteed)
            borrower = None
            if want <= start:
                start = want
            elif child.weight:
                borrower = (((want - start) << shift) // child.weight, child.name, want - start, child.weight)
            old_start, old_want, old_borrower = shares[child]
            shares[child] = start, want, borrower
            starts += start - old_start
            wants += want - old_want
            if borrowers and borrower != old_borrower:
                if old_borrower and borrower:
                    borrowers.replace(old_borrower, borrower)
                elif old_borrower:
                    borrowers.remove(old_borrower)
                elif borrower:
                    borrowers.add(borrower)
        self._starts, self._wants = starts, wants
        if borrowers is None:
            self._borrowers = Borrowers([share[2] for share in shares.values() if share[2]])
        self.changed.clear()
