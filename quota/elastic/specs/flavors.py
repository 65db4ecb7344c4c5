"""The rules that flavors must keep, and the names that refer to them."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from difflib import get_close_matches
from functools import reduce
from itertools import starmap
from operator import and_

from quota.elastic.model.errors import InUseError, InvalidError
from quota.elastic.model.flavor import Flavor, Flavors
from quota.elastic.model.spec import QuotaSpec, amounts_by_field, resources_named
from quota.elastic.state.quota_state import QuotaState

MOST_FLAVORS = 64
"""Every group has an account for each flavor of each resource that it counts."""
_NAME = re.compile(r"[a-z0-9]([a-z0-9.-]{0,61}[a-z0-9])?")


def problems_of(flavor: Flavor) -> Iterator[str]:
    if not _NAME.fullmatch(flavor.name):
        yield "a name is 1 to 63 lower-case letters, digits, '-' and '.', with a letter or digit at each end"
    if not -(2**31) <= flavor.order < 2**31:
        yield f"order: {flavor.order} does not fit in 32 bits"
    for resource in flavor.capacity:
        if "@" in resource:
            yield f"capacity.{resource}: name the plain resource, with no flavor"
    for resource in flavor.capacity.negative_names():
        yield f"capacity.{resource}: {flavor.capacity[resource]} is negative"


def flavors_named(resources: Iterable[str]) -> list[str]:
    """Whether they exist or not, sorted."""
    return sorted({name.rpartition("@")[2] for name in resources if "@" in name})


def flavors_in_use(state: QuotaState) -> dict[str, str]:
    """By flavor: the first group that names it."""
    named: dict[str, str] = {}
    for group in state.tree:
        for name in flavors_named(resources_named(group.spec)):
            if name in state.flavors.by_name:
                named.setdefault(name, group.name)
    return named


def why_emptied(state: QuotaState, edited: Flavor) -> str:
    """An edit that takes all the nodes from a flavor in use is probably a typo, and would lift every max of it."""
    old, nodes = state.flavors.by_name.get(edited.name), state.nodes
    if old is None or old.node_labels == edited.node_labels or not nodes.of_flavor(edited.name):
        return ""
    if reduce(and_, starmap(nodes.having, edited.node_labels.items()), -1):
        return ""
    group = flavors_in_use(state).get(edited.name)
    return (
        f"nodeLabels: no node has these, so the limits of {group} would stop applying to its nodes"
        if group
        else ""
    )


def no_such_flavor(name: str, known: Collection[str]) -> str:
    if near := get_close_matches(name.lower(), known, 1):
        return f"there is no flavor {name!r}; did you mean {near[0]}?"
    return f"there is no flavor {name!r}" + f"; the flavors are {', '.join(sorted(known))}" * bool(known)


def unknown_flavor(resource: str, flavors: Flavors) -> str:
    """What is wrong with a resource name that has an `@`, if anything."""
    plain, at, name = resource.rpartition("@")
    if at and (not plain or "@" in plain):
        return "write RESOURCE@FLAVOR, such as nvidia.com/gpu@h100"
    return no_such_flavor(name, flavors.by_name) if at and name not in flavors.by_name else ""


def unknown_flavors(spec: QuotaSpec, flavors: Flavors) -> Iterator[tuple[str, str]]:
    """The first field that has each such name, and the problem."""
    seen = set[str]()
    for field, resources in amounts_by_field(spec).items():
        for resource in resources:
            if resource not in seen and (problem := unknown_flavor(resource, flavors)):
                seen.add(resource)
                yield f"{field}.{resource}", problem


def lack_of_flavor(spec: QuotaSpec, flavors: Flavors) -> str:
    """The first unknown flavor that it names. Its pods must wait, as it is not known which nodes its limits cover."""
    return next((f"{field}: {problem}" for field, problem in unknown_flavors(spec, flavors)), "")


def require_valid(flavors: Collection[Flavor]) -> None:
    names = Counter(each.name for each in flavors)
    if len(names) > MOST_FLAVORS:
        raise InvalidError(f"there can be at most {MOST_FLAVORS} flavors, and {len(names)} are given")
    for flavor in flavors:
        for problem in (*problems_of(flavor), *["it is given twice"] * (names[flavor.name] > 1)):
            raise InvalidError(f"flavor {flavor.name!r}: {problem}")


def require_valid_flavors(state: QuotaState, flavors: Collection[Flavor]) -> None:
    require_valid(flavors)
    names = {each.name for each in flavors}
    for name, group in sorted(flavors_in_use(state).items()):
        if name not in names:
            raise InUseError(f"flavor {name} is named by group {group}")
