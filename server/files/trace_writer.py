"""Writes a trace row by row, so that the file is a whole trace at every moment."""

from __future__ import annotations

import csv
import io
import os
import shutil
import tempfile
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from server.files.columns import resource_of
from server.files.spreadsheet import name_as_cell
from server.files.trace import MAX_FILE_SIZE, MAX_JOBS, OWN_COLUMNS, TraceJob

MOST_RESOURCES = 64
"""Any pod can make up a resource's name."""
_FULL = 0.9
"""Of the reader's limits. The rest is for the jobs that still run."""


class TraceWriter:
    """Raises `OSError`. It never replaces a file that was there before."""

    def __init__(self, path: Path) -> None:
        self._path, self._resources = path, ["cpu", "memory"]
        self.jobs = 0
        self.left_out: set[str] = set()
        """Some of the resources that got no column."""
        with path.open("xb") as file:
            self._size = file.write(self._header(self._resources))

    @property
    def is_full(self) -> bool:
        return self.jobs >= _FULL * MAX_JOBS or self._size >= _FULL * MAX_FILE_SIZE

    def add(self, jobs: Sequence[TraceJob]) -> None:
        """All or none of them. A resource that is new gets a column first."""
        if not jobs:
            return
        self._add_columns({name for job in jobs for name in job.requests.without_zeros()})
        rows = _as_csv(map(self._cells, jobs))
        try:
            with self._path.open("r+b") as file:
                file.seek(self._size)
                file.write(rows)
        except OSError:
            with suppress(OSError):
                os.truncate(self._path, self._size)
            raise
        self.jobs, self._size = self.jobs + len(jobs), self._size + len(rows)

    def _cells(self, job: TraceJob) -> list[object]:
        amounts = job.requests.without_zeros().to_strings()
        return [
            name_as_cell(job.name),
            name_as_cell(job.quota),
            _seconds(job.submit),
            _seconds(job.duration),
            job.priority,
            job.gang_size,
            job.flavor and name_as_cell(job.flavor),
            "" if job.active_deadline is None else _seconds(job.active_deadline),
            *(amounts.get(name, "") for name in self._resources),
        ]

    def _add_columns(self, names: set[str]) -> None:
        resources = list(self._resources)
        for name in sorted(names.difference(resources)):
            if len(resources) < MOST_RESOURCES and _is_read_back(name):
                resources.append(name)
            elif len(self.left_out) < MOST_RESOURCES:
                self.left_out.add(name)
        if not (new := len(resources) - len(self._resources)):
            return
        with tempfile.TemporaryDirectory(dir=self._path.parent) as folder:
            wider = Path(folder, self._path.name)
            with self._path.open("rb") as old, wider.open("wb") as file:
                next(old, None)
                file.write(self._header(resources))
                file.writelines(line[:-1] + b"," * new + b"\n" for line in old)
            shutil.copymode(self._path, wider)
            wider.replace(self._path)
        self._resources, self._size = resources, self._path.stat().st_size

    @staticmethod
    def _header(resources: Sequence[str]) -> bytes:
        return _as_csv([[*OWN_COLUMNS, *resources]])


def _is_read_back(name: str) -> bool:
    try:
        return resource_of(name) == name and name not in OWN_COLUMNS
    except ValueError:
        return False


def _as_csv(rows: Iterable[Sequence[object]]) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue().encode()


def _seconds(milliseconds: int) -> str:
    return f"{milliseconds // 1000}.{milliseconds % 1000:03}".rstrip("0").removesuffix(".")
