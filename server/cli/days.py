"""The days that `--since` and `--until` name."""

from __future__ import annotations

import calendar
import re
from contextlib import suppress
from datetime import date, datetime, timedelta

from quota.durations import parse_duration
from server.cli.outcome import CommandError

_USUAL_DAYS = 7


def read_days(since: str, until: str, now: datetime) -> tuple[date, date]:
    """The first and the last. Without `since`, the first is a week before the last."""
    last = _days("--until", until, now)[1] if until else now.date()
    if not since:
        return date.fromordinal(max(1, last.toordinal() - _USUAL_DAYS)), last
    if (first := _days("--since", since, now)[0]) > last:
        raise CommandError(f"--since is {first}, which is after {'--until' if until else 'today'}, {last}")
    return first, last


def _days(flag: str, text: str, now: datetime) -> tuple[date, date]:
    """Both ends of a month, or else one day twice."""
    if re.fullmatch(r"[\d.]+m", text):
        raise CommandError(
            f"{flag} {text!r} could be minutes or months: write days, such as 30d, or a month, such as 2026-03"
        )
    with suppress(ValueError):
        first = date.fromisoformat(f"{text}-01")
        return first, first.replace(day=calendar.monthrange(first.year, first.month)[1])
    with suppress(ValueError):
        return (day := date.fromisoformat(text)), day
    with suppress(ValueError, OverflowError):
        weeks = re.fullmatch(r"(\d+)w", text)
        ago = timedelta(weeks=int(weeks[1])) if weeks else timedelta(seconds=parse_duration(text))
        return (day := (now - ago).date()), day
    raise CommandError(
        f"{flag} {text!r} is neither a date, such as 2026-03-01, a month, such as 2026-03, "
        "nor a time ago, such as 36h, 7d or 2w"
    )
