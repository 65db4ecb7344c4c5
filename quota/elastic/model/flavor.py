"""A flavor is a named set of nodes, such as one GPU model. `RESOURCE@FLAVOR` is a resource on those nodes."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from itertools import takewhile

from quota.caches import cached
from quota.elastic.model.charge import Amounts, Charge
from quota.resources import NO_RESOURCES, ResourceList

NO_FLAVOR = ""
"""That of a node which no flavor selects."""


@dataclass(frozen=True, slots=True)
class Flavor:
    name: str
    _: KW_ONLY
    node_labels: Mapping[str, str] = field(default_factory=dict)
    """A node has the flavor if it has all of these. Of several flavors, it has the one with the most labels."""
    order: int = 0
    """A pod that accepts several flavors tries the lowest first, and then goes by name."""
    capacity: ResourceList = NO_RESOURCES
    """By plain resource. What this leaves out is what its nodes have."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "node_labels", dict(self.node_labels))
        if not isinstance(self.capacity, ResourceList):
            object.__setattr__(self, "capacity", ResourceList(self.capacity))


def in_words(flavor: str) -> str:
    return flavor or "nodes with no flavor"


def flavored(resource: str, flavor: str) -> str:
    return f"{resource}@{flavor}"


def without_flavors(amounts: Amounts) -> dict[str, int]:
    """The amounts whose names have no `@`. Unlike `Flavors.plain_part`, it drops unknown flavors too."""
    return {name: amount for name, amount in amounts.items() if "@" not in name}


class Flavors:
    """All the flavors, and the resources that are counted by flavor. It is never changed once made."""

    def __init__(self, flavors: Iterable[Flavor] = (), named: Iterable[str] = ()) -> None:
        """`named` are resource names from quotas and capacities."""
        self.by_name = {each.name: each for each in sorted(flavors, key=lambda it: (it.order, it.name))}
        """In the order in which they are tried."""
        self._most_specific = sorted(self.by_name.values(), key=lambda each: -len(each.node_labels))
        plain = [self.plain(name) for name in named if self.plain(name) != name]
        plain += [name for each in self.by_name.values() for name in each.capacity]
        self.named = frozenset(name for name in plain if "/" not in name)
        """The resources such as cpu that are counted by flavor, because a quota or a capacity asks for that.

        Extended resources are not listed, since they always are.
        """

    def is_the_same_as(self, other: Flavors) -> bool:
        return (self.by_name, self.named) == (other.by_name, other.named)

    def plain(self, name: str) -> str:
        """`gpu` of `gpu@h100`. Any other name, or one whose flavor does not exist, is returned as it is."""
        resource, _, flavor = name.rpartition("@")
        return resource if resource and flavor in self.by_name else name

    def plain_part(self, amounts: Amounts) -> dict[str, int]:
        return {name: amount for name, amount in amounts.items() if self.plain(name) == name}

    def divides(self, resource: str) -> bool:
        """Whether a plain resource is counted by flavor."""
        return bool(self.by_name) and "@" not in resource and ("/" in resource or resource in self.named)

    def of(self, resource: str) -> list[str]:
        """A plain resource's name in each flavor."""
        return [flavored(resource, each) for each in self.by_name] if self.divides(resource) else []

    def of_node(self, labels: Mapping[str, str]) -> str:
        matching = (it.name for it in self._most_specific if it.node_labels.items() <= labels.items())
        return next(matching, NO_FLAVOR)

    def outranking(self, flavor: str) -> list[Flavor]:
        """The flavors that win over this one on a node that matches both. All of them win over `NO_FLAVOR`."""
        return list(takewhile(lambda each: each.name != flavor, self._most_specific))

    def divided_part(self, requests: ResourceList) -> Amounts:
        """The requests that are counted by flavor, under their plain names."""
        return _divided_part(self, requests) if self.by_name else {}

    def charged(self, charge: Charge, requests: ResourceList, flavors: tuple[str, ...]) -> Charge:
        """A pod's charge, given the flavors that it may run on. With just one, it is charged for that too."""
        if charge.amounts == requests.amounts:
            return _as_requested(self, requests, charge.non_preemptible, flavors)
        return self.work_out(charge, requests, flavors)

    def work_out(self, charge: Charge, requests: ResourceList, flavors: tuple[str, ...]) -> Charge:
        """`charged`, with no cache."""
        amounts = {name: n for name, n in charge.amounts.items() if "@" not in name or name in requests}
        if len(flavors) == 1 and flavors[0]:
            amounts |= {flavored(name, flavors[0]): n for name, n in self.divided_part(requests).items()}
            amounts = dict(sorted(amounts.items()))
        return Charge(amounts, charge.non_preemptible, len(flavors) > 1)

    def with_plain_totals(self, amounts: ResourceList) -> ResourceList:
        """A plain min or capacity is at least the sum of the flavored ones."""
        sums: dict[str, int] = {}
        for name, amount in amounts.amounts.items() if self.by_name else ():
            if (resource := self.plain(name)) != name:
                sums[resource] = sums.get(resource, 0) + amount
        return amounts.max(ResourceList.from_amounts(sums)) if sums else amounts


@cached(4096)
def _divided_part(flavors: Flavors, requests: ResourceList) -> Amounts:
    return {name: amount for name, amount in requests.amounts.items() if amount and flavors.divides(name)}


@cached(4096)
def _as_requested(
    flavors: Flavors, requests: ResourceList, non_preemptible: bool, among: tuple[str, ...]
) -> Charge:
    return flavors.work_out(Charge(requests.amounts, non_preemptible), requests, among)
