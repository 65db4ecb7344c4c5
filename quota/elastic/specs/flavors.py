"""The rules that flavors must keep."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Iterator

from quota.elastic.model.errors import InUseError, InvalidError
from quota.elastic.model.flavor import Flavor
from quota.elastic.state.quota_state import QuotaState

MOST_FLAVORS = 64
"""Every group has an account for each flavor of each resource that it counts."""
_NAME = re.compile(r"[a-z0-9]([a-z0-9.-]{0,61}[a-z0-9])?")


def problems_of(flavor: Flavor) -> Iterator[str]:
    if not _NAME.fullmatch(flavor.name):
        yield "a name is 1 to 63 lower-case letters, digits, '-' and '.', with a letter or digit at each end"
    for resource in flavor.capacity:
        if "@" in resource:
            yield f"capacity.{resource}: name the plain resource, with no flavor"
    for resource in flavor.capacity.negative_names():
        yield f"capacity.{resource}: {flavor.capacity[resource]} is negative"


def flavors_in_use(state: QuotaState) -> dict[str, str]:
    """By flavor: the first group that names it."""
    named: dict[str, str] = {}
    for group in state.tree:
        for name in group.spec.resource_names():
            if state.flavors.plain(name) != name:
                named.setdefault(name.rpartition("@")[2], group.name)
    return named


def require_valid_flavors(state: QuotaState, flavors: Collection[Flavor]) -> None:
    names = Counter(each.name for each in flavors)
    if len(names) > MOST_FLAVORS:
        raise InvalidError(f"there can be at most {MOST_FLAVORS} flavors, and {len(names)} are given")
    for flavor in flavors:
        for problem in (*problems_of(flavor), *["it is given twice"] * (names[flavor.name] > 1)):
            raise InvalidError(f"flavor {flavor.name!r}: {problem}")
    for name, group in sorted(flavors_in_use(state).items()):
        if name not in names:
            raise InUseError(f"flavor {name} is named by group {group}")
