"""Divides an amount by weight in whole units: who gets those that are left over when each part is rounded down."""

from __future__ import annotations

from bisect import bisect_left, insort
from collections.abc import Iterable

_MOST_COUNTS = 8
"""For one amount. More questions than this mostly mean that everyone's part is wanted, and ranking serves them all."""
_COST_OF_A_COUNT = 8
"""For each unit of the largest part, in steps of a ranking. It is set high, since a ranking is kept."""


class Leftovers:
    """They go to the largest remainders, and then by name.

    Say a, b and c divide 10 by weights of 1, 2 and 4. They get 1, 2 and 5, with remainders of 3, 6 and 5 sevenths.
    The two units that are left go to b and c.

    Ranking the remainders takes a step for each distinct weight. Where the parts are small, as with GPUs, counting
    those who are ahead of one member is quicker: it takes a step for each unit of the largest part.
    """

    __slots__ = ("_amount", "_counts", "_cutoff", "_names", "_tied", "_units", "_weights")

    def __init__(self, members: Iterable[tuple[int, str]]) -> None:
        """Each member is a weight and a name."""
        self._weights: list[int] = []
        self._names: dict[int, list[str]] = {}
        """By weight. Both are sorted."""
        for weight, name in sorted(members):
            self._weights.append(weight)
            self._names.setdefault(weight, []).append(name)
        self._amount: int | None = None
        """The amount that the fields below were worked out for."""
        self._counts = 0
        self._cutoff = 0
        """The remainder at which the leftovers run out; zero until the remainders are ranked."""
        self._units = 0
        self._tied: list[list[str]] = []
        """How many units are left for those who have just that remainder, and their names once they are needed."""

    def add(self, weight: int, name: str) -> None:
        insort(self._weights, weight)
        insort(self._names.setdefault(weight, []), name)
        self._amount = None

    def remove(self, weight: int, name: str) -> None:
        del self._weights[bisect_left(self._weights, weight)]
        names = self._names[weight]
        del names[bisect_left(names, name)]
        if not names:
            del self._names[weight]
        self._amount = None

    def part(self, weight: int, name: str, amount: int, total_weight: int) -> int:
        """One member's part of the amount, with a leftover unit if it gets one."""
        exact = amount * weight
        part, remainder = exact // total_weight, exact % total_weight
        if not remainder:
            return part
        if amount != self._amount:
            self._amount, self._counts, self._cutoff = amount, 0, 0
        if not self._cutoff:
            largest_part = amount * self._weights[-1] // total_weight
            if self._counts < _MOST_COUNTS and _COST_OF_A_COUNT * (largest_part + 2) < len(self._names):
                self._counts += 1
                if self._sum_of_parts(amount, total_weight, remainder) <= amount:
                    return part + 1
                if self._sum_of_parts(amount, total_weight, remainder + 1) >= amount:
                    return part
            self._rank(amount, total_weight)
        if remainder != self._cutoff:
            return part + 1 if remainder > self._cutoff else part
        if not self._tied:
            self._tied = [
                names for its, names in self._names.items() if amount * its % total_weight == remainder
            ]
        return part + (sum([bisect_left(names, name) for names in self._tied]) < self._units)

    def _sum_of_parts(self, amount: int, total_weight: int, least_remainder: int) -> int:
        """The sum of the parts, if each member whose remainder is at least this were given a unit more.

        It adds up how many members get at least 1, how many get at least 2, and so on.
        """
        weights = self._weights
        return sum(
            len(weights) - bisect_left(weights, -(-needed // amount))
            for needed in range(least_remainder, amount * weights[-1] + 1, total_weight)
        )

    def _rank(self, amount: int, total_weight: int) -> None:
        having: dict[int, int] = {}
        units = 0
        for weight, names in self._names.items():
            remainder, count = amount * weight % total_weight, len(names)
            units += remainder * count
            having[remainder] = having[remainder] + count if remainder in having else count
        units //= total_weight
        for remainder in sorted(having, reverse=True):
            if units <= having[remainder]:
                break
            units -= having[remainder]
        self._cutoff, self._units, self._tied = remainder, units, []
