"""The simulator's trace: a CSV with a row for each job."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator
from decimal import Decimal
from typing import NamedTuple

from quota.elastic.engine import MOST_MEMBERS
from quota.resources import NO_RESOURCES, ResourceList
from server.files.columns import sort_columns
from server.files.numbers import DecimalMarks
from server.files.spreadsheet import name_from_cell
from server.files.table import Table
from server.files.text import MIB, open_source, source_name

MAX_FILE_SIZE = 512 * MIB
MAX_JOBS = 5_000_000
MAX_SECONDS = 10**11
"""Far above a Unix time in seconds, and below one in milliseconds."""

_REQUIRED = ("name", "quota", "submit", "duration")
_DEADLINE = "active_deadline_seconds"
OWN_COLUMNS = (*_REQUIRED, "priority", "gang_size", "flavor", _DEADLINE)
_NUMBER = re.compile(r"[-+]?([0-9]{1,40}(\.[0-9]{0,40})?|\.[0-9]{1,40})([eE][-+]?[0-9]{1,3})?")
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


class TraceJob(NamedTuple):
    name: str
    """Not necessarily unique. `line` is."""
    quota: str
    submit: int
    """In milliseconds, as is `duration`."""
    duration: int
    priority: int
    requests: ResourceList
    """Of each of its pods."""
    line: int
    gang_size: int = 1
    flavor: str = ""
    """The only one that it accepts. Empty for any."""
    active_deadline: int | None = None
    """Milliseconds after which it is stopped, so `duration` is no longer."""

    def total(self, resource: str) -> int:
        return self.requests.amounts.get(resource, 0) * self.gang_size


def read_trace(source: str, notes: list[str] | None = None) -> list[TraceJob]:
    """The jobs in a file, a pipe or `-`, in the order of their rows. Raises `InputError`.

    What was skipped or rounded is added to `notes`.
    """
    with open_source(source, MAX_FILE_SIZE) as text:
        table = Table(text, source_name(source), _REQUIRED)
        marks = DecimalMarks(table.delimiter)
        line = table.header_line
        try:
            reader = _RowReader(table.headings, marks)
            for line, cells in table.rows():
                reader.add(cells, line)
            if not reader.jobs:
                raise ValueError("no jobs under the header")
            # Only a whole column tells whether it is a resource or text, so the amounts are read last.
            line = table.header_line
            columns = sort_columns(reader.other_headings, reader.amounts)
            requests = []
            for amounts, (_, line) in reader.amounts.items():
                requests.append(reader.requests(columns.resources, amounts, line))
        except ValueError as error:
            raise table.error(line, str(error)) from None
    if guess := marks.first_guess():
        raise table.error(*guess)
    if notes is not None:
        notes += _notes(table, columns.skipped, reader.rounded, reader.cut)
    jobs = reader.jobs
    for position, number in enumerate(reader.amounts_of_job):
        jobs[position] = jobs[position]._replace(requests=requests[number])
    return jobs


def _notes(table: Table, skipped: list[str], rounded: int, cut: int) -> Iterator[str]:
    if table.title_lines:
        yield f"Lines above the trace's header, which are skipped: {table.title_lines:,}."
    if skipped:
        yield f"Columns that hold no amounts, and are skipped: {', '.join(map(repr, skipped))}."
    if rounded:
        yield f"Times in the trace that are rounded to the millisecond: {rounded:,}."
    if cut:
        yield f"Durations in the trace that are cut to their {_DEADLINE}: {cut:,}."


class _RowReader:
    """Raises `ValueError`, with the column and the cause."""

    def __init__(self, headings: list[str], marks: DecimalMarks) -> None:
        self._marks = marks
        self._columns: dict[str, int] = {}
        for index, heading in enumerate(headings):
            if (name := heading.lower()) in OWN_COLUMNS and self._columns.setdefault(name, index) != index:
                raise ValueError(f"the column {name} is given twice")
        self._others = [index for index in range(len(headings)) if index not in self._columns.values()]
        self.other_headings = [headings[index] for index in self._others]
        self.jobs: list[TraceJob] = []
        """Without their requests."""
        self.amounts: dict[tuple[str, ...], tuple[int, int]] = {}
        """Each distinct row of cells under the other headings, with its number and its first line."""
        self.amounts_of_job: list[int] = []
        self.rounded = self.cut = 0
        self._requests: dict[tuple[str, ...], ResourceList] = {}

    def add(self, cells: list[str], line: int) -> None:
        if len(self.jobs) == MAX_JOBS:
            raise ValueError(f"more than the limit of {MAX_JOBS:,} jobs")
        amounts = tuple([cells[index] for index in self._others])
        self.amounts_of_job.append(self.amounts.setdefault(amounts, (len(self.amounts), line))[0])
        name, quota = (name_from_cell(self._text(cells, column)) for column in ("name", "quota"))
        submit, duration = (self._milliseconds(cells, column, line) for column in ("submit", "duration"))
        has_limit = _DEADLINE in self._columns and cells[self._columns[_DEADLINE]]
        limit = self._milliseconds(cells, _DEADLINE, line) if has_limit else None
        self.cut += limit is not None and limit < duration
        job = TraceJob(
            name,
            sys.intern(quota),
            submit,
            duration if limit is None else min(duration, limit),
            self._priority(cells, line),
            NO_RESOURCES,
            line,
            self._gang_size(cells, line),
            sys.intern(name_from_cell(cells[self._columns["flavor"]])) if "flavor" in self._columns else "",
            limit,
        )
        self.jobs.append(job)

    def requests(self, resources: dict[str, int], amounts: tuple[str, ...], line: int) -> ResourceList:
        """Rows that differ only in their text share one list."""
        cells = tuple([amounts[index] for index in resources.values()])
        if (requests := self._requests.get(cells)) is None:
            named = zip(resources, cells, strict=True)
            requests = ResourceList({name: self._quantity(cell, name, line) for name, cell in named if cell})
            self._requests[cells] = requests
        return requests

    def _text(self, cells: list[str], column: str) -> str:
        cell = cells[self._columns[column]]
        if not cell:
            raise ValueError(f"{column}: empty; fill in the cell or remove the row")
        if _CONTROL.search(cell):
            raise ValueError(f"{column}: {cell!r} has a line break or a control character; remove it")
        return cell

    def _milliseconds(self, cells: list[str], column: str, line: int) -> int:
        cell = self._text(cells, column)
        seconds = self._number(cell, column, line)
        if seconds is None or not 0 <= seconds <= MAX_SECONDS:
            raise ValueError(
                f"{column}: {cell!r}: write seconds, such as 90 or 1.5, from 0 to {MAX_SECONDS:,}"
            )
        milliseconds = round(seconds * 1000)
        self.rounded += milliseconds != seconds * 1000
        return milliseconds

    def _priority(self, cells: list[str], line: int) -> int:
        if "priority" not in self._columns or not (cell := cells[self._columns["priority"]]):
            return 0
        priority = self._number(cell, "priority", line)
        if priority is None or not -(2**31) <= priority < 2**31 or priority != int(priority):
            raise ValueError(f"priority: {cell!r}: write a whole number that fits in 32 bits, such as 1000")
        return int(priority)

    def _gang_size(self, cells: list[str], line: int) -> int:
        if "gang_size" not in self._columns or not (cell := cells[self._columns["gang_size"]]):
            return 1
        size = self._number(cell, "gang_size", line)
        if size is None or not 1 <= size <= MOST_MEMBERS or size != int(size):
            raise ValueError(
                f"gang_size: {cell!r}: write a whole number of pods from 1 to {MOST_MEMBERS}, or leave it empty"
            )
        return int(size)

    def _number(self, cell: str, column: str, line: int) -> Decimal | None:
        text = cell if cell.isdigit() else self._marks.with_point(cell, column, line)
        return Decimal(text) if _NUMBER.fullmatch(text) else None

    def _quantity(self, cell: str, column: str, line: int) -> str:
        # Kubernetes reads a sign or a suffix by itself as zero.
        if not _NUMBER.match(text := self._marks.with_point(cell, column, line)) or text.startswith("-"):
            fix = "write an amount such as 2, 500m or 4Gi, or remove the column if it is not a resource"
            raise ValueError(f"{column}: {cell!r}: {fix}")
        return text
