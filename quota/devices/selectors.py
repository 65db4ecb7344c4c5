"""Evaluates the CEL expressions with which classes and claims select devices."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from functools import lru_cache, partial
from typing import Any

from quota.objects.devices import Attribute, DeviceSelector, DeviceTraits
from quota.quantity import Quantity

MOST_CHARACTERS = 1024
_MOST_WITH_A_LOOP = 256
"""A loop's cost is the length of its list times that of its body, in which each `device` may be a copy of it."""
_MOST_SUMS = 8
"""Each copies the list or text so far."""
_LOOP = re.compile(r"\b(all|exists|exists_one|existsOne|map|filter)\b\s*(?:\(|//)")
_MOST_IN_PATTERNS = 128
_PLAIN_PATTERN = re.compile(r"""matches\(\s*(["'])((?:[\w .*+?^$|()/:-]|\[[\w.-]+\])*)\1\s*\)""", re.ASCII)
"""The library compiles a pattern for every device, which for a range over all of Unicode can take a second."""
_DOMAIN = re.compile(r"""(?:attributes|capacity)\s*\[\s*["']([\w.-]+)["']""")
_VERSION = re.compile(r"(\d+)\.(\d+)\.(\d+)(?:-([\w.-]+))?(?:\+.*)?")


class SelectorError(ValueError):
    """A selector cannot be evaluated. The message says why."""


class SelectableDevice:
    """One device, as selectors see it. Each expression is evaluated once for it."""

    def __init__(self, driver: str, device: DeviceTraits) -> None:
        self._driver, self._device = driver, device
        self._maps: dict[str, dict[str, dict[str, object]]] = {}
        self._results: dict[str, bool] = {}

    def matches(self, selectors: Iterable[DeviceSelector]) -> bool:
        """As in the scheduler, a selector is not evaluated for a device that an earlier one has ruled out."""
        for expression in (each.cel.expression for each in selectors):
            if expression not in self._results:
                self._results[expression] = self._evaluate(expression)
            if not self._results[expression]:
                return False
        return True

    def _evaluate(self, expression: str) -> bool:
        program = _compile(expression)
        if isinstance(program, str):
            raise SelectorError(program)
        try:
            # In Kubernetes, a domain that the device does not have is an empty map.
            absent: dict[str, dict[str, object]] = {each: {} for each in program.domains}
            maps = {name: absent | domains for name, domains in self._by_domain().items()}
            shared = self._device.allow_multiple_allocations
            result = program.run({"driver": self._driver, "allowMultipleAllocations": shared, **maps})
        except KeyError as error:
            raise SelectorError(f"a device of {self._driver} has no {error}") from None
        except Exception as error:  # The library raises whichever built-in error is nearest to CEL's.
            raise SelectorError(_first_sentence(error)) from None
        if not isinstance(result, bool):
            raise SelectorError("its result is neither true nor false")
        return result

    def _by_domain(self) -> dict[str, dict[str, dict[str, object]]]:
        if not self._maps:
            attributes, capacity = self._device.attributes or {}, self._device.capacity or {}
            self._maps = {
                "attributes": self._split((name, _value(each)) for name, each in attributes.items()),
                "capacity": self._split((name, _quantity(each.value)) for name, each in capacity.items()),
            }
        return self._maps

    def _split(self, entries: Iterable[tuple[str, object]]) -> dict[str, dict[str, object]]:
        domains: dict[str, dict[str, object]] = {}
        for qualified, value in entries:
            domain, _, name = qualified.rpartition("/")
            domains.setdefault(domain or self._driver, {})[name] = value
        return domains


class _Program:
    def __init__(self, expression: str) -> None:
        import cel  # It takes a tenth of a second, and most clusters have no use for it.

        self._program, self.domains = cel.compile(expression), _DOMAIN.findall(expression)
        self._context = cel.Context(functions={name: partial(self._call, name) for name in _FUNCTIONS})
        self._failure = ""

    def run(self, device: dict[str, object]) -> object:
        self._failure = ""
        self._context.add_variable("device", device)
        try:
            return self._program.execute(self._context)
        finally:
            if self._failure:
                raise SelectorError(self._failure)

    def _call(self, name: str, *arguments: object) -> object:
        """The library would log an exception, once for each device."""
        try:
            return _FUNCTIONS[name](*arguments)
        except (ArithmeticError, TypeError, ValueError):
            self._failure = self._failure or f"{name} is given something that it does not take"
            return None


@lru_cache(maxsize=512)
def _compile(expression: str) -> _Program | str:
    """The program, or why there is none."""
    try:
        return _too_costly(expression) or _Program(expression)
    except ValueError:
        return "its syntax is wrong, or is an extension of CEL that fairweir lacks"


def _too_costly(expression: str) -> str:
    """An evaluation cannot be interrupted, so what could take long is not begun."""
    loops = _LOOP.findall(expression)
    if len(expression) > MOST_CHARACTERS:
        return f"it is longer than {MOST_CHARACTERS} characters"
    if expression.count("+") > _MOST_SUMS:
        return f"it has `+` more than {_MOST_SUMS} times"
    if len(loops) > 1:
        return "it has more than one macro that loops"
    if "map" in loops:
        return "it has the macro `map`"
    if loops and len(expression) > _MOST_WITH_A_LOOP:
        return f"it has a macro that loops and is longer than {_MOST_WITH_A_LOOP} characters"
    patterns = [found[2] for found in _PLAIN_PATTERN.finditer(expression)]
    if len(patterns) != expression.count("matches") or sum(map(len, patterns)) > _MOST_IN_PATTERNS:
        return "a pattern for `matches` is not short and plain"
    if patterns and loops:
        return "it has `matches` beside a macro that loops"
    return ""


def _first_sentence(error: Exception) -> str:
    return str(error).partition(". ")[0].partition("\n")[0][:200]


def _value(attribute: Attribute) -> object:
    if attribute.version is not None:
        return _version(attribute.version)
    return next((it for it in (attribute.number, attribute.flag, attribute.string) if it is not None), None)


@lru_cache(maxsize=1024)
def _quantity(text: str | int | float) -> float:
    return Quantity(text).milli_value / 1000


def _version(text: str) -> str:
    """As text that sorts as versions do: `1.10.0` after `1.9.0`, and that after `1.9.0-rc.1`."""
    if not (found := _VERSION.fullmatch(text)):
        raise ValueError(f"{text!r} is not a semantic version")
    parts = [*found.groups()[:3], *(found[4] or "~").split(".")]
    return " ".join(each.rjust(20, "!") if each.isdigit() else each for each in parts)


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "quantity": _quantity,
    "semver": _version,
    "compareTo": lambda one, other: (one > other) - (one < other),
    "isGreaterThan": lambda one, other: one > other,
    "isLessThan": lambda one, other: one < other,
    "asInteger": int,
    "lowerAscii": str.lower,
    "upperAscii": str.upper,
}
"""Those of Kubernetes' additions to CEL that selectors commonly use."""
