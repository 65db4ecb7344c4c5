"""YAML text to values, with the line that each document or list item starts on.

Values are built here from the parser's events. PyYAML's own loaders recurse in C without a limit, let the
last of two equal keys win, and forget how a scalar was written.
"""

from __future__ import annotations

from collections.abc import Generator, Iterator
from typing import Any, NamedTuple, NoReturn

import yaml

from server.files.audit import Remark
from server.files.errors import InputError
from server.files.syntax import MAX_DEPTH, MAX_OBJECT_SIZE, TOO_DEEP, TOO_LARGE, Parsed
from server.files.text import MIB
from server.files.yaml_scalars import resolve, unreadable_scalar

MAX_ALIAS_GROWTH = 20
"""How many times its own size aliases may add to a text, beyond one largest object."""

_VALUE_SIZE = 8
"""What a value counts for besides its text, so that empty ones are not free."""
_TYPED = {f"tag:yaml.org,2002:{name}" for name in ("int", "float", "bool", "null")}


def parse_yaml(text: Iterator[str], source: str, remark: Remark | None = None) -> Iterator[Parsed]:
    builder = _Builder(text, source, remark)
    try:
        yield from builder.documents()
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else builder.line
        problem = f"{error.problem}"
        if "nesting depth" in problem:
            problem = TOO_DEEP
        elif "cannot start any token" in problem or "tab character" in problem:
            problem += "; indent with spaces, not tabs, and quote text that starts with @, % or `"
        elif "mapping values are not allowed" in problem:
            problem += (
                "; check the indentation, and that an ordinary space follows each key's colon, here and above"
            )
        elif error.context_mark and error.context_mark.line + 1 != line:
            problem += f" ({error.context} from line {error.context_mark.line + 1})"
        raise InputError(f"{source}:{line}: not valid YAML: {problem}") from None
    except yaml.reader.ReaderError as error:
        raise InputError(f"{source}: not a text file: it has the character {error.character:#04x}") from None
    except (ValueError, OverflowError):
        # The pure-Python scanner lets these out for an escape or a version number that is out of range.
        raise InputError(f"{source}:{builder.line}: not valid YAML: a number is out of range") from None


class _Anchored(NamedTuple):
    value: Any
    size: int
    height: int


class _Builder:
    def __init__(self, text: Iterator[str], source: str, remark: Remark | None) -> None:
        self._text, self._source, self._remark = text, source, remark
        self._anchors: dict[str, _Anchored] = {}
        self._event: Any = None
        self._read = self._read_before_object = 0
        self._size = self._size_before_object = self._aliased = self._deepest = 0

    @property
    def line(self) -> int:
        return int(self._event.start_mark.line) + 1 if self._event else 1

    def read(self, _size: int = -1, /) -> str:
        """The parser's input. It would gather an endless scalar without giving an event."""
        if self._read - self._read_before_object > MAX_OBJECT_SIZE + MIB:
            self._fail(TOO_LARGE)
        piece = next(self._text, "")
        self._read += len(piece)
        return piece

    def documents(self) -> Iterator[Parsed]:
        self._get_event = getattr(yaml, "CBaseLoader", yaml.BaseLoader)(self).get_event
        self._next()
        while self._next() is not yaml.StreamEndEvent:
            self._anchors.clear()
            self._start_object()
            kind, line = self._next(), self.line
            value: Any
            if kind is yaml.SequenceStartEvent:
                value = yield from self._items({})
            elif kind is yaml.MappingStartEvent:
                value = {}
                for key in self._keys(value, 1):
                    listed = key == "items" and type(self._event) is yaml.SequenceStartEvent
                    value[key] = (yield from self._items(value)) if listed else self._value(1)
            else:
                value = self._value(0)
            self._next()
            yield Parsed(line, value)

    def _items(self, within: dict[str, Any]) -> Generator[Parsed, None, list[Any]]:
        while self._next() is not yaml.SequenceEndEvent:
            yield Parsed(self.line, self._value(0), within)
            self._start_object()
        return []

    def _start_object(self) -> None:
        self._read_before_object, self._size_before_object = self._read, self._size

    def _next(self) -> type:
        self._event = self._get_event()
        return type(self._event)

    def _value(self, depth: int) -> Any:
        """The value that starts at the current event, inside `depth` collections."""
        event = self._event
        if type(event) is yaml.AliasEvent:
            return self._alias(str(event.anchor), depth)
        if event.anchor is None:
            return self._build(depth)
        size, deepest, self._deepest = self._size, self._deepest, depth
        value = self._build(depth)
        self._anchors[event.anchor] = _Anchored(value, self._size - size, self._deepest - depth)
        self._deepest = max(deepest, self._deepest)
        return value

    def _build(self, depth: int) -> Any:
        event = self._event
        if type(event) is yaml.ScalarEvent:
            self._grow(_VALUE_SIZE + len(event.value), depth)
            typed = event.tag in _TYPED if event.tag else not event.style
            if self._remark and (what := unreadable_scalar(event.value, event.tag, typed)):
                self._remark(self.line, what)
            return resolve(event.value) if typed else event.value
        self._grow(_VALUE_SIZE, depth + 1)
        if type(event) is yaml.SequenceStartEvent:
            values = []
            while self._next() is not yaml.SequenceEndEvent:
                values.append(self._value(depth + 1))
            return values
        mapping: dict[str, Any] = {}
        for key in self._keys(mapping, depth + 1):
            mapping[key] = self._value(depth + 1)
        return mapping

    def _keys(self, mapping: dict[str, Any], depth: int) -> Iterator[str]:
        """Stop at the value of each key, for the caller to store. Merges go straight into `mapping`."""
        lines: dict[str, int] = {}
        while self._next() is not yaml.MappingEndEvent:
            event, line = self._event, self.line
            if type(event) is not yaml.ScalarEvent:
                self._fail("a key must be text; if this is a template with {{ }}, render it first")
            key = event.value
            if self._value(depth) is None and self._remark:
                self._remark(line, f"the key {key!r}, which is null to YAML; write it in quotes")
            if key == "<<" and not event.style:
                self._next()
                self._merge(mapping, lines, self._value(depth))
                continue
            if key in lines:
                hint = "; is a --- missing between two objects?" if key in ("apiVersion", "kind") else ""
                self._fail(f"the key {key!r} is given twice, first on line {lines[key]}{hint}")
            if key.startswith("\xa0"):
                self._fail("indented with no-break spaces, as pasted from a web page; use plain spaces")
            lines[key] = line
            self._next()
            yield key

    def _merge(self, mapping: dict[str, Any], written: dict[str, int], merged: Any) -> None:
        for other in reversed(merged) if type(merged) is list else [merged]:
            if type(other) is not dict:
                self._fail("<< merges a map or a list of maps")
            for key in written:
                if key in other and other[key] != mapping[key]:
                    # YAML lets the written key win, and kubectl the later one.
                    self._fail(f"<< would replace {key!r} of line {written[key]}; put << first in its map")
            mapping.update(other)

    def _alias(self, name: str, depth: int) -> Any:
        if (anchored := self._anchors.get(name)) is None:
            self._fail(f"*{name} needs a finished anchor &{name} earlier in the same document")
        self._aliased += anchored.size
        if self._aliased > MAX_OBJECT_SIZE + MAX_ALIAS_GROWTH * self._read:
            self._fail(f"aliases expand the text past the limit of {MAX_ALIAS_GROWTH} times its size")
        self._grow(anchored.size, depth + anchored.height)
        return anchored.value

    def _grow(self, size: int, depth: int) -> None:
        self._size += size
        if self._size - self._size_before_object > MAX_OBJECT_SIZE:
            self._fail(f"{TOO_LARGE}, with its aliases expanded" if self._aliased else TOO_LARGE)
        if depth > self._deepest:
            if depth > MAX_DEPTH:
                self._fail(TOO_DEEP)
            self._deepest = depth

    def _fail(self, problem: str) -> NoReturn:
        raise InputError(f"{self._source}:{self.line}: {problem}")
