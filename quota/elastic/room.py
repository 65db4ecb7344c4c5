"""The room on nodes, as a planner sees it: what is free, less what it has planned."""

from __future__ import annotations

from collections import Counter

from quota.elastic.books import Books
from quota.elastic.nodes import footprint
from quota.elastic.pod import QuotaPod
from quota.elastic.steps import Steps


class NodeRoom:
    def __init__(self, books: Books) -> None:
        self._table = books.nodes
        self.known = bool(books.nodes.nodes) or books.options.in_cluster
        """Without nodes there is one pool, and any room in it will do."""
        self._taken: dict[str, Counter[str]] = {}
        self._nowhere: set[object] = set()

    def add(self, node: str, pod: QuotaPod, sign: int = 1) -> None:
        """Count the pod as on the node, or with -1 as gone from it."""
        taken = self._taken.setdefault(node, Counter())
        for resource, amount in footprint(pod).items():
            taken[resource] += sign * amount
        if sign < 0:
            self._nowhere.clear()

    def lack(self, node: str, pod: QuotaPod) -> dict[str, int]:
        """How much more of each resource the node must have free to take the pod."""
        free, taken = self._table.free(node), self._taken.get(node)
        return {
            resource: short
            for resource, amount in footprint(pod).items()
            if amount and (short := amount - free.get(resource, 0) + (taken[resource] if taken else 0)) > 0
        }

    def find(self, pod: QuotaPod) -> Steps[str | None]:
        """A node with room for the pod; the empty name where nodes are not known."""
        if not self.known:
            return ""
        shape = (pod.placement, pod.requests)
        if shape not in self._nowhere:
            for node in self._table.accepting(pod):
                yield
                if node in self._table.nodes and not self.lack(node, pod):
                    return node
            self._nowhere.add(shape)
        return None

    def take(self, pod: QuotaPod) -> Steps[bool]:
        """Count the pod as on some node with room for it, if there is one."""
        node = yield from self.find(pod)
        if node:
            self.add(node, pod)
        return node is not None
