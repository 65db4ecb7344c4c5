"""What a pod says of how long it runs."""

from __future__ import annotations

import math

import msgspec

OVERRUN = 60.0
"""Seconds by which a pod may outlast its end and still be expected to go."""


class Lifetime(msgspec.Struct, frozen=True, kw_only=True, gc=False):
    """In seconds. What is not stated is infinite."""

    limit: float = math.inf
    """It is stopped once it has run this long, as by `activeDeadlineSeconds`."""
    ends_by: float = math.inf
    """The time at which it is stopped, whether it has started or not, as by its Job's deadline."""
    expected: float = math.inf
    """How long its owner thinks that it runs. Nothing enforces that."""

    def end(self, started: float) -> float:
        """To the millisecond, so that pods which end together do so whatever the rounding of their sums."""
        return round(min(started + min(self.limit, self.expected), self.ends_by), 3)

    def within(self, other: Lifetime) -> Lifetime:
        return Lifetime(
            limit=min(self.limit, other.limit),
            ends_by=min(self.ends_by, other.ends_by),
            expected=min(self.expected, other.expected),
        )
