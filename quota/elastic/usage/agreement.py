"""Brings a ledger into line with what another process has stored while both were watching the same pods.

What is stored is true up to its time. Say it has 8 GPU-hours at noon, and it is half past. A process that has seen at
most 2 GPUs in use since noon keeps its own figure if that is from 8 to 9, and otherwise takes the nearer of the two.
So one that missed a pod's start or its end is put right, and agreeing twice is harmless.
"""

from __future__ import annotations

from typing import NamedTuple

from quota.elastic.model.days import DAY
from quota.elastic.usage.ledger import Ledger, Recent, Totals
from quota.elastic.usage.series import NOTHING, Parts, Series, decayed, is_alike, parts_of
from quota.steps import Steps, in_slices


class StoredDay(NamedTuple):
    day: int
    at: float
    """The totals hold up to this time, which is the day's end at the latest."""
    totals: Totals
    recent: Recent | None = None
    """None unless it goes by the ledger's half-life."""
    is_trimmed: bool = False
    """Whether a total that it lacks may have been dropped."""


def agree(ledger: Ledger, stored: StoredDay, may_lower: bool) -> Steps[None]:
    for names in in_slices(list({*ledger.by_group, *stored.totals, *(stored.recent or ())}), 32):
        for name in names:
            totals, recent = stored.totals.get(name, {}), (stored.recent or {}).get(name, {})
            for resource in {*ledger.by_group.get(name, ()), *totals, *recent}:
                is_known = may_lower and (resource in totals or not stored.is_trimmed)
                parts = parts_of(totals.get(resource, NOTHING))
                _agree(ledger, ledger.open(name, resource), stored, parts, recent.get(resource, 0), is_known)
        yield


def _agree(
    ledger: Ledger, series: Series, stored: StoredDay, theirs: Parts, recent: float, may_lower: bool
) -> None:
    seconds = min(ledger.now, (stored.day + 1) * DAY) - stored.at
    may_lower = may_lower and (seconds == 0 or (seconds > 0 and series.peak_since <= stored.at))
    mine, since = series.on(stored.day), series.peak * seconds
    total, least = mine[0] + mine[1], theirs[0] + theirs[1]
    if total < least and not is_alike(total, least):
        series.put(stored.day, theirs)
        ledger.revision += 1
    elif may_lower and total > least + since and not is_alike(total, least + since):
        series.put(stored.day, theirs)
        series.add(stored.day, parts_of(tuple(each * since / total for each in mine)))
        ledger.revision += 1
    if stored.recent is not None and ledger.half_life:
        left = decayed(recent, ledger.now - stored.at, ledger.half_life)
        series.recent = max(left, min(series.recent, left + since) if may_lower else series.recent)
    if may_lower and ledger.now < (stored.day + 1) * DAY:
        series.peak, series.peak_since = series.owned + series.borrowed, ledger.now
