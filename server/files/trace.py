"""The simulator's trace: a CSV with a row for each job."""

from __future__ import annotations

import re
import sys
from decimal import Decimal
from typing import NamedTuple

from quota.resources import ResourceList
from server.files.errors import nearest
from server.files.numbers import DecimalMarks
from server.files.table import Table
from server.files.text import MIB, open_source, source_name

__all__ = ["TraceJob", "read_trace"]

MAX_FILE_SIZE = 512 * MIB
MAX_JOBS = 5_000_000
MAX_SECONDS = 10**11
"""Far above a Unix time in seconds, and below one in milliseconds."""

_REQUIRED = ("name", "quota", "submit", "duration")
_OWN = (*_REQUIRED, "priority")
_NUMBER = re.compile(r"[-+]?([0-9]{1,40}(\.[0-9]{0,40})?|\.[0-9]{1,40})([eE][-+]?[0-9]{1,3})?")
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")
_RESOURCE = re.compile(r"([a-z0-9.-]+/)?[A-Za-z0-9][A-Za-z0-9._-]*")


class TraceJob(NamedTuple):
    name: str
    """Not necessarily unique. `line` is."""
    quota: str
    submit: int
    """In milliseconds, as is `duration`."""
    duration: int
    priority: int
    requests: ResourceList
    line: int


def read_trace(source: str) -> list[TraceJob]:
    """The jobs in a file, a pipe or `-`, in the order of their rows. Raises `InputError`."""
    with open_source(source, MAX_FILE_SIZE) as text:
        table = Table(text, source_name(source), _REQUIRED)
        marks = DecimalMarks(table.delimiter)
        jobs: list[TraceJob] = []
        line = table.header_line
        try:
            reader = _RowReader(table.headings, marks)
            for line, cells in table.rows():
                if len(jobs) == MAX_JOBS:
                    raise ValueError(f"more than the limit of {MAX_JOBS:,} jobs")
                jobs.append(reader.job(cells, line))
        except ValueError as error:
            raise table.error(line, str(error)) from None
    if guess := marks.first_guess():
        raise table.error(*guess)
    if not jobs:
        raise table.error(line, "no jobs under the header")
    return jobs


class _RowReader:
    """Raises `ValueError`, with the column and the cause."""

    def __init__(self, headings: list[str], marks: DecimalMarks) -> None:
        self._marks = marks
        self._columns: dict[str, int] = {}
        for index, heading in enumerate(headings):
            if self._columns.setdefault(column := _column(heading), index) != index:
                raise ValueError(f"the column {column} is given twice")
        self._resources = {name: index for name, index in self._columns.items() if name not in _OWN}
        if not ResourceList(dict.fromkeys(self._resources, 0)):
            raise ValueError("no resource column; add one for each resource, such as cpu or nvidia.com/gpu")
        self._requests: dict[tuple[str, ...], ResourceList] = {}

    def job(self, cells: list[str], line: int) -> TraceJob:
        amounts = tuple([cells[index] for index in self._resources.values()])
        if (requests := self._requests.get(amounts)) is None:
            named = zip(self._resources, amounts, strict=True)
            requests = ResourceList({name: self._quantity(cell, name, line) for name, cell in named if cell})
            self._requests[amounts] = requests
        return TraceJob(
            self._text(cells, "name"),
            sys.intern(self._text(cells, "quota")),
            self._milliseconds(cells, "submit", line),
            self._milliseconds(cells, "duration", line),
            self._priority(cells, line),
            requests,
            line,
        )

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
        return round(seconds * 1000)

    def _priority(self, cells: list[str], line: int) -> int:
        if "priority" not in self._columns or not (cell := cells[self._columns["priority"]]):
            return 0
        priority = self._number(cell, "priority", line)
        if priority is None or not -(2**31) <= priority < 2**31 or priority != int(priority):
            raise ValueError(f"priority: {cell!r}: write a whole number that fits in 32 bits, such as 1000")
        return int(priority)

    def _number(self, cell: str, column: str, line: int) -> Decimal | None:
        text = cell if cell.isdigit() else self._marks.with_point(cell, column, line)
        return Decimal(text) if _NUMBER.fullmatch(text) else None

    def _quantity(self, cell: str, column: str, line: int) -> str:
        # Kubernetes reads a sign or a suffix by itself as zero.
        if not _NUMBER.match(text := self._marks.with_point(cell, column, line)) or text.startswith("-"):
            fix = "write an amount such as 2, 500m or 4Gi, or remove the column if it is not a resource"
            raise ValueError(f"{column}: {cell!r}: {fix}")
        return text


def _column(heading: str) -> str:
    """A heading as Kubernetes spells it. After a vendor's domain, letter case matters and is kept."""
    name = heading.lower()
    domain, slash, _ = heading.partition("/")
    if slash and domain.islower() and not name.endswith("/gpu"):
        name = heading
    elif size := re.fullmatch(r"hugepages-([0-9]+[kmg])i", name):
        name = f"hugepages-{size[1].upper()}i"
    if not _RESOURCE.fullmatch(name):
        raise ValueError(
            f"the heading {heading!r} is not a resource name; write one such as cpu, or remove it"
        )
    near = nearest(name, ("priority", "memory", "ephemeral-storage")) or {"cpus": "cpu", "mem": "memory"}.get(
        name
    )
    if near and near != name:
        raise ValueError(f"the heading {heading!r} is unknown; did you mean {near}?")
    return name
