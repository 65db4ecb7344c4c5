"""The nodes that have the devices which a claim's own selectors ask for, so that no room is made on any other."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

from quota.devices.pools import MatchedPool, PoolKey
from quota.devices.selectors import MOST_CHARACTERS, SelectableDevice, SelectorError
from quota.objects.devices import DeviceSelector
from quota.objects.meta import Requirement
from quota.objects.pod import NodeSelector, NodeSelectorTerm
from quota.steps import Steps

MOST_SELECTIONS, MOST_IN_A_NAMESPACE = 64, 8
"""Tenants write them, and each costs an evaluation for every device of its resource."""

Selection = tuple[str, tuple[DeviceSelector, ...]]
"""A resource, and the selectors that its devices must also match."""


@dataclass(eq=False)
class _Search:
    namespace: str
    pods: set[str] = field(default_factory=set)
    by_pool: dict[MatchedPool, Counter[str]] = field(default_factory=dict)
    nodes: Counter[str] | None = None
    """How many devices match on each. None until that is known, and if it cannot be."""
    has_failed: bool = False
    with_at_least: dict[int, NodeSelector] = field(default_factory=dict)


class Narrowing:
    """A selection is followed while some waiting pod has it. One that is not followed rules out no node."""

    def __init__(self, pools: Mapping[PoolKey, MatchedPool]) -> None:
        self._pools = pools
        self._searches: dict[Selection, _Search] = {}

    def follow(self, uid: str, namespace: str, old: set[Selection], new: set[Selection]) -> None:
        searches = self._searches
        for each in old - new:
            if search := searches.get(each):
                search.pods.discard(uid)
                if not search.pods:
                    del searches[each]
        for each in new:
            if each not in searches and self._has_room_for(namespace):
                searches[each] = _Search(namespace)
            if search := searches.get(each):
                search.pods.add(uid)

    def nodes_for(self, selection: Selection, count: int) -> NodeSelector | None:
        search = self._searches.get(selection)
        if search is None or search.nodes is None:
            return None
        count = min(count, max(search.nodes.values(), default=0) + 1)
        if count not in search.with_at_least:
            names = tuple(sorted(name for name, has in search.nodes.items() if has >= count))
            term = NodeSelectorTerm(
                match_fields=(Requirement(key="metadata.name", operator="In", values=names),)
            )
            search.with_at_least[count] = NodeSelector(node_selector_terms=(term,))
        return search.with_at_least[count]

    def catch_up(self) -> Steps[set[str]]:
        """Returns the UIDs of the pods whose nodes have changed."""
        changed: set[str] = set()
        for selection, search in list(self._searches.items()):
            pools = {pool: key[0] for key, pool in self._pools.items()}
            yield
            if search.has_failed or not search.pods or search.by_pool.keys() == pools.keys():
                continue
            try:
                nodes = yield from _search(selection, search, pools)
            except SelectorError:
                nodes, search.has_failed = None, True
            if nodes != search.nodes:
                search.nodes, search.with_at_least = nodes, {}
                changed |= search.pods
        return changed

    def _has_room_for(self, namespace: str) -> bool:
        own = sum(each.namespace == namespace for each in self._searches.values())
        return len(self._searches) < MOST_SELECTIONS and own < MOST_IN_A_NAMESPACE


def _search(
    selection: Selection, search: _Search, drivers: Mapping[MatchedPool, str]
) -> Steps[Counter[str] | None]:
    (resource, selectors), known, total = selection, search.by_pool, Counter[str]()
    if sum(len(each.cel.expression) for each in selectors) > MOST_CHARACTERS:
        raise SelectorError(f"together they are longer than {MOST_CHARACTERS} characters")
    search.by_pool = {}
    for pool, driver in drivers.items():
        found = search.by_pool[pool] = known.get(pool, Counter())
        for offer in () if pool in known else pool.offers.values():
            if not search.pods:
                return None
            if resource in offer.resources:
                found[offer.node] += SelectableDevice(driver, offer.device).matches(selectors)
                yield
        total.update(found)
        yield
    return None if "" in total else total
