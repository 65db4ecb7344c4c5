"""What the importers of trees have in common: their order, and their weights."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping
from graphlib import CycleError, TopologicalSorter
from typing import TypeVar

from quota.importing.draft import CannotImportError, Source
from quota.objects import Object
from quota.quantity import Quantity
from quota.resources import ResourceList

K = TypeVar("K", bound=Hashable)

_BELOW_ALL = 10**9
"""How many times smaller than any other the weight is that stands for a zero.

With only 1,000 its share of 12 cpus would be 12m, which would cost its sibling a whole pod.
"""


def parents_first(parents: Mapping[K, K | None], origins: Mapping[K, Source[Object]]) -> list[K]:
    graph = {key: [] if parent is None else [parent] for key, parent in parents.items()}
    try:
        return list(TopologicalSorter(graph).static_order())
    except CycleError as error:
        cycle = [origins[key] for key in error.args[1]]
        names = ", ".join(each.name for each in cycle[1:])
        raise CannotImportError(cycle[0], "spec", f"the parents form a cycle: {names}") from None


def whole_weights(weights: Mapping[K, Quantity], parents: Mapping[K, K | None]) -> dict[K, int]:
    """Siblings' weights in the same ratio, as whole numbers: 0.75 and 1.5 become 75 and 150.

    A group with a weight of zero would never borrow, so 0 and 2 become 1 and 2,000,000,000.
    """
    families: dict[K | None, list[K]] = {}
    for key in weights:
        families.setdefault(parents[key], []).append(key)
    whole: dict[K, int] = {}
    for family in families.values():
        scale = 1
        while any(Quantity((weights[key] * scale).value) != weights[key] * scale for key in family):
            scale *= 10
        if not all(weights[key] for key in family):
            scale *= _BELOW_ALL
        whole |= {key: max(1, (weights[key] * scale).value) for key in family}
    return whole


def for_each(resources: Iterable[str], amount: int) -> ResourceList:
    return ResourceList(dict.fromkeys(resources, amount))
