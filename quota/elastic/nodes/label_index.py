"""Finds the nodes that suit a pod's selector, required node affinity, volumes and tolerations."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from typing import TypeVar

from quota.elastic.model.node import NodeInfo
from quota.elastic.model.placement import Placement
from quota.elastic.nodes.amount_index import NodeSet
from quota.objects.meta import Requirement
from quota.objects.node import Taint

K = TypeVar("K", bound=Hashable)

_Values = dict[str, dict[str, NodeSet]]
"""By key, then by value."""


class LabelIndex:
    def __init__(self) -> None:
        self._all: NodeSet = 0
        self._labels: _Values = {}
        self._keys: dict[str, NodeSet] = {}
        self._fields: _Values = {}
        self._taints: dict[Taint, NodeSet] = {}

    def toggle(self, node: NodeInfo, number: int) -> None:
        """Add the node, or take it out if it is there."""
        bit = 1 << number
        self._all ^= bit
        for index, entries in ((self._labels, node.labels), (self._fields, {"metadata.name": node.name})):
            for key, value in entries.items():
                _toggle(index.setdefault(key, {}), value, bit)
                if not index[key]:
                    del index[key]
        for key in node.labels:
            _toggle(self._keys, key, bit)
        for taint in set(node.taints):
            _toggle(self._taints, taint, bit)

    def by_value(self, key: str) -> Iterable[NodeSet]:
        return self._labels.get(key, {}).values()

    def having(self, key: str, value: str | None = None) -> NodeSet:
        """The nodes with this label; with no value, with any value of it."""
        return self._keys.get(key, 0) if value is None else self._labels.get(key, {}).get(value, 0)

    def suiting(self, placement: Placement) -> NodeSet:
        nodes = 0 if placement.awaited_claims else self._all
        for key, value in placement.node_selector.items():
            nodes &= self.having(key, value)
        for selector in filter(None, (placement.required, *placement.volume_nodes)):
            nodes &= _union(
                self._matching(term.match_expressions, self._labels)
                & self._matching(term.match_fields, self._fields)
                for term in selector.node_selector_terms
                if term.match_expressions or term.match_fields
            )
        for taint, tainted in self._taints.items():
            if nodes & tainted and not placement.tolerates(taint):
                nodes &= ~tainted
        return nodes

    def _matching(self, requirements: Iterable[Requirement], index: _Values) -> NodeSet:
        nodes = self._all
        for each in requirements:
            by_value = index.get(each.key, {})
            if each.operator in ("In", "NotIn"):
                listed = _union(by_value.get(value, 0) for value in each.values)
                nodes &= listed if each.operator == "In" else ~listed
            elif each.operator in ("Exists", "DoesNotExist"):
                labelled = self._all if index is self._fields and by_value else self.having(each.key)
                nodes &= labelled if each.operator == "Exists" else ~labelled
            else:
                nodes &= _union(some for value, some in by_value.items() if each.matches({each.key: value}))
        return nodes


def _toggle(sets: dict[K, NodeSet], key: K, bit: NodeSet) -> None:
    if nodes := sets.get(key, 0) ^ bit:
        sets[key] = nodes
    else:
        del sets[key]


def _union(sets: Iterable[NodeSet]) -> NodeSet:
    nodes = 0
    for each in sets:
        nodes |= each
    return nodes
