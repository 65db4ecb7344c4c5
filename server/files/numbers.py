"""Numbers in a spreadsheet's cells, whose decimal mark depends on where the file was saved."""

from __future__ import annotations

import re

_GROUPED = re.compile(r"[-+]?[0-9]{1,3}([.,'\u2019\s])[0-9]{2,3}(\1[0-9]{2,3})*([.,][0-9]+)?[A-Za-z]*")
_FRACTION = re.compile(r"[-+]?[0-9]*([.,])[0-9]+([eE][-+]?[0-9]+|[A-Za-z]*)")
_THOUSANDS_OR_FRACTION = re.compile(r"[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}[A-Za-z]*")


class DecimalMarks:
    """Reads a lone point or comma as the decimal mark, and afterwards tells where that was only a guess."""

    def __init__(self, delimiter: str) -> None:
        self._delimiter = delimiter
        self._proven: set[tuple[str, str]] = set()
        """Each column and mark for which a value such as `0,5` leaves no doubt."""
        self._doubtful: dict[tuple[str, str], tuple[int, str]] = {}
        """The first line and value such as `1,234`, for each column and mark."""

    def with_point(self, cell: str, column: str, line: int) -> str:
        """The cell with a decimal point. Raises `ValueError` if it has thousands separators."""
        if fraction := _FRACTION.fullmatch(cell):
            if _THOUSANDS_OR_FRACTION.fullmatch(cell):
                self._doubtful.setdefault((column, fraction[1]), (line, cell))
            else:
                self._proven.add((column, fraction[1]))
            return cell.replace(",", ".")
        if _GROUPED.fullmatch(cell):
            raise ValueError(f"{column}: {cell!r} has thousands separators; format the column without them")
        return cell

    def first_guess(self) -> tuple[int, str] | None:
        """The line and the problem of the first value that the whole file leaves open."""
        marks = {mark for _, mark in self._proven}
        for (column, mark), (line, cell) in self._doubtful.items():
            usual = mark == "." and self._delimiter == ","
            if marks <= {mark} and (usual or (column, mark) in self._proven):
                continue
            whole = cell.replace(mark, "")
            fraction = re.sub(r"[.,][0-9]{3}", r"\g<0>0", cell)
            return line, f"{column}: {cell!r} is ambiguous; write {whole} or, for a fraction, {fraction}"
        return None
