"""The rights that the cache needs."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from quota.objects.kinds import Kind


def watch_rules(kinds: Iterable[Kind[Any]]) -> list[dict[str, list[str]]]:
    """A ClusterRole's rules for listing and watching just these kinds: one for each API group, sorted."""
    plurals: dict[str, set[str]] = {}
    for kind in kinds:
        plurals.setdefault(kind.group, set()).add(kind.plural)
    return [
        {"apiGroups": [group], "resources": sorted(plurals[group]), "verbs": ["list", "watch"]}
        for group in sorted(plurals)
    ]
