"""The two things that a pod takes up: its charge in its quota group, and its footprint on a node."""

from __future__ import annotations

from collections.abc import Mapping
from functools import lru_cache
from typing import TypeVar

import msgspec

from quota.resources import ResourceList

K = TypeVar("K")

Amounts = Mapping[str, int]
"""By resource: millicores for cpu, and whole units otherwise."""


class Charge(msgspec.Struct, frozen=True, gc=False):
    """What counts against a quota. Limits and shares look at this, and never at a pod's requests."""

    amounts: Amounts
    non_preemptible: bool = False


@lru_cache(maxsize=4096)
def footprint(requests: ResourceList) -> Amounts:
    """What a node must have free for a pod: its requests, and one of the node's `pods`."""
    return {name: amount for name, amount in requests.amounts.items() if amount} | {"pods": 1}


def add_amounts(totals: dict[K, int], amounts: Mapping[K, int], times: int = 1) -> None:
    """No entry is left at zero."""
    for key, amount in amounts.items():
        if total := totals.get(key, 0) + times * amount:
            totals[key] = total
        else:
            totals.pop(key, None)
