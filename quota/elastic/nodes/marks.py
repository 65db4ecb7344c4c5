"""Where the marks of pods reach: their host ports, and what pod affinity and anti-affinity ask about."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable

from quota.elastic.model.charge import add_amounts
from quota.elastic.model.ties import Mark
from quota.elastic.nodes.amount_index import NodeSet

DomainOf = Callable[[str, str], NodeSet]
"""From a node and a topology key, the nodes that have the same value of it. Empty if the node has none."""


class Marks:
    """Counts the pods that give each mark. A `tag` keeps a separate count, such as that of one group's pods."""

    def __init__(self, domain_of: DomainOf) -> None:
        self._domain_of = domain_of
        self._by_node: dict[tuple[Mark, Hashable], dict[str, int]] = {}
        self._by_domain: dict[tuple[Mark, Hashable], dict[NodeSet, int]] = {}
        self._reach: dict[tuple[Mark, Hashable], NodeSet] = {}
        """These two are worked out when they are first asked for, and then kept up."""

    def __bool__(self) -> bool:
        return bool(self._by_node)

    def copy(self) -> Marks:
        other = Marks(self._domain_of)
        other._by_node = {key: dict(counts) for key, counts in self._by_node.items()}
        return other

    def forget_domains(self) -> None:
        """Call it when a node has been added, changed or dropped."""
        self._by_domain.clear()
        self._reach.clear()

    def add(self, node: str, marks: Iterable[Mark], times: int, tag: Hashable = None) -> None:
        for mark in marks:
            key = mark, tag
            add_amounts(self._by_node.setdefault(key, {}), {node: times})
            if not self._by_node[key]:
                for table in (self._by_node, self._by_domain, self._reach):
                    table.pop(key, None)
            elif key in self._by_domain and (domain := self._domain_of(node, mark.topology_key)):
                add_amounts(counts := self._by_domain[key], {domain: times})
                reach = self._reach[key]
                self._reach[key] = reach | domain if counts.get(domain, 0) > 0 else reach & ~domain

    def by_domain(self, mark: Mark, tag: Hashable = None) -> dict[NodeSet, int]:
        key = mark, tag
        if key not in self._by_domain and key in self._by_node:
            counts: dict[NodeSet, int] = {}
            for node, count in self._by_node[key].items():
                add_amounts(counts, {self._domain_of(node, mark.topology_key): count})
            counts.pop(0, None)
            self._by_domain[key] = counts
            self._reach[key] = sum(domain for domain, count in counts.items() if count > 0)
        return self._by_domain.get(key, {})

    def reach(self, mark: Mark, tag: Hashable = None) -> NodeSet:
        return self._reach[mark, tag] if self.by_domain(mark, tag) else 0
