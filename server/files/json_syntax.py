"""JSON text to values: one document, several in a row, or an array, with the line that each starts on."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any, NoReturn

from server.files.errors import InputError
from server.files.syntax import MAX_DEPTH, MAX_OBJECT_SIZE, TOO_DEEP, TOO_LARGE, Bare, Parsed

_START = re.compile(r'\s*(\[\s*)?\{\s*"')
_SPACE = re.compile(r"[ \t\n]*")


def is_json(start: str) -> bool:
    """Whether a text that starts so is JSON, and not YAML's flow style or JSON documents between `---`."""
    return _START.match(start) is not None and "\n---" not in start


def parse_json(text: Iterator[str], source: str) -> Iterator[Parsed]:
    return _Parser(text, source).documents()


class _Refused(Exception):
    """Valid to Python's decoder, but not here."""


def _mapping(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping = dict(pairs)
    if len(mapping) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise _Refused(f"the key {key!r} is given twice")
    return mapping


def _constant(text: str) -> NoReturn:
    raise _Refused(f"not valid JSON: {text} is not a number")


_DECODER = json.JSONDecoder(
    object_pairs_hook=_mapping, parse_float=lambda text: Bare(text, float(text)), parse_constant=_constant
)


def _too_deep(value: Any) -> bool:
    level = [value] if type(value) in (dict, list) else []
    for _ in range(MAX_DEPTH):
        if not level:
            break
        level = [
            child
            for parent in level
            for child in (parent.values() if type(parent) is dict else parent)
            if type(child) is dict or type(child) is list
        ]
    return bool(level)


class _Parser:
    """Walks a document's top level and its `items`, and leaves all below them to the standard decoder."""

    def __init__(self, text: Iterator[str], source: str) -> None:
        self._text, self._source = text, source
        self._window, self._at, self._line = "", 0, 1
        self._size = 0
        """Of the values read for the current object."""

    def documents(self) -> Iterator[Parsed]:
        while first := self._peek():
            line, fields = self._line, dict[str, Any]()
            self._size = 0
            if first == "[":
                yield from self._items(fields)
                yield Parsed(line, [])
                continue
            for _ in self._members("{", "}"):
                if self._peek() != '"':
                    self._fail("not valid JSON: expected a key in double quotes")
                key = self._value()
                if key in fields:
                    self._fail(f"the key {key!r} is given twice")
                self._expect(":")
                if key == "items" and self._peek() == "[":
                    yield from self._items(fields)
                    fields[key] = []
                else:
                    fields[key] = self._value()
            yield Parsed(line, fields)

    def _items(self, within: dict[str, Any]) -> Iterator[Parsed]:
        for _ in self._members("[", "]"):
            self._peek()
            yield Parsed(self._line, self._value(), within)
            self._size = 0

    def _members(self, opening: str, closing: str) -> Iterator[None]:
        self._expect(opening)
        if self._peek() != closing:
            yield
            while self._peek() == ",":
                self._at += 1
                yield
        self._expect(closing)

    def _value(self) -> Any:
        self._peek()
        try:
            value, end = _DECODER.raw_decode(self._window, self._at)
        except json.JSONDecodeError as error:
            cut_off = error.msg.startswith("Unterminated") or error.pos - self._at > MAX_OBJECT_SIZE
            if cut_off and len(self._window) - self._at > MAX_OBJECT_SIZE:
                self._fail(TOO_LARGE)
            self._advance(error.pos)
            self._fail(f"not valid JSON: {error.msg[0].lower()}{error.msg[1:].removesuffix(' at')}")
        except _Refused as error:
            self._fail(f"{error}, in the value that starts here")
        except ValueError:
            self._fail("a number has too many digits")
        except RecursionError:
            self._fail(TOO_DEEP)
        self._size += end - self._at
        if self._size > MAX_OBJECT_SIZE:
            self._fail(TOO_LARGE)
        if _too_deep(value):
            self._fail(TOO_DEEP)
        self._advance(end)
        return value

    def _peek(self) -> str:
        """The next character that is not a space, with the largest object's worth in view after it."""
        while True:
            if len(self._window) - self._at <= MAX_OBJECT_SIZE:
                self._refill()
            space = _SPACE.match(self._window, self._at)
            if space is None or not space[0]:
                return self._window[self._at : self._at + 1]
            self._advance(space.end())

    def _refill(self) -> None:
        pieces, size = [], len(self._window) - self._at
        while size < 2 * MAX_OBJECT_SIZE and (piece := next(self._text, "")):
            pieces.append(piece)
            size += len(piece)
        if pieces:
            self._window, self._at = "".join([self._window[self._at :], *pieces]), 0

    def _advance(self, to: int) -> None:
        self._line += self._window.count("\n", self._at, to)
        self._at = to

    def _expect(self, mark: str) -> None:
        if (found := self._peek()) != mark:
            wanted = f"',' or {mark!r}" if mark in "]}" else repr(mark)
            self._fail(f"not valid JSON: expected {wanted}, found {repr(found) if found else 'the end'}")
        self._at += 1

    def _fail(self, problem: str) -> NoReturn:
        raise InputError(f"{self._source}:{self._line}: {problem}") from None
