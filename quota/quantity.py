"""Kubernetes quantities: exact to a billionth, read and printed as the API server does."""

from __future__ import annotations

import enum
import re
from functools import lru_cache, total_ordering

MAX_LENGTH = 128
MAX_EXPONENT = 100

NANO = 10**9
_BINARY_CAP = (2**63 - 1) * NANO
_DECIMAL_SUFFIXES = ("n", "u", "m", "", "k", "M", "G", "T", "P", "E")
_BINARY_SUFFIXES = ("", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei")
_SYNTAX = re.compile(r"([+-]?)([0-9]*)(?:\.([0-9]*))?(?:([KMGTPE]i)|([numkMGTPE])|[eE]([+-]?[0-9]+))?")
_BYTE_UNIT = re.compile(r"([0-9.]+) ?([KMGTPE])(?:i?B?)", re.IGNORECASE)


class QuantityError(ValueError):
    """The value is not a Kubernetes quantity."""


class Notation(enum.Enum):
    """The family of suffixes that a quantity prints with. It plays no part in comparisons."""

    DECIMAL = enum.auto()
    BINARY = enum.auto()
    EXPONENT = enum.auto()


@total_ordering
class Quantity:
    """An immutable amount such as `500m`, `8Gi` or `129e6`. Sums never overflow or round."""

    __slots__ = ("_nanos", "_notation")
    _nanos: int
    _notation: Notation

    def __init__(self, value: str | int | float | Quantity = 0) -> None:
        if isinstance(value, Quantity):
            self._nanos, self._notation = value._nanos, value._notation
        elif isinstance(value, str):
            self._nanos, self._notation = _parse(value)
        elif isinstance(value, int | float) and not isinstance(value, bool):
            if abs(value) >= 10**MAX_LENGTH:
                raise QuantityError(f"a quantity has at most {MAX_LENGTH} characters")
            self._nanos, self._notation = _parse(repr(value))
        else:
            raise QuantityError(f"expected a quantity such as 500m or 4Gi, got {type(value).__name__}")

    @property
    def value(self) -> int:
        """Whole units, rounded away from zero."""
        return _divide_outwards(self._nanos, NANO)

    @property
    def milli_value(self) -> int:
        """Thousandths, rounded away from zero."""
        return _divide_outwards(self._nanos, NANO // 1000)

    def rounded_up(self, step: Quantity) -> Quantity:
        """The nearest multiple of `step`, away from zero."""
        return from_nanos(_divide_outwards(self._nanos, step._nanos) * step._nanos, self._notation)

    def __add__(self, other: Quantity) -> Quantity:
        return from_nanos(self._nanos + other._nanos, self._notation if self._nanos else other._notation)

    def __sub__(self, other: Quantity) -> Quantity:
        return self + -other

    def __neg__(self) -> Quantity:
        return from_nanos(-self._nanos, self._notation)

    def __mul__(self, times: int) -> Quantity:
        return from_nanos(self._nanos * times, self._notation)

    def __floordiv__(self, other: Quantity) -> int:
        return self._nanos // other._nanos

    def __bool__(self) -> bool:
        return self._nanos != 0

    def __eq__(self, other: object) -> bool:
        return self._nanos == other._nanos if isinstance(other, Quantity) else NotImplemented

    def __lt__(self, other: Quantity) -> bool:
        return self._nanos < other._nanos

    def __hash__(self) -> int:
        return hash(self._nanos)

    def __str__(self) -> str:
        return _format(self._nanos, self._notation)

    def __repr__(self) -> str:
        return f"Quantity({str(self)!r})"


def from_nanos(nanos: int, notation: Notation) -> Quantity:
    quantity = object.__new__(Quantity)
    quantity._nanos, quantity._notation = nanos, notation
    return quantity


def _divide_outwards(dividend: int, divisor: int) -> int:
    return dividend // divisor if dividend < 0 else -(-dividend // divisor)


@lru_cache(maxsize=4096)
def _parse(text: str) -> tuple[int, Notation]:
    if len(text) > MAX_LENGTH:
        raise QuantityError(f"a quantity has at most {MAX_LENGTH} characters, and this has {len(text)}")
    match = _SYNTAX.fullmatch(text) if text else None
    if match is None:
        raise QuantityError(f"{text!r} is not a quantity: {_advice(text)}")
    sign, whole, fraction, binary, decimal, exponent = match.groups("")
    digits, power, notation = int(whole + fraction or "0"), 9 - len(fraction), Notation.DECIMAL
    if binary:
        digits, notation = digits * 1024 ** _BINARY_SUFFIXES.index(binary), Notation.BINARY
    elif exponent:
        if abs(int(exponent)) > MAX_EXPONENT:
            raise QuantityError(f"{text!r} is out of range: an exponent is at most {MAX_EXPONENT}")
        power, notation = power + int(exponent), Notation.EXPONENT
    else:
        power += 3 * _DECIMAL_SUFFIXES.index(decimal) - 9
    nanos = digits * 10**power if power >= 0 else _divide_outwards(digits, 10**-power)
    if binary:
        nanos = min(nanos, _BINARY_CAP)
    return -nanos if sign == "-" else nanos, notation


def _advice(text: str) -> str:
    if match := _BYTE_UNIT.fullmatch(text):
        number, letter = match[1], match[2].upper()
        return f"write {number}{letter}i (powers of 1024) or {number}{letter.replace('K', 'k')} (of 1000)"
    return "write a number with an optional suffix, such as 2, 0.5, 500m or 4Gi"


def _format(nanos: int, notation: Notation) -> str:
    if not nanos:
        return "0"
    if notation is Notation.BINARY and nanos % NANO == 0 and abs(nanos) >= 1024 * NANO:
        number, step = _strip(nanos // NANO, 1024, len(_BINARY_SUFFIXES) - 1)
        return f"{number}{_BINARY_SUFFIXES[step]}"
    if notation is Notation.EXPONENT:
        number, step = _strip(nanos, 1000, (MAX_EXPONENT + 9) // 3)
        return f"{number}e{3 * step - 9}" if step != 3 else str(number)
    number, step = _strip(nanos, 1000, len(_DECIMAL_SUFFIXES) - 1)
    return f"{number}{_DECIMAL_SUFFIXES[step]}"


def _strip(number: int, base: int, most: int) -> tuple[int, int]:
    """Divide by `base` for as long as that is exact, at most `most` times."""
    steps = 0
    while steps < most and number % base == 0:
        number, steps = number // base, steps + 1
    return number, steps
