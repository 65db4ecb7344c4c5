"""The integral of one group's use of one resource."""

from __future__ import annotations

import copy
import math
from array import array

from quota.elastic.model.days import DAY, KEPT_DAYS, seconds_by_day

Parts = tuple[float, float, float]
"""Owned, borrowed, and how much of the two together is the use of descendants."""
NOTHING: Parts = (0.0, 0.0, 0.0)


def decayed(amount: float, seconds: float, half_life: float) -> float:
    return amount * 2 ** (-max(0.0, seconds) / half_life)


def decayed_integral(level: float, seconds: float, half_life: float) -> float:
    """Of a level that has been held for so long, until now. `expm1` keeps a short step from rounding to zero."""
    rate = math.log(2) / half_life
    return -level * math.expm1(-rate * seconds) / rate


class Series:
    """Use is a step function, so the integral is a sum of level times duration, with nothing sampled.

    Totals are the engine's amounts times seconds. They are floats, since a day of bytes does not fit in 64 bits.
    """

    __slots__ = (
        "_days",
        "_first_day",
        "below",
        "borrowed",
        "counted",
        "last_used",
        "owned",
        "peak",
        "peak_since",
        "recent",
        "since",
    )

    def __init__(self, now: float) -> None:
        self.owned = self.borrowed = self.below = 0.0
        """The levels now: see `Parts`."""
        self.peak, self.peak_since = 0.0, -math.inf
        """The most that was in use at once, since that time."""
        self.since = now
        """The totals hold up to this time."""
        self.counted = (0.0, 0.0)
        """Owned and borrowed, as far as this process has seen them itself. They never fall."""
        self.recent = 0.0
        """What was borrowed, with each second counting for half as much after every half-life."""
        self.last_used = 0.0
        """Of what another process has counted, only the day is known."""
        self._days = array("d")
        """The `Parts` of each day from the first."""
        self._first_day = 0

    def copy(self) -> Series:
        other = copy.copy(self)
        other._days = self._days[:]
        return other

    @property
    def levels(self) -> Parts:
        return self.owned, self.borrowed, self.below

    def set_levels(self, levels: Parts) -> None:
        """Call `advance` first, so that the time until now counts at the old levels."""
        self.owned, self.borrowed, self.below = levels
        self.peak = max(self.peak, self.owned + self.borrowed)

    def advance(self, now: float, half_life: float | None) -> None:
        """Add the time since the last call to the totals."""
        if (seconds := now - self.since) <= 0:
            return
        owned, borrowed = self.owned, self.borrowed
        if half_life:
            self.recent = decayed(self.recent, seconds, half_life) + decayed_integral(
                borrowed, seconds, half_life
            )
        if owned or borrowed:
            self.counted = self.counted[0] + owned * seconds, self.counted[1] + borrowed * seconds
            self.add_span(self.since, now, self.levels)
        self.since = now

    def add_span(self, start: float, end: float, levels: Parts) -> None:
        """Add to the daily totals that these levels were held for this time."""
        for day, seconds in seconds_by_day(start, end):
            self.add(day, (levels[0] * seconds, levels[1] * seconds, levels[2] * seconds))
        self.last_used = max(self.last_used, end)

    def add(self, day: int, parts: Parts) -> None:
        before = self.on(day)
        self.put(day, (before[0] + parts[0], before[1] + parts[1], before[2] + parts[2]))

    def put(self, day: int, parts: Parts) -> None:
        days, at = self._days, 3 * (day - self._first_day)
        if not 0 <= at < len(days):
            self.forget_before(day - KEPT_DAYS + 1)
            first = min(day, self._first_day) if days else day
            if days:
                days[:0] = array("d", NOTHING) * (self._first_day - first)
            self._first_day, at = first, 3 * (day - first)
            days.extend([0] * (at + 3 - len(days)))
        days[at], days[at + 1], days[at + 2] = parts
        self.last_used = max(self.last_used, day * DAY)

    def on(self, day: int) -> Parts:
        days, at = self._days, 3 * (day - self._first_day)
        return (days[at], days[at + 1], days[at + 2]) if 0 <= at < len(days) else NOTHING

    def total_from(self, day: int) -> float:
        at = max(0, 3 * (day - self._first_day))
        return sum(self._days[at::3]) + sum(self._days[at + 1 :: 3])

    @property
    def days(self) -> range:
        return range(self._first_day, self._first_day + len(self._days) // 3)

    def forget_before(self, day: int) -> None:
        if day > self._first_day:
            del self._days[: 3 * (day - self._first_day)]
            self._first_day = day


def parts_of(amounts: tuple[float, ...]) -> Parts:
    """The last may be left out where it is zero."""
    return amounts[0], amounts[1], amounts[2] if amounts[2:] else 0.0


def is_alike(one: float, other: float) -> bool:
    """Of two totals, but for the rounding of floats and of a store."""
    return math.isclose(one, other, rel_tol=1e-11, abs_tol=0.005)
