"""Divides one parent's runtime, for one resource, among its children."""

from __future__ import annotations

from collections.abc import Collection, Mapping

from quota.elastic.sharing.borrowers import NOT_SHORT, Borrower, Borrowers, Child

SMALL_FAMILY = 16
"""Up to this many children, an exact answer costs no more than bounds do."""

_SMALL_STEP = 64
"""A total that moves by n units moves about n scaled mins. This few are worth following exactly."""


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
        "_requested",
        "_scale_min",
        "_scaled_to",
        "_shares",
        "_shift",
        "_starts",
        "_total",
        "changed",
    )

    def __init__(self, scale_min: bool, keeps_mins: bool = False) -> None:
        """With `keeps_mins`, no min is scaled while the total covers all that is asked for.

        That matters only under a weight of zero: a child with a min of 4 beside an idle one with a min of 4 asks for
        4, so its parent gets 4, and scaling would leave it 2 with no way to borrow the rest.
        """
        self._keeps_mins = keeps_mins
        self.changed: set[Child] = set()
        """The children to enter anew. Add one here when its `guaranteed` moves."""
        self._scale_min = scale_min
        self._shares: dict[Child, tuple[int, Borrower | None]] = {}
        """What each child starts with, and its entry if it borrows."""
        self._starts = self._requested = self._mins = 0
        self._total: int | None = None
        """The total that the borrowers' level was last found for. That level holds while `changed` is empty."""
        self._by_min: dict[int, set[Child]] = {}
        self._floors: dict[int, int] = {}
        self._scaled_to: int | None = 0
        """The total that `_floors` holds for, capped at `_mins`; None after the mins were edited."""
        self._borrowers = Borrowers([])
        self._shift = 0

    def add(self, child: Child) -> None:
        self._shares[child] = (0, None)
        self._requested += child.capped_request
        child.short_from = NOT_SHORT
        self._by_min.setdefault(child.min, set()).add(child)
        self._floors.setdefault(child.min, child.min)
        self._add_to_mins(child.min)
        self.changed.add(child)
        # (need << shift) // weight orders the ratios exactly once 2 ** shift is above any weight squared.
        if 2 * child.weight.bit_length() > self._shift:
            self._shift = 2 * child.weight.bit_length() + 4
            self.changed.update(self._shares)

    def remove(self, child: Child) -> None:
        start, borrower = self._shares.pop(child)
        self._starts -= start
        self._requested -= child.capped_request
        if borrower:
            self._borrowers.remove(borrower)
        self._by_min[child.min].remove(child)
        if not self._by_min[child.min]:
            del self._by_min[child.min], self._floors[child.min]
        self._add_to_mins(-child.min)
        self.changed.discard(child)

    def set_request(self, child: Child, request: int) -> None:
        self._requested += request - child.capped_request
        child.capped_request = request
        if request < child.short_from:
            self.changed.add(child)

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
        if total != self._total or self.changed:
            scale = total if total < self._mins and self._scale_min else self._mins
            if scale != self._scaled_to:
                if total >= self._requested and self._scale_min and child.weight:
                    return child.capped_request
                self._rescale(scale)
            self._pour(total)
            self._total = total
        start, borrower = self._shares[child]
        if child.short_from == NOT_SHORT:
            return child.capped_request if borrower else start
        borrowers = self._borrowers
        leftovers = borrowers.leftovers or borrowers.make_leftovers()
        return start + leftovers.part(child.weight, child.name, borrowers.rest, borrowers.short_weight)

    def share_if_asked(self, child: Child, total: int) -> int:
        """What the child's share would be if it asked for all of `total`."""
        return self._share_with(child, total, {child: total})

    def stated_share(self, child: Child, total: int, asks: Mapping[Child, int]) -> int:
        """The child's share by the weights as they are written, if some children asked for at least so much."""
        return self._share_with(
            child, total, {it: max(least, it.capped_request) for it, least in asks.items()}
        )

    def unclaimed(self, child: Child, total: int) -> int:
        """All of `total` but what the other children ask for within their mins."""
        if (scale := total if total < self._mins and self._scale_min else self._mins) != self._scaled_to:
            self._rescale(scale)
        if self.changed:
            self._catch_up()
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
        want, weight = child.capped_request, child.weight
        if not weight and self._covers_all(most):
            kept = min(want, child.min)
            return (
                kept if least >= self._requested else min(kept, child.min * least // (self._mins or 1))
            ), kept
        if least >= self._requested and self._scale_min and weight:
            return want, want
        mins, scaled_to = self._mins, self._scaled_to
        low = high = mins
        if least < mins and self._scale_min:
            low, high = least, most if most < mins else mins
        if scaled_to is None or (low != scaled_to and abs(low - scaled_to) <= _SMALL_STEP):
            self._rescale(scaled_to := low)
        if child.guaranteed:
            floor_low = floor_high = child.guaranteed
            want = max(want, floor_low)
        elif low == high == mins:
            floor_low = floor_high = want if want < child.min else child.min
        else:
            floor_low, floor_high = min(want, child.min * low // mins), min(want, child.min * high // mins)
        if not weight or floor_low == want:
            return floor_low, floor_high
        least -= high - scaled_to + siblings if high > scaled_to else 0
        most += scaled_to - low + siblings if low < scaled_to else 0
        if most != self._total or self.changed:
            self._pour(most)
        rest, short_weight = self._borrowers.rest, self._borrowers.short_weight
        # The level is convex in the total, so its slope here gives a lower bound with no second pour.
        least_rest = rest - (most - least)
        if not short_weight:
            return (want if least_rest >= 0 and least >= self._starts else floor_low), want
        floor_high -= -rest * weight // short_weight
        if least_rest > 0:
            floor_low += least_rest * weight // short_weight
        return (floor_low if floor_low < want else want), (floor_high if floor_high < want else want)

    def _share_with(self, child: Child, total: int, requests: Mapping[Child, int]) -> int:
        before = {each: each.capped_request for each in requests}
        for each, request in requests.items():
            self.set_request(each, request)
        share = self.runtime(child, total)
        for each, request in before.items():
            self.set_request(each, request)
        return share

    def _covers_all(self, total: int) -> bool:
        return self._keeps_mins and self._scale_min and total >= self._requested

    def _add_to_mins(self, amount: int) -> None:
        self._scaled_to = self._mins + amount if self._scaled_to == self._mins else None
        self._mins, self._total = self._mins + amount, None

    def _rescale(self, total: int) -> None:
        mins, old = self._mins or 1, self._floors
        self._floors = {amount: amount * total // mins for amount in old}
        self._scaled_to, self._total = total, None
        if len(self._shares) <= SMALL_FAMILY and self._floors != old:
            self.changed.update(self._shares)
        elif self._floors != old:
            for amount, floor in self._floors.items():
                if floor != old[amount]:
                    self.changed |= self._by_min[amount]

    def _pour(self, total: int) -> None:
        """With the floors as they are."""
        changed, self._total = self.changed, None
        while True:
            if changed:
                self._catch_up()
            self._borrowers.pour(total - self._starts, changed)
            if not changed:
                return

    def _catch_up(self) -> None:
        shares, floors, shift, starts = self._shares, self._floors, self._shift, self._starts
        # Past a third of the children, sorting afresh is quicker than moving each.
        borrowers = self._borrowers if 3 * len(self.changed) <= len(shares) else None
        for child in self.changed:
            start, want, guaranteed = floors[child.min], child.capped_request, child.guaranteed
            if guaranteed:
                start, want = guaranteed, max(want, guaranteed)
            borrower = None
            if want <= start:
                start = want
            elif weight := child.weight:
                borrower = (
                    ((want - start) << shift) // weight,
                    child.name,
                    want - start,
                    weight,
                    want,
                    child,
                )
            old_start, old_borrower = shares[child]
            shares[child] = start, borrower
            starts += start - old_start
            if borrowers is None:
                child.short_from = NOT_SHORT
            elif borrower != old_borrower:
                if old_borrower:
                    borrowers.remove(old_borrower)
                if borrower:
                    borrowers.add(borrower)
        self._starts, self._total = starts, None
        if borrowers is None:
            self._borrowers = Borrowers([borrower for _, borrower in shares.values() if borrower])
        self.changed.clear()
