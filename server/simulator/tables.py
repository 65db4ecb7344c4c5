"""The comparison, for a terminal."""

from __future__ import annotations

from collections.abc import Iterator

from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from server.files.errors import one_line
from server.simulator import wording
from server.simulator.figures import Comparison, PolicyFigures

_NEVER_RAN_SHOWN = 5


def render(comparison: Comparison) -> Iterator[RenderableType]:
    """The totals come last, where they stay in view however many groups there are."""
    yield _groups(comparison)
    for figures in comparison.policies:
        yield from _never_ran(figures)
    yield Text(f"\n{one_line(wording.headline(comparison))}\n", "bold")
    totals = _table([""], [each.policy.upper() for each in comparison.policies])
    for label, cells in wording.summary_rows(comparison):
        totals.add_row(Text(one_line(label)), *cells)
    yield totals
    yield ""
    legend = [wording.FRAGMENTATION] if comparison.nodes else []
    for note in (*comparison.notes, *legend, comparison.model):
        yield Text(one_line(note), "dim")


def _groups(comparison: Comparison) -> Table:
    headings = ["JOBS", "MEAN WAIT", *map(str.upper, wording.WAIT_HEADINGS[1:]), "EVICTED", "NEVER"]
    table = _table(["GROUP", "POLICY"], headings)
    for name in comparison.policies[0].groups:
        for index, figures in enumerate(comparison.policies):
            group = figures.groups[name]
            table.add_row(
                Text("" if index else name, "bold"),
                figures.policy,
                f"{group.jobs:,}",
                *wording.waits(group),
                f"{group.evictions:,}",
                f"{group.never_ran:,}",
            )
    return table


def _never_ran(figures: PolicyFigures) -> Iterator[Text]:
    if figures.never_ran:
        yield Text(f"\n{figures.policy}: {wording.count(figures.never_ran, 'job')} can never run", "yellow")
    for job in figures.never_ran_jobs[:_NEVER_RAN_SHOWN]:
        yield Text(one_line(f"  {job.name} (line {job.line}): {job.reason}"))
    if figures.never_ran > _NEVER_RAN_SHOWN:
        yield Text(f"  and {figures.never_ran - _NEVER_RAN_SHOWN:,} more, which -o json lists")


def _table(labels: list[str], figures: list[str]) -> Table:
    table = Table(box=None, pad_edge=False, header_style="bold")
    for heading in labels:
        table.add_column(heading, overflow="fold")
    for heading in figures:
        table.add_column(heading, justify="right", no_wrap=True)
    return table
