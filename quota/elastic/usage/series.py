"""The integral of one group's use of one resource."""

from __future__ import annotations

import copy
import math
from array import array

DAY = 86400
KEPT_DAYS = 64
"""Today is one of them, so the whole of last month is always there."""


def day_of(time: float) -> int:
    """Days since 1970, in UTC."""
    return int(time // DAY)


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

    __slots__ = ("_days", "_first_day", "borrowed", "counted", "last_used", "owned", "recent", "since")

    def __init__(self, now: float) -> None:
        self.owned = self.borrowed = 0.0
        """The levels now."""
        self.since = now
        """The totals hold up to this time."""
        self.counted = (0.0, 0.0)
        """Owned and borrowed, as far as this process has seen them itself. They never fall."""
        self.recent = 0.0
        """What was borrowed, with each second counting for half as much after every half-life."""
        self.last_used = 0.0
        """Of what another process has counted, only the day is known."""
        self._days = array("d")
        """Owned and borrowed, for each day from the first."""
        self._first_day = 0

    def copy(self) -> Series:
        other = copy.copy(self)
        other._days = self._days[:]
        return other

    def settle(self, now: float, half_life: float | None) -> None:
        if (seconds := now - self.since) <= 0:
            return
        owned, borrowed = self.owned, self.borrowed
        if half_life:
            self.recent = decayed(self.recent, seconds, half_life) + decayed_integral(
                borrowed, seconds, half_life
            )
        if owned or borrowed:
            self.counted = self.counted[0] + owned * seconds, self.counted[1] + borrowed * seconds
            self.add_span(self.since, now, owned, borrowed)
        self.since = now

    def add_span(self, start: float, end: float, owned: float, borrowed: float) -> None:
        """Add to the daily totals that these levels were held for this time."""
        last = day_of(end)
        for day in range(max(day_of(start), last - KEPT_DAYS + 1), last + 1):
            if (seconds := min(end, (day + 1) * DAY) - max(start, day * DAY)) > 0:
                self.add(day, owned * seconds, borrowed * seconds)
        self.last_used = max(self.last_used, end)

    def add(self, day: int, owned: float, borrowed: float) -> None:
        days, at = self._days, 2 * (day - self._first_day)
        if not 0 <= at < len(days):
            self.forget_before(day - KEPT_DAYS + 1)
            first = min(day, self._first_day) if days else day
            if days:
                days[:0] = array("d", [0, 0]) * (self._first_day - first)
            self._first_day, at = first, 2 * (day - first)
            days.extend([0] * (at + 2 - len(days)))
        days[at] += owned
        days[at + 1] += borrowed
        self.last_used = max(self.last_used, day * DAY)

    def on(self, day: int) -> tuple[float, float]:
        at = 2 * (day - self._first_day)
        return (self._days[at], self._days[at + 1]) if 0 <= at < len(self._days) else (0.0, 0.0)

    def total_from(self, day: int) -> float:
        return sum(self._days[max(0, 2 * (day - self._first_day)) :])

    @property
    def days(self) -> range:
        return range(self._first_day, self._first_day + len(self._days) // 2)

    def forget_before(self, day: int) -> None:
        if day > self._first_day:
            del self._days[: 2 * (day - self._first_day)]
            self._first_day = day
