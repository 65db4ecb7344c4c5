"""Lists, counts and amounts in words."""

from __future__ import annotations

from collections.abc import Sequence

from quota.elastic.explain.findings import MOST_NAMED
from quota.elastic.model.charge import Amounts
from quota.elastic.model.flavor import in_words
from quota.elastic.model.ties import Mark
from quota.resources import amount_text


def listed(items: Sequence[str], more: int = 0) -> str:
    *most, last = [*items, f"{more} more"] if more else items or [""]
    return f"{', '.join(most)} and {last}" if most else last


def first_few(names: Sequence[str]) -> str:
    return listed(names[:MOST_NAMED], len(names[MOST_NAMED:]))


def on_nodes(nodes: Sequence[str]) -> str:
    return f" on node{'s' * (len(nodes) > 1)} {first_few(nodes)}" if nodes else ""


def flavor_names(flavors: Sequence[str]) -> str:
    return listed([in_words(each) for each in flavors])


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def amounts_text(amounts: Amounts, is_held: bool = False) -> str:
    parts = (
        (name.as_held if is_held else name.label)
        if isinstance(name, Mark)
        else f"{amount_text(name, amount)} {name}"
        for name, amount in amounts.items()
    )
    return listed(list(dict.fromkeys(parts)))
