"""What an unquoted YAML scalar means to kubectl, whose rules are neither YAML 1.1's nor 1.2's."""

from __future__ import annotations

import re

from server.files.syntax import Bare

_WORDS: dict[str, Bare | None] = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **{
        spelling: Bare(spelling, value)
        for value, words in ((True, ("y", "yes", "on", "true")), (False, ("n", "no", "off", "false")))
        for word in words
        for spelling in (word, word.title(), word.upper())
    },
}
_OCTAL = re.compile(r"[-+]?0[0-7]+")
_INTEGER = re.compile(r"[-+]?(0|[1-9][0-9]*|0[xX][0-9a-fA-F]+|0[oO][0-7]+|0[bB][01]+)")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_LONGEST_NUMBER = 400
"""More digits than the largest float has."""


def resolve(text: str) -> Bare | str | None:
    """Dates and `1:30` are text."""
    if text in _WORDS:
        return _WORDS[text]
    if text[0] not in "0123456789+-." or len(text) > _LONGEST_NUMBER:
        return text
    digits = text.replace("_", "")
    if _OCTAL.fullmatch(digits):
        return Bare(text, int(digits, 8))
    if _INTEGER.fullmatch(digits):
        return Bare(text, int(digits, 0))
    return Bare(text, float(digits)) if _FLOAT.fullmatch(digits) else text
