"""Which nodes drain for a head: one for a lone pod, and for a gang enough for all of its members or none."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice

from quota.elastic.model.charge import Footprint
from quota.elastic.model.workload import GangWorkload, Workload
from quota.elastic.nodes.amount_index import NodeSet
from quota.elastic.nodes.packing import DrainedPacker, rooms_of
from quota.elastic.queue.head_starts import HeadStarts
from quota.elastic.state.quota_state import QuotaState
from quota.elastic.state.reservation import Kind, Reservation

LEAST_PATIENCE = 60.0
_PATIENCE = 6
"""In times `reserve_after`: how long a head stays with its first nodes while nothing ends there."""
_NODES_COMPARED = 16


class HeadNodes:
    def __init__(self, state: QuotaState, starts: HeadStarts) -> None:
        self._state, self._table, self._starts = state, state.reservations, starts

    def give(self, head: Reservation, old: Reservation | None) -> None:
        """It stays with its nodes while they drain. If nothing ends there, it tries others for twice as long.

        It does not go to nodes that deadlines show to drain no sooner than its own.
        """
        now, own_drain = self._state.now, math.inf
        if old and self._may_keep(head, old):
            head.node, head.rooms, head.node_set = old.node, old.rooms, old.node_set
            head.nodes_tried, head.progress = old.nodes_tried, old.progress
            lacks = {node: self._lack(node, _awaited_on(head, node)) for node in head.nodes}
            if sum(lacks.values()) < head.progress[0] or old.is_own_group_only != head.is_own_group_only:
                head.progress = sum(lacks.values()), now
            if now < self.moves_at(head):
                return
            head.nodes_tried += (tuple([node for node, lack in lacks.items() if lack] or lacks),)
            own_drain = self._starts.drained_at(head)
        if isinstance(head.workload, GangWorkload):
            self._choose_several(head, head.workload)
        else:
            self._choose_one(head)
        if old and now < own_drain < math.inf and own_drain <= self._starts.drained_at(head) < math.inf:
            head.node, head.rooms = old.node, old.rooms
        head.node_set = (-1, 0)
        if head.node:
            head.progress = sum([self._lack(node, _awaited_on(head, node)) for node in head.nodes]), now

    def moves_at(self, head: Reservation) -> float:
        patience = max(LEAST_PATIENCE, _PATIENCE * self._state.options.reserve_after)
        return head.progress[1] + math.ldexp(patience, len(head.nodes_tried))

    def rivals(self, head: Reservation) -> list[Reservation]:
        """The other heads whose nodes it takes."""
        found = () if head.is_own_group_only else filter(None, map(self._table.draining.get, head.nodes))
        return [each for each in dict.fromkeys(found) if each.workload.in_line is not head.workload.in_line]

    def _may_keep(self, head: Reservation, old: Reservation) -> bool:
        nodes, table, workload = self._state.nodes, self._table, head.workload
        had = table.nodes_of(old)
        if not had or had.bit_count() < len(old.nodes):
            return False
        if not head.is_own_group_only and old.is_own_group_only and had & table.draining_nodes():
            return False
        if not isinstance(workload, GangWorkload):
            return bool(had & self._clearable(workload))
        services_stay, usable = self._state.gang_review.workloads.could_drain(workload, services_stay=True), 0
        for alike in workload.kinds:
            usable |= nodes.clearable_for(alike[0], services_stay)
        return not had & ~usable

    def _clearable(self, workload: Workload) -> NodeSet:
        nodes = self._state.nodes
        return nodes.clearable_for(workload, services_stay=True) or nodes.clearable_for(workload)

    def _choose_one(self, head: Reservation) -> None:
        nodes, usable = self._state.nodes, self._clearable(head.workload)
        untried, others = usable & ~self._set(head.nodes_tried), usable & ~nodes.only(head.node)
        head.node = self._nearest(head, untried) or self._nearest(head, others) or head.node
        if not head.node:
            theirs = (node for each in self._heads_behind(head) for node in each.nodes)
            head.node = next((node for node in theirs if nodes.only(node) & usable), "")

    def _choose_several(self, head: Reservation, gang: GangWorkload) -> None:
        table = self._table
        packer = _Nearest(
            self._state, gang, self._state.gang_review.workloads.could_drain(gang, services_stay=True)
        )
        free = ~table.draining_nodes() | table.nodes_of(head)
        choices = [free & ~self._set(head.nodes_tried), free & ~self._set(head.nodes_tried[-1:])]
        if not head.node:
            behind = self._set(each.nodes for each in self._heads_behind(head))
            choices.append(-1 if head.is_own_group_only else free | behind)
        for among in dict.fromkeys(choices):
            if rooms := rooms_of(packer.pack(among) or {}):
                head.node, head.rooms = next(iter(rooms)), rooms
                return

    def _heads_behind(self, head: Reservation) -> list[Reservation]:
        """The last first."""
        behind = [] if head.is_own_group_only else self._table.ranked_from(head.rank)
        return [each for each in reversed(behind) if each.kind is Kind.HEAD]

    def _nearest(self, head: Reservation, among: NodeSet) -> str:
        """Of the nodes that no other head has: the one that lacks the least, and then has the fewest pods."""
        nodes, footprint = self._state.nodes, head.workload.footprint
        if not head.is_own_group_only or among & ~self._table.draining_nodes():
            among &= ~self._table.draining_nodes()
        among = next(filter(None, _nearly_roomy(self._state, footprint, among, (3, 2, 1))), among)
        compared = islice(nodes.names(among), _NODES_COMPARED)
        return min(
            compared, key=lambda node: (self._lack(node, footprint), nodes.pod_count(node)), default=""
        )

    def _lack(self, node: str, footprint: Footprint) -> float:
        lack: Mapping[str, int] = self._table.room.lack(node, footprint)
        return sum(short / footprint.get(name, 1) for name, short in lack.items())

    def _set(self, lists: Iterable[Iterable[str]]) -> NodeSet:
        return sum(map(self._state.nodes.only, {node for nodes in lists for node in nodes}))


class _Nearest(DrainedPacker):
    def __init__(self, state: QuotaState, gang: GangWorkload, services_stay: bool) -> None:
        super().__init__(state.nodes, gang, services_stay)
        self._state = state

    def preferred(self, member: Workload) -> Iterable[NodeSet]:
        return _nearly_roomy(self._state, member.footprint, self.table.in_service, (4, 3, 2, 1))


def _nearly_roomy(
    state: QuotaState, footprint: Footprint, among: NodeSet, quarters: Iterable[int]
) -> Iterator[NodeSet]:
    """The nodes that have room for so many quarters of the footprint, for each in turn."""
    for each in quarters:
        part = {resource: -(-amount * each // 4) for resource, amount in footprint.items()}
        yield state.reservations.room.nodes_for(Footprint(part, footprint.ties), among)


def _awaited_on(head: Reservation, node: str) -> Footprint:
    return head.rooms[node] if head.rooms else head.workload.footprint
