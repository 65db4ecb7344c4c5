"""What may be missing from the totals of usage."""

from __future__ import annotations

from datetime import date

from quota.elastic.engine import date_of
from server.service.state import State

_NO_STORE = "nothing is stored, as the server has no --usage-store: these totals are since it started"
_SHADOW = "shadow mode stores nothing: what this server has counted ends with it"
_READING = "stored usage is still being read"
_WORTH_TELLING = 300
"""Seconds in a day with nobody counting. Any restart leaves a few."""


def usage_gaps(state: State, first: date, last: date) -> list[str]:
    """A sentence for each gap in the days from `first` to `last`, both included."""
    settings, ledger = state.settings, state.engine.usage
    gaps = [_SHADOW] if settings.shadow else [] if settings.usage_store else [_NO_STORE]
    if not state.usage_read.is_set():
        gaps.append(_READING)
    unseen = [
        f"{seconds / 60:,.0f} minutes on {date_of(day)}"
        for day, seconds in sorted(ledger.unseen.items())
        if seconds >= _WORTH_TELLING and first <= date_of(day) <= last
    ]
    if unseen:
        gaps.append(f"no replica counted for {', '.join(unseen)}: pods that ended meanwhile lack that time")
    if trimmed := [str(day) for day in map(date_of, sorted(ledger.trimmed)) if first <= day <= last]:
        gaps.append(
            f"some totals of {', '.join(trimmed)} were dropped for lack of room, "
            "first those of groups and resources that have gone"
        )
    return [*gaps, *state.usage_problems]
