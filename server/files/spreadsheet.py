"""Names in a CSV file that people open in a spreadsheet."""

from __future__ import annotations

import re

_MONTH = (
    "jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sept?|oct(ober)?"
    "|nov|dec|(sept|nov|dec)ember"
)
_NOT_TEXT = re.compile(rf"[^a-z].*|true|false|({_MONTH})[-./, ]*\d[-./, \d]*", re.IGNORECASE | re.DOTALL)


def name_as_cell(name: str) -> str:
    """With an apostrophe before what would be taken for a formula, a number or a date: `=1+1`, `0012` or `mar-1`."""
    return f"'{name}" if _NOT_TEXT.fullmatch(name) else name


def name_from_cell(cell: str) -> str:
    """The inverse. A spreadsheet may or may not keep the apostrophe when it saves the file."""
    return cell[1:] if cell.startswith("'") and name_as_cell(cell[1:]) == cell else cell
