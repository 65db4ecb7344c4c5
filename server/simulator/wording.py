"""Figures as people read them, the same in the terminal and in the report."""

from __future__ import annotations

from collections.abc import Sequence

import msgspec

from quota.resources import ResourceList, counts_bytes
from server.service.balance import readable
from server.simulator.figures import Comparison, GroupFigures, PolicyFigures

WAIT_HEADINGS = ("mean", "median", "p95", "max")
NOTHING = "-"
FRAGMENTATION = (
    "Idle by fragmentation is free room, in resource-hours, that waiting jobs had the quota for "
    "and would have fitted in, but that no single node had."
)

_UNITS = (("d", 86400, 2), ("h", 3600, 1), ("min", 60, 1))
"""Each with how many of it there must be for it to be used."""


def duration(seconds: float) -> str:
    for unit, size, least in _UNITS:
        if seconds >= least * size:
            number = seconds / size
            return f"{_short(round(number) if unit == 'min' and number >= 10 else number)} {unit}"
    return f"{seconds:.3g} s" if seconds else "0"


def percent(share: float) -> str:
    return "<0.1%" if 0 < share < 0.0005 else f"{share:.1%}"


def waits(figures: GroupFigures) -> list[str]:
    """In the order of `WAIT_HEADINGS`."""
    if figures.wait_seconds is None:
        return [NOTHING] * len(WAIT_HEADINGS)
    return [duration(seconds) for seconds in msgspec.structs.astuple(figures.wait_seconds)]


def capacity(comparison: Comparison) -> dict[str, str]:
    return {
        name: readable(name, amount) for name, amount in ResourceList(comparison.capacity).amounts.items()
    }


def headline(comparison: Comparison) -> str:
    first = comparison.policies[0]
    pool = ", ".join(f"{name}={amount}" for name, amount in capacity(comparison).items())
    if comparison.nodes is not None:
        pool += f" on {count(comparison.nodes, 'node')}"
    window = duration(comparison.window_end_seconds - comparison.window_start_seconds)
    if comparison.half_life_seconds:
        pool += f", with a half-life of {duration(comparison.half_life_seconds)}"
    return f"{count(first.jobs, 'job')} of {count(len(first.groups), 'group')} over {window}, sharing {pool}"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def fragmentation(figures: PolicyFigures) -> dict[str, str]:
    """A cell for each label. One pool has none."""
    idle = figures.fragmentation_resource_seconds or {}
    return {f"Idle by fragmentation, {name}": _hours(name, seconds) for name, seconds in idle.items()}


def summary_rows(comparison: Comparison) -> list[tuple[str, Sequence[str]]]:
    """A label and a cell for each policy."""
    columns = [_summary(each, comparison.window_start_seconds) for each in comparison.policies]
    return [(label, [column[label] for column in columns]) for label in columns[0]]


def _summary(figures: PolicyFigures, start: float) -> dict[str, str]:
    last = figures.last_finish_seconds
    return {
        **{f"Utilisation of {name}": percent(share) for name, share in figures.utilisation.items()},
        **{f"Wait, {name}": cell for name, cell in zip(WAIT_HEADINGS, waits(figures), strict=True)},
        "Evictions": f"{figures.evictions:,}",
        **{f"Lost work, {name}": _hours(name, lost) for name, lost in figures.lost_resource_seconds.items()},
        **fragmentation(figures),
        "Jobs finished": f"{figures.finished:,}",
        "Jobs that can never run": f"{figures.never_ran:,}",
        "Last job ends after": NOTHING if last is None else duration(last - start),
    }


def _hours(resource: str, seconds: float) -> str:
    """Resource-hours: one core, device or GiB for an hour."""
    if not seconds:
        return "0"
    size, unit = (2**30, "GiB·h") if counts_bytes(resource) else (1, "h")
    hours = seconds / size / 3600
    return f"{'<0.1' if hours < 0.05 else _short(hours)} {unit}"


def _short(number: float) -> str:
    return f"{number:,.{1 if number < 1000 else 0}f}".removesuffix(".0")
