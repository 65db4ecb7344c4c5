"""A CSV as spreadsheets save it: finds the delimiter and the header, and gives rows that match the header."""

from __future__ import annotations

import csv
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence

from server.files.errors import InputError
from server.files.text import MIB

MAX_LINE_LENGTH = MIB
HEADER_WITHIN = 50
"""Lines, which leaves room for a title and notes above the header."""

_DELIMITERS = ",;\t|"
_DECLARATION = re.compile(r'"?sep=([^"\s])', re.IGNORECASE)
_NUMBER = re.compile(r"[0-9][0-9.,]*")


class Table:
    """The rows under the first line that has all the `required` headings, in any letter case."""

    def __init__(self, text: Iterator[str], source: str, required: Sequence[str]) -> None:
        self._source = source
        lines = self._lines(text)
        start = list(itertools.islice(lines, HEADER_WITHIN))
        self.header_line, self.delimiter = self._find_header(start, required)
        self._header = _split(start[self.header_line - 1], self.delimiter)
        self.headings = [heading for heading in self._header if heading]
        self._rest = itertools.chain(start[self.header_line :], lines)
        self.title_lines = 0
        """How many lines above the header have text, which is not read."""
        for line, above in enumerate(start[: self.header_line - 1], 1):
            cells = list(filter(None, _split(above, self.delimiter)))
            self.title_lines += bool(cells) and not _DECLARATION.match(above)
            if len(cells) >= len(required) and sum(bool(_NUMBER.fullmatch(cell)) for cell in cells) > 1:
                raise self.error(
                    line, f"a row is above the header, on line {self.header_line}; move it below"
                )

    def error(self, line: int, problem: str) -> InputError:
        return InputError(f"{self._source}:{line}: {problem}")

    def rows(self) -> Iterator[tuple[int, list[str]]]:
        """Each row's line, and its cell under each heading. Empty rows and repeated headers are left out."""
        header = self._header
        named = [index for index, heading in enumerate(header) if heading]
        reader = csv.reader(self._rest, delimiter=self.delimiter, skipinitialspace=True, strict=True)
        while True:
            line = self.header_line + reader.line_num + 1
            try:
                row = [cell.strip() for cell in next(reader)]
            except StopIteration:
                return
            except csv.Error as error:
                raise self.error(line, f"not valid CSV: {error}; check the quotes in this row") from None
            if not any(row) or row == header:
                continue
            # A stray decimal comma shifts the cells after it, and may push out nothing but an empty one.
            if len(row) <= named[-1] or (len(row) > len(header) and self.delimiter == ","):
                fix = "give every row one cell for each column, and write 0,5 as 0.5"
                raise self.error(line, f"the header has {len(header)} cells and this row {len(row)}; {fix}")
            cells = row if len(row) == len(named) else [row[index] for index in named]
            if cells is not row:
                self._check_unnamed(row, line)
            yield line, cells

    def _check_unnamed(self, row: list[str], line: int) -> None:
        for column, (cell, heading) in enumerate(itertools.zip_longest(row, self._header), 1):
            if cell and not heading:
                raise self.error(line, f"{cell!r} is in column {column}, which has no heading; give it one")

    def _find_header(self, lines: list[str], required: Sequence[str]) -> tuple[int, str]:
        declared = _DECLARATION.match(lines[0]) if lines else None
        closest, missing = 1, list(required)
        for line, text in enumerate(lines, 1):
            for delimiter in (declared[1] if declared else "") + _DELIMITERS:
                headings = {cell.lower() for cell in _split(text, delimiter)}
                absent = [name for name in required if name not in headings]
                if not absent:
                    return line, delimiter
                if len(absent) < len(missing):
                    closest, missing = line, absent
        problem = f"the header lacks {', '.join(missing)}" if len(missing) < len(required) else "no header"
        raise self.error(closest, f"{problem}; it needs the columns {', '.join(required)}")

    def _lines(self, text: Iterable[str]) -> Iterator[str]:
        count, unfinished = 0, ""
        for piece in text:
            lines = (unfinished + piece).split("\n")
            if len(lines[0]) > MAX_LINE_LENGTH:
                raise self.error(
                    count + 1, f"a line is longer than the limit of {MAX_LINE_LENGTH // MIB} MiB"
                )
            unfinished = lines.pop()
            count += len(lines)
            yield from (f"{line}\n" for line in lines)
        if unfinished:
            yield unfinished


def _split(line: str, delimiter: str) -> list[str]:
    """One line by itself, so that a stray quote in a title cannot swallow the header."""
    try:
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    except csv.Error:
        return []
    return [cell.strip() for cell in cells]
