"""Is there room on a node? This is the only place that compares a footprint with what is free."""

from __future__ import annotations

from quota.elastic.model.charge import Amounts, add_amounts
from quota.elastic.nodes.amount_index import AmountIndex, NodeSet, positive
from quota.elastic.nodes.table import NodeTable
from quota.steps import Steps

_NOTHING: Amounts = {}


class Room:
    """What is free on the nodes, less what has been taken here. It follows the table as pods bind and leave.

    The state has one with nothing taken. The reservations have one, and a round of reclaim has its own copies.
    """

    def __init__(self, table: NodeTable) -> None:
        self._table = table
        self._taken: dict[str, dict[str, int]] = {}
        self._index = AmountIndex()
        self._seen = 0
        self._outdated: set[int] = set()
        """The numbers of the nodes whose entries in the index are wrong."""

    def copy(self) -> Room:
        other = Room(self._table)
        other._taken = {node: dict(taken) for node, taken in self._taken.items()}
        other._index, other._seen, other._outdated = self._index.copy(), self._seen, set(self._outdated)
        return other

    def take(self, node: str, footprint: Amounts, times: int = 1) -> None:
        """Count the footprint as on the node or, with -1, as gone from it."""
        taken = self._taken.setdefault(node, {})
        add_amounts(taken, footprint, times)
        if not taken:
            del self._taken[node]
        if (number := self._table.number(node)) is not None:
            self._outdated.add(number)

    def lack(self, node: str, footprint: Amounts, beside: Amounts = _NOTHING) -> dict[str, int]:
        """How much more of each resource the node must have free, to take the footprint beside some more."""
        free = self._free(node)
        return {
            resource: short
            for resource, amount in footprint.items()
            if (short := amount + beside.get(resource, 0) - free.get(resource, 0)) > 0
        }

    def is_overcommitted(self, node: str) -> bool:
        """Whether more has been taken than is free."""
        free = self._table.free(node)
        return any(
            amount > free.get(resource, 0) for resource, amount in self._taken.get(node, _NOTHING).items()
        )

    def count(self, node: str, footprint: Amounts, beside: Amounts = _NOTHING) -> int:
        """How many times the footprint fits on the node."""
        free = self._free(node)
        return max(0, min((free.get(name, 0) - beside.get(name, 0)) // n for name, n in footprint.items()))

    def nodes_for(self, footprint: Amounts, among: NodeSet) -> NodeSet:
        """Those of these nodes that lack nothing for the footprint."""
        if self._outdated or self._seen != self._table.free_revision:
            self._note_changes()
            while self._outdated:
                self._reindex(self._outdated.pop())
        return self._index.at_least(footprint, among)

    def catch_up(self) -> Steps[None]:
        """Do with pauses what the next `nodes_for` would do at once. After a start, that is every node."""
        self._note_changes()
        while self._outdated:
            self._reindex(self._outdated.pop())
            if len(self._outdated) % 32 == 31:
                yield

    def _free(self, node: str) -> Amounts:
        free, taken = self._table.free(node), self._taken.get(node)
        if not taken:
            return free
        return {**free, **{resource: free.get(resource, 0) - amount for resource, amount in taken.items()}}

    def _note_changes(self) -> None:
        self._outdated.update(self._table.changed_since(self._seen))
        self._seen = self._table.free_revision

    def _reindex(self, number: int) -> None:
        name = self._table.name(number)
        self._index.put(number, positive(self._free(name)) if name else {})
