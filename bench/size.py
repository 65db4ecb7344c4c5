"""How large a run is."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Size:
    runs: int
    """Each figure is the median of this many."""
    divisor: int
    """Every count is divided by this."""

    def of(self, count: int) -> int:
        return max(1, count // self.divisor)


FULL = Size(runs=3, divisor=1)
TINY = Size(runs=1, divisor=100)
"""Only shows that the benchmark still runs. Its figures mean nothing."""
