"""What each node would have free if all its pods ended, but for those of one kind."""

from __future__ import annotations

from collections.abc import Callable

from quota.elastic.model.charge import Amounts, add_amounts
from quota.elastic.nodes.amount_index import AmountIndex, NodeSet, positive
from quota.steps import Steps


class DrainedRoom:
    def __init__(self, node_at: Callable[[int], tuple[str, Amounts]]) -> None:
        """`node_at` gives the name and the allocatable of the node with a number."""
        self._node_at = node_at
        self._staying: dict[str, dict[str, int]] = {}
        self._index = AmountIndex()
        self.outdated: set[int] = set()
        """The numbers of the nodes whose entries in the index are wrong."""
        self.revision = 0
        """Goes up when a pod that stays comes or goes."""

    def count(self, node: str, number: int | None, footprint: Amounts, sign: int) -> None:
        """A pod that stays has come to the node or, with -1, left it."""
        add_amounts(self._staying.setdefault(node, {}), footprint, sign)
        self.revision += 1
        if not self._staying[node]:
            del self._staying[node]
        if number is not None:
            self.outdated.add(number)

    def nodes_for(self, footprint: Amounts, among: NodeSet) -> NodeSet:
        while self.outdated:
            self._reindex(self.outdated.pop())
        return self._index.at_least(footprint, among)

    def catch_up(self) -> Steps[None]:
        """Do with pauses what the next `nodes_for` would do at once."""
        while self.outdated:
            self._reindex(self.outdated.pop())
            if len(self.outdated) % 32 == 31:
                yield

    def free(self, number: int) -> Amounts:
        name, allocatable = self._node_at(number)
        left = dict(allocatable)
        add_amounts(left, self._staying.get(name, {}), -1)
        return left

    def _reindex(self, number: int) -> None:
        self._index.put(number, positive(self.free(number)))
