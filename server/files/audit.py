"""Collects, for `lint`, the reasons for which `kubectl apply` would refuse the files that are being read.

The readers accept more than kubectl does, and clean it up. Only they see how it was written, so they report here.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass, field

from server.files.errors import one_line

Remark = Callable[[int, str], None]
"""Takes a line, and what kubectl does not read there."""

_ENCODINGS = {
    "utf_16_le": "UTF-16 with no byte order mark",
    "utf_16_be": "UTF-16 with no byte order mark",
    "utf_32": "UTF-32",
}
_MARK = "a byte order mark inside a file, as joining files leaves it; remove it"
_TEXT = {
    # kubectl cuts a file at the lines that start with `---`, and parses the first document of each part.
    r"\r(?=---)": "the documents after a bare CR, and says nothing; save the file with LF line ends",
    r"(?m)^---[ \t]*(?=[^\s#])": "text after --- on its line; move it to the next line",
    r"\A(?:[ \t]*(?:#.*)?\r?\n)*(?=%)": "a YAML directive; remove the line",
    r"\A---.*\n(?=\ufeff)": _MARK,
    r"(?m)^(?!---).*\n(?=\ufeff)": _MARK,
    r"(?m)^[^\n#'\"\ufeff]+(?=\ufeff)": _MARK,
}
_LONGEST_LINE = 4096
"""What is kept of a piece's end, to see a pattern that goes on in the next piece."""


@dataclass
class Audit:
    rejections: dict[str, None] = field(default_factory=dict)
    """Messages in the order that they were found, each once."""
    passed_over: list[str] = field(default_factory=list)
    """Files with a manifest's suffix that gave no object."""

    def reject(self, where: str, problem: str) -> None:
        self.rejections[f"{one_line(where)}: {one_line(problem)}"] = None


class FileAudit:
    """The first line of each thing that kubectl does not read in one file."""

    def __init__(self) -> None:
        self.lines: dict[str, int] = {}
        self._end, self._lines_before = "", 0

    def remark(self, line: int, what: str) -> None:
        self.lines.setdefault(what, line)

    def watch(self, encoding: str, piece: str) -> None:
        if encoding in _ENCODINGS:
            self.remark(1, f"{_ENCODINGS[encoding]}; save the file as UTF-8")
        text = self._end + piece
        for pattern, what in _TEXT.items():
            if (what != _MARK or "\ufeff" in text) and (found := re.search(pattern, text)):
                self.remark(self._lines_before + text.count("\n", 0, found.end()) + 1, what)
        # `x#` stands for what is cut off, so that the rest is not taken for the start of a file or of a line.
        self._lines_before += text.count("\n", 0, -_LONGEST_LINE)
        self._end = text if len(text) <= _LONGEST_LINE else f"x#{text[-_LONGEST_LINE:]}"
