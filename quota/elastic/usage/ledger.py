"""Every group's usage, by name. It outlives a group, so one that is deleted and made again has its past back."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from datetime import date, timedelta
from typing import NamedTuple

from quota.elastic.model.days import DAY, KEPT_DAYS, date_of, day_number, day_of
from quota.elastic.usage.series import Parts, Series, decayed, is_alike, parts_of
from quota.resources import counts_millis
from quota.steps import Steps, in_slices, sort_in_steps

_GROUPS_IN_A_STEP = 64
_MOST_LEFT_OVER = 10_000
"""Series of groups or resources that have gone. Without a limit, made-up groups could fill a store."""

Totals = Mapping[str, Mapping[str, tuple[float, ...]]]
"""Of one day, by group and resource: the `Parts`, in the engine's amounts times seconds."""
Recent = Mapping[str, Mapping[str, float]]
"""By group and resource: `Series.recent`."""


class DailyUsage(NamedTuple):
    """In cores, bytes or units, times hours."""

    day: date
    resource: str
    owned: float
    borrowed: float
    direct: float
    """Of the two together, the part of the group's own pods: all but that of its descendants."""


class Ledger:
    """A group's figures include its descendants', and those of `gpu` include `gpu@h100`."""

    def __init__(self, now: float, half_life: float | None) -> None:
        self.now, self.half_life = now, half_life
        self.by_group: dict[str, dict[str, Series]] = {}
        self.unseen: dict[int, float] = {}
        """By day: the seconds in which no process counted."""
        self.trimmed: set[int] = set()
        """The days of which some totals were dropped for lack of room."""
        self.revision = 0
        """Goes up when totals change other than by the passing of time."""

    @property
    def today(self) -> date:
        return date_of(day_of(self.now))

    @property
    def first_day(self) -> date:
        """The earliest that is kept."""
        return self.today - timedelta(KEPT_DAYS - 1)

    def groups(self) -> list[str]:
        """Those with any usage, be they deleted or not."""
        return sorted(self.by_group)

    def daily(self, group: str, since: date | None = None, until: date | None = None) -> list[DailyUsage]:
        """By resource and then by day, with both ends included, and without the days of no use."""
        first = day_number(max(since or date.min, self.first_day))
        last = day_number(min(until or date.max, self.today))
        rows = []
        for resource, series in sorted(self._up_to_date(group)):
            hour = 3600 * _unit(resource)
            for day in range(first, last + 1):
                owned, borrowed, below = series.on(day)
                if owned or borrowed:
                    direct = (
                        0.0
                        if below and is_alike(owned + borrowed, below)
                        else max(0.0, owned + borrowed - below)
                    )
                    rows.append(
                        DailyUsage(date_of(day), resource, owned / hour, borrowed / hour, direct / hour)
                    )
        return rows

    def counted(self, group: str) -> dict[str, tuple[float, float]]:
        """By resource: what this process has seen, owned and borrowed, in cores, bytes or units times seconds."""
        return {
            resource: (series.counted[0] / _unit(resource), series.counted[1] / _unit(resource))
            for resource, series in self._up_to_date(group)
        }

    def find(self, group: str, resource: str) -> Series | None:
        """It is up to date."""
        if series := self.by_group.get(group, {}).get(resource):
            series.advance(self.now, self.half_life)
        return series

    def open(self, group: str, resource: str) -> Series:
        return self.find(group, resource) or self.by_group.setdefault(group, {}).setdefault(
            resource, Series(self.now)
        )

    def totals_on(self, day: int) -> Steps[Totals]:
        totals: dict[str, dict[str, Parts]] = {}
        for names in in_slices(self.groups(), _GROUPS_IN_A_STEP):
            for name in names:
                if used := {key: parts for key, each in self._up_to_date(name) if any(parts := each.on(day))}:
                    totals[name] = used
            yield
        return totals

    def recent(self) -> Steps[Recent]:
        recent: dict[str, dict[str, float]] = {}
        for names in in_slices(self.groups() if self.half_life else [], _GROUPS_IN_A_STEP):
            for name in names:
                if borrowed := {key: each.recent for key, each in self._up_to_date(name) if each.recent}:
                    recent[name] = borrowed
            yield
        return recent

    def add_day(self, day: int, totals: Totals) -> Steps[None]:
        """Add what another process had counted before this one began."""
        for names in in_slices(list(totals), _GROUPS_IN_A_STEP):
            for name in names:
                for resource, amounts in totals[name].items():
                    self.open(name, resource).add(day, parts_of(amounts))
            self.revision += 1
            yield

    def add_recent(self, recent: Recent, at: float) -> Steps[None]:
        """The same for `recent`, as it was at that time."""
        if not (half_life := self.half_life):
            return
        for names in in_slices(list(recent), _GROUPS_IN_A_STEP):
            for name in names:
                for resource, amount in recent[name].items():
                    self.open(name, resource).recent += decayed(amount, self.now - at, half_life)
            self.revision += 1
            yield

    def estimate_recent(self, day: int, totals: Totals, at: float) -> Steps[None]:
        """For an earlier process that had another half-life, or none: as if it had all been borrowed at midday."""
        borrowed = {name: {key: pair[1] for key, pair in used.items()} for name, used in totals.items()}
        return self.add_recent(borrowed, (day * DAY + at) / 2)

    def copy_from(self, other: Ledger) -> Steps[None]:
        for names in in_slices(list(other.by_group), _GROUPS_IN_A_STEP):
            for name in names:
                self.by_group[name] = {resource: each.copy() for resource, each in other._up_to_date(name)}
            yield
        self.revision += 1

    def forget_old(self) -> Steps[None]:
        first = day_of(self.now) - KEPT_DAYS + 1
        self.unseen = {day: seconds for day, seconds in self.unseen.items() if day >= first}
        self.trimmed = {day for day in self.trimmed if day >= first}
        for names in in_slices(list(self.by_group), _GROUPS_IN_A_STEP):
            for name in names:
                for resource, series in list(self._up_to_date(name)):
                    series.forget_before(first)
                    if not (series.days or series.owned or series.borrowed):
                        del self.by_group[name][resource]
                if not self.by_group.get(name):
                    self.by_group.pop(name, None)
            yield

    def limit_left_over(self, is_current: Callable[[str, str], bool]) -> Steps[None]:
        """Those that were used last are kept. `is_current` takes a group and a resource."""
        if sum(map(len, self.by_group.values())) <= _MOST_LEFT_OVER:
            return
        left: list[tuple[float, str, str]] = []
        for names in in_slices(list(self.by_group), _GROUPS_IN_A_STEP):
            for name in names:
                left += [
                    (each.last_used, name, resource)
                    for resource, each in self.by_group.get(name, {}).items()
                    if not (each.owned or each.borrowed or is_current(name, resource))
                ]
            yield
        left = yield from sort_in_steps(left, lambda each: each, reverse=True)
        for some in in_slices(left[_MOST_LEFT_OVER:]):
            for _, name, resource in some:
                series = self.by_group.get(name, {}).get(resource)
                if series and not (series.owned or series.borrowed):
                    self.trimmed.update(day for day in series.days if any(series.on(day)))
                    del self.by_group[name][resource]
                    if not self.by_group[name]:
                        del self.by_group[name]
            yield

    def _up_to_date(self, group: str) -> Iterator[tuple[str, Series]]:
        for resource, series in self.by_group.get(group, {}).items():
            series.advance(self.now, self.half_life)
            yield resource, series


def _unit(resource: str) -> int:
    return 1000 if counts_millis(resource) else 1
