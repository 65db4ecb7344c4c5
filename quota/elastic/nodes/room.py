"""Is there room on a node? This is the only place that compares a footprint with what is free."""

from __future__ import annotations

from quota.elastic.model.charge import Amounts, Footprint, add_amounts
from quota.elastic.model.ties import NO_TIES, UNMET_AFFINITY, Mark, Ties
from quota.elastic.nodes.amount_index import AmountIndex, NodeSet, positive
from quota.elastic.nodes.drained import DrainedRoom
from quota.elastic.nodes.marks import Marks
from quota.elastic.nodes.table import NodeTable
from quota.steps import Steps

_NOTHING: Amounts = {}


class Room:
    """What is free on the nodes, less what has been taken here. It follows the table as pods bind and leave.

    The state has one with nothing taken. The reservations have one, and a round of reclaim has its own copies.
    """

    def __init__(self, table: NodeTable, drained: DrainedRoom | None = None) -> None:
        """With `drained` it starts from that, and with no pod's marks. Such a room has no `nodes_for`."""
        self._table, self._drained = table, drained
        self._bound_marks = Marks(table.domain_of) if drained else table.marks
        self._taken: dict[str, dict[str, int]] = {}
        self._marks = Marks(table.domain_of)
        self._marks_revision = table.revision
        self._index = AmountIndex()
        self._seen = 0
        self._outdated: set[int] = set()
        """The numbers of the nodes whose entries in the index are wrong."""

    def copy(self) -> Room:
        other = Room(self._table)
        other._taken = {node: dict(taken) for node, taken in self._taken.items()}
        other._index, other._seen, other._outdated = self._index.copy(), self._seen, set(self._outdated)
        other._marks = self._marks.copy()
        return other

    def take(self, node: str, footprint: Footprint, times: int = 1) -> None:
        """Count the footprint as on the node or, with -1, as gone from it."""
        taken = self._taken.setdefault(node, {})
        add_amounts(taken, footprint, times)
        if not taken:
            del self._taken[node]
        if footprint.ties.gives:
            self._taken_marks().add(node, footprint.ties.gives, times)
        if (number := self._table.number(node)) is not None:
            self._outdated.add(number)

    def lack(self, node: str, footprint: Footprint, beside: Amounts = _NOTHING) -> dict[str, int]:
        """How much more of each resource the node must have free, to take the footprint beside some more.

        A mark that it shuns is there too, with the number of pods that would have to go.
        """
        free = self._free(node)
        lack = {
            resource: short
            for resource, amount in self._table.capacity.checked_part(footprint).items()
            if (short := amount + beside.get(resource, 0) - free.get(resource, 0)) > 0
        }
        return lack if footprint.ties is NO_TIES else lack | self._clashes(node, footprint.ties, beside)

    def is_overcommitted(self, node: str) -> bool:
        """Whether more has been taken than is free."""
        free, taken = (
            self._table.free(node),
            self._table.capacity.checked_part(self._taken.get(node, _NOTHING)),
        )
        return any(amount > free.get(resource, 0) for resource, amount in taken.items())

    def count(self, node: str, footprint: Footprint, beside: Amounts = _NOTHING) -> int:
        """How many times the footprint fits on the node."""
        if self.lack(node, footprint, beside):
            return 0
        table, ties, free = self._table, footprint.ties, self._free(node)
        if any(table.domain_of(node, mark.topology_key) for mark in ties.gives & ties.shuns):
            return 1
        amounts = table.capacity.checked_part(footprint)
        return min((free.get(name, 0) - beside.get(name, 0)) // n for name, n in amounts.items())

    def nodes_for(self, footprint: Footprint, among: NodeSet) -> NodeSet:
        """Those of these nodes that lack nothing for the footprint."""
        if self._outdated or self._seen != self._table.free_revision:
            self._note_changes()
            while self._outdated:
                self._reindex(self._outdated.pop())
        if footprint.ties is not NO_TIES:
            among &= self._table.meeting_affinity(footprint.ties, self._reach)
            for mark in footprint.ties.shuns:
                among &= ~self._reach(mark)
        return self._index.at_least(self._table.capacity.checked_part(footprint), among)

    def catch_up(self) -> Steps[None]:
        """Do with pauses what the next `nodes_for` would do at once. After a start, that is every node."""
        self._note_changes()
        while self._outdated:
            self._reindex(self._outdated.pop())
            if len(self._outdated) % 32 == 31:
                yield

    def _free(self, node: str) -> Amounts:
        free, taken = self._table.free(node), self._taken.get(node)
        if self._drained and (number := self._table.number(node)) is not None:
            free = self._drained.free(number)
        if not taken:
            return free
        return {**free, **{resource: free.get(resource, 0) - amount for resource, amount in taken.items()}}

    def _clashes(self, node: str, ties: Ties, beside: Amounts) -> dict[str, int]:
        table, clashes = self._table, dict[str, int]()
        for mark in ties.shuns:
            domain = table.domain_of(node, mark.topology_key)
            count = sum(
                each.by_domain(mark).get(domain, 0) for each in (self._bound_marks, self._taken_marks())
            )
            if domain and (count := count + beside.get(mark, 0)) > 0:
                clashes[mark] = count
        if not table.only(node) & table.meeting_affinity(ties, self._reach):
            clashes[UNMET_AFFINITY] = 1
        return clashes

    def _reach(self, mark: Mark) -> NodeSet:
        bound, taken = self._bound_marks, self._taken_marks()
        reach, counts = bound.reach(mark) | taken.reach(mark), bound.by_domain(mark)
        for domain, count in taken.by_domain(mark).items():
            if counts.get(domain, 0) + count <= 0:
                reach &= ~domain
        return reach

    def _taken_marks(self) -> Marks:
        if self._marks_revision != self._table.revision:
            self._marks_revision = self._table.revision
            self._marks.forget_domains()
        return self._marks

    def _note_changes(self) -> None:
        self._outdated.update(self._table.changed_since(self._seen))
        self._seen = self._table.free_revision

    def _reindex(self, number: int) -> None:
        name = self._table.name(number)
        self._index.put(number, positive(self._free(name)) if name else {})
