"""The resource-hours that a group may use in each day, week or month."""

from __future__ import annotations

from calendar import monthrange
from dataclasses import dataclass

from quota.elastic.model.days import date_of
from quota.resources import ResourceList, counts_millis

LONGEST_DAYS = {"Day": 1, "Week": 7, "Month": 31}
"""The periods that a budget may have, and the most days that each can last."""
_CALENDAR_DAYS = 146097
"""The calendar repeats after these 400 years, so that no time is too late for it."""


@dataclass(frozen=True, slots=True)
class Budget:
    period: str
    """`Day`, `Week` or `Month`, in UTC. A week starts on Monday."""
    hours: ResourceList
    """The resource-hours that the group and its descendants may use, within their mins or above them."""

    def __post_init__(self) -> None:
        if not isinstance(given := self.hours, ResourceList | None):
            object.__setattr__(self, "hours", ResourceList(given))


def allowance(budget: Budget, resource: str) -> float:
    """The budget in the engine's amounts times seconds. Half a GPU-hour is not rounded up, as half a GPU is."""
    return budget.hours[resource].milli_value * 3600 / (1 if counts_millis(resource) else 1000)


def period_around(budget: Budget, day: int) -> range:
    """The days of the budget's period that `day` is in. All days are counted from 1970."""
    today = date_of(day % _CALENDAR_DAYS)
    if budget.period == "Month":
        first, length = day - today.day + 1, monthrange(today.year, today.month)[1]
    else:
        first, length = (day - today.weekday(), 7) if budget.period == "Week" else (day, 1)
    return range(first, first + length)
