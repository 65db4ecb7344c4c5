"""Lists and counts in words."""

from __future__ import annotations

from collections.abc import Sequence

from quota.elastic.model.flavor import in_words


def listed(items: Sequence[str], more: int = 0) -> str:
    *most, last = [*items, f"{more} more"] if more else items or [""]
    return f"{', '.join(most)} and {last}" if most else last


def flavor_names(flavors: Sequence[str]) -> str:
    return listed([in_words(each) for each in flavors])


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
