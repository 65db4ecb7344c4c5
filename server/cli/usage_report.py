"""Groups' resource-hours, as a table and as CSV."""

from __future__ import annotations

import csv
from typing import TextIO

from rich.console import Group, RenderableType
from rich.text import Text

from quota.resources import counts_bytes
from server.cli.terminal import borderless_table
from server.files.errors import one_line
from server.files.spreadsheet import name_as_cell
from server.rpc.generated.usage_pb2 import ListGroupUsageResponse
from server.service.balance import SHOWN_AS

_PARENTS = "A parent's hours include its children's, except under DIRECT."
_COLUMNS = (
    "since",
    "until",
    "group",
    "parent",
    "resource",
    "flavor",
    "owned_hours",
    "borrowed_hours",
    "direct_hours",
)


def hours_table(usage: ListGroupUsageResponse, daily: bool) -> RenderableType:
    days = f"from {usage.since} to {usage.until}, in UTC"
    if not usage.rows:
        return Text(nothing_used(usage))
    table = borderless_table()
    for heading in ("GROUP", "PARENT", "RESOURCE", *["DAY"] * daily):
        table.add_column(heading, overflow="fold")
    for heading in ("OWNED", "BORROWED", "TOTAL", "DIRECT"):
        table.add_column(heading, justify="right", no_wrap=True)
    for row in usage.rows:
        unit, suffix = (2**30, " (GiB)") if counts_bytes(row.resource) else (1, "")
        resource = "@".join(filter(None, (row.resource, row.flavor))) + suffix
        names = (SHOWN_AS.get(row.group, row.group), row.parent, resource, *[row.day] * daily)
        hours = (row.owned_hours, row.borrowed_hours, row.owned_hours + row.borrowed_hours, row.direct_hours)
        table.add_row(*(Text(one_line(name)) for name in names), *(_hours(each / unit) for each in hours))
    return Group(Text(f"Resource-hours {days}."), Text(_PARENTS), "", table)


def nothing_used(usage: ListGroupUsageResponse) -> str:
    return f"Nothing was used from {usage.since} to {usage.until}, in UTC, or fairweir was not counting then."


def write_csv(usage: ListGroupUsageResponse, file: TextIO) -> None:
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(_COLUMNS)
    for row in usage.rows:
        names = (name_as_cell(one_line(each)) for each in (row.group, row.parent, row.resource, row.flavor))
        hours = (f"{each:.6f}" for each in (row.owned_hours, row.borrowed_hours, row.direct_hours))
        writer.writerow((row.day or usage.since, row.day or usage.until, *names, *hours))


def _hours(hours: float) -> str:
    return "<0.01" if 0 < hours < 0.005 else f"{hours:,.2f}"
