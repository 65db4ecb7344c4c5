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
_NOT_FINITE = re.compile(r"[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)")
_BASE64 = re.compile(r"([A-Za-z0-9+/]{4})*([A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?")
_TAGS = {"int": (int,), "float": (int, float), "bool": (bool,), "null": (type(None),)}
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


def unreadable_scalar(text: str, tag: str | None, typed: bool) -> str | None:
    """What kubectl stops at in a scalar that is read here as text. A `typed` one is not quoted, or has a type's tag."""
    if typed and _NOT_FINITE.fullmatch(text):
        return f"{text}, which is a number that JSON lacks; write it in quotes"
    name = (tag or "").removeprefix("tag:yaml.org,2002:")
    if name in _TAGS:
        value = resolve(text)
        fits = type(value.value if isinstance(value, Bare) else value) in _TAGS[name]
    else:
        fits = name != "binary" or _BASE64.fullmatch(text.replace("\n", "")) is not None
    return None if fits else f"{text!r} as !!{name}; remove the tag"
