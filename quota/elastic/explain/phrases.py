"""Lists and counts in words."""

from __future__ import annotations

from collections.abc import Sequence


def listed(items: Sequence[str], more: int = 0) -> str:
    *most, last = [*items, f"{more} more"] if more else items or [""]
    return f"{', '.join(most)} and {last}" if most else last


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
