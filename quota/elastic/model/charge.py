"""The two things that a pod takes up: its charge in its quota group, and its footprint on a node."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from typing import TypeVar

import msgspec

from quota.caches import cached
from quota.elastic.model.ties import NO_TIES, Ties
from quota.resources import ResourceList

K = TypeVar("K")

Amounts = Mapping[str, int]
"""By resource: millicores for cpu, and whole units otherwise."""


class Charge(msgspec.Struct, frozen=True, gc=False):
    """What counts against a quota. Limits and shares look at this, and never at a pod's requests."""

    amounts: Amounts
    non_preemptible: bool = False
    is_open: bool = False
    """Its flavor has yet to be chosen, so it has only the plain resources."""


class Footprint(dict[str, int]):
    """What a node must have free for a pod, and how the pod is tied to others. It is never changed once made."""

    __slots__ = ("ties",)

    def __init__(self, amounts: Amounts, ties: Ties = NO_TIES) -> None:
        super().__init__(amounts)
        self.ties = ties


@cached(4096)
def footprint(requests: ResourceList, ties: Ties = NO_TIES) -> Footprint:
    """The pod's requests, and one of the node's `pods`."""
    return Footprint(
        {name: amount for name, amount in requests.amounts.items() if amount} | {"pods": 1}, ties
    )


def joint_footprint(sizes: Iterable[Footprint]) -> Footprint:
    """Of several pods on one node."""
    amounts, ties = dict[str, int](), NO_TIES
    for each in sizes:
        add_amounts(amounts, each)
        if each.ties is not NO_TIES:
            ties = Ties(*map(frozenset.union, ties, each.ties))
    return Footprint(amounts, ties)


def add_amounts(totals: dict[K, int], amounts: Mapping[K, int], times: int = 1) -> None:
    """Add to `totals` in place, and drop each entry that comes to zero."""
    for key, amount in amounts.items():
        if total := totals.get(key, 0) + times * amount:
            totals[key] = total
        else:
            totals.pop(key, None)


def remainder(whole: Mapping[K, int], parts: Collection[Mapping[K, int]]) -> dict[K, int]:
    """What the parts leave of each amount, where that is above zero."""
    left = {}
    for key, amount in whole.items():
        for part in parts:
            amount -= part.get(key, 0)
        if amount > 0:
            left[key] = amount
    return left
