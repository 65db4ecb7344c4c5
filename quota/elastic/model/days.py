"""Days in UTC, numbered from 1970."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import date, timedelta

DAY = 86400
"""Seconds."""
KEPT_DAYS = 64
"""The days for which usage is kept, today among them. So the whole of last month is always there."""
_EPOCH = date(1970, 1, 1)


def day_of(time: float) -> int:
    return int(time // DAY)


def date_of(day: int) -> date:
    return _EPOCH + timedelta(day)


def day_number(day: date) -> int:
    return (day - _EPOCH).days


def end_of(day: date) -> float:
    """In seconds since 1970."""
    return float((day_number(day) + 1) * DAY)


def seconds_by_day(start: float, end: float) -> Iterator[tuple[int, float]]:
    """The seconds from `start` to `end` that fall on each day, leaving out days that are too old to keep by `end`."""
    last = day_of(end)
    for day in range(max(day_of(start), last - KEPT_DAYS + 1), last + 1):
        if (seconds := min(end, (day + 1) * DAY) - max(start, day * DAY)) > 0:
            yield day, seconds
