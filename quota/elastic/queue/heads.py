"""The head of a group's queue: its first workload that does not fit yet, for which what is freed is kept."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from itertools import islice

from quota.elastic.admission.admit import Verdict
from quota.elastic.model.charge import Footprint
from quota.elastic.model.decision import Reason
from quota.elastic.model.order import NOT_RESERVING, Tier
from quota.elastic.model.workload import Request, Workload
from quota.elastic.nodes.amount_index import NodeSet
from quota.elastic.sharing.limits import fits_alone, over_max, over_runtime
from quota.elastic.state.deadlines import Deadlines
from quota.elastic.state.quota_state import QuotaState
from quota.elastic.state.reservation import Kind, Reservation

_NODES_COMPARED = 16
_LEAST_PATIENCE = 60.0
_PATIENCE = 6
"""In times `reserve_after`: how long a head stays with its first node while nothing ends there."""


class Heads:
    """A head first collects its own group's quota, and only then asks anything of other groups.

    Say a group uses all of its runtime of 8, and its head asks for 4. As 1-GPU pods end, the group's own smaller
    pods are held back, and no node is kept: the head could not use one yet. Once 4 have ended, the head starts if a
    node has room. If none has, it chooses the node that is nearest to having it, and lets that one drain.

    Services may never end. If they leave too little for it, and it comes no nearer to starting for `reserve_after`,
    it stops reserving until they leave enough.
    """

    def __init__(self, state: QuotaState, alarms: Deadlines) -> None:
        self._state, self._table, self._alarms = state, state.reservations, alarms

    def may_reserve(self, request: Request) -> bool:
        """Whether it would fit if the pods that are in its way ended."""
        state, group = self._state, self._state.groups.get(request.group)
        if group is None or (isinstance(request, Workload) and state.now < request.shape.reserves_from):
            return False
        if not state.options.queue:
            over = over_runtime(group, request.charge, state.options)
            if not state.options.backfill or any(level.name == group.name for level, _ in over):
                return False
        return self._can_drain(request, isinstance(request, Workload) and request.info.yields_to_services)

    def could_move_on(self, group: str, first: Workload) -> bool:
        """Whether the group's head could have a node now or, if it has no head, its first workload could be one."""
        head, nodes = self._table.heads.get(group), self._state.nodes
        if head is None:
            return first.info.yields_to_services and self.may_reserve(first)
        return not head.node and bool(nodes.clearable_for(head.workload) & ~self._table.draining_nodes())

    def give_way(self, group: str, verdict_on: Callable[[Workload], Verdict]) -> None:
        """Drop the group's head, if it has waited for services long enough."""
        head = self._table.heads.get(group)
        if head and not self._table.is_tentative and self._state.now >= self._gives_way_at(head):
            # It may have come nearer since it was last looked at.
            present = self.reservation_for(head.workload, verdict_on(head.workload), head)
            if self._state.now >= self._gives_way_at(present):
                head.workload.info.yields_to_services = True
                self._table.drop(head.workload.uid)

    def clear(self, group: str, before: Workload | None) -> bool:
        """Drop the group's head, if it is ahead of this workload. Returns whether it did."""
        head = self._table.heads.get(group)
        if head is None or (before and before.order <= head.workload.order):
            return False
        self._table.drop(head.workload.uid)
        return True

    def reserve(self, workload: Workload, verdict: Verdict) -> bool:
        """Make it the head, given why it cannot start within its share. Returns whether anything changed."""
        old = self._table.heads.get(workload.group)
        head = self.reservation_for(workload, verdict, old if old and old.workload is workload else None)
        overdue_at = math.inf if head.is_overdue else workload.pod.created + self._state.options.reserve_after
        moves_at = self._moves_at(head) if head.node and head.is_overdue else math.inf
        self._alarms.set(workload.uid, min(overdue_at, moves_at, self._gives_way_at(head)))
        if old and _terms(old) == _terms(head):
            return False
        if old and old.workload is not workload:
            self._table.drop(old.workload.uid)
        rival = None if head.is_own_group_only else self._table.draining.get(head.node)
        if rival and rival.workload is not workload:
            self._table.put(replace(rival, node=""))
        self._table.put(head)
        return True

    def reservation_for(
        self, workload: Workload, verdict: Verdict, old: Reservation | None = None
    ) -> Reservation:
        head = self._with_terms(workload, verdict, old)
        if not head.node:
            short = verdict.decision.shortfalls
            lack = sum((each.used + each.requested - each.limit) / each.requested for each in short)
            is_no_nearer = (
                old and not old.node and old.is_overdue == head.is_overdue and lack >= old.progress[0]
            )
            head.progress = old.progress if old and is_no_nearer else (lack, self._state.now)
        return head

    def _with_terms(self, workload: Workload, verdict: Verdict, old: Reservation | None) -> Reservation:
        state, decision, options = self._state, verdict.decision, self._state.options
        is_overdue = not options.queue or state.now >= workload.pod.created + options.reserve_after
        if decision.limited_by == workload.group or (decision.fits and verdict.tier is Tier.BACKFILL):
            awaits_min = decision.reason is Reason.OVER_MIN
            return Reservation(
                workload,
                Kind.HEAD,
                Tier.WITHIN_RUNTIME,
                leads_group=True,
                is_overdue=is_overdue,
                awaits_min=awaits_min,
            )
        tier = Tier.BACKFILL_PAST_ANCESTOR if verdict.tier.backfills else verdict.tier
        # Without backfill, an ancestor that is full only drains: nothing starts in it beyond its group's runtime.
        needs_others = options.backfill or not tier.backfills
        since = NOT_RESERVING
        if is_overdue and needs_others:
            since = min(state.now, old.since if old else NOT_RESERVING)
        head = Reservation(workload, Kind.HEAD, tier, since=since, leads_group=True, is_overdue=is_overdue)
        has_quota = verdict.rank and not over_max(state.groups[workload.group], workload.charge)
        if options.queue and state.knows_nodes and has_quota:
            self._give_node(head, old)
        return head

    def _give_node(self, head: Reservation, old: Reservation | None) -> None:
        """It stays with its node while that drains. If nothing ends there, it tries another for twice as long."""
        nodes, now = self._state.nodes, self._state.now
        usable = nodes.clearable_for(head.workload, services_stay=True) or nodes.clearable_for(head.workload)
        if old and nodes.only(old.node) & usable and self._may_have(head, old.node):
            head.node, head.nodes_tried, head.progress = old.node, old.nodes_tried, old.progress
            lack = self._lack(head, head.node)
            if lack < head.progress[0] or old.is_own_group_only != head.is_own_group_only:
                head.progress = lack, now
            if now < self._moves_at(head):
                return
            head.nodes_tried += (head.node,)
        untried = usable & ~sum(map(nodes.only, set(head.nodes_tried)))
        others = usable & ~nodes.only(head.node)
        head.node = self._nearest(head, untried) or self._nearest(head, others) or head.node
        if not head.node and not head.is_own_group_only:
            behind = [each for each in self._table.ranked_from(head.rank) if each.kind is Kind.HEAD]
            head.node = next((each.node for each in reversed(behind) if nodes.only(each.node) & usable), "")
        if head.node:
            head.progress = self._lack(head, head.node), now

    def _may_have(self, head: Reservation, node: str) -> bool:
        rival = self._table.draining.get(node)
        return rival is None or rival.workload is head.workload or head.is_own_group_only

    def _nearest(self, head: Reservation, among: NodeSet) -> str:
        """Of the nodes that no other head has: the one that lacks the least, and then has the fewest pods."""
        nodes, footprint = self._state.nodes, head.workload.footprint
        if not head.is_own_group_only or among & ~self._table.draining_nodes():
            among &= ~self._table.draining_nodes()
        for quarters in (3, 2, 1):
            part = {resource: -(-amount * quarters // 4) for resource, amount in footprint.items()}
            if nearer := self._table.room.nodes_for(Footprint(part, footprint.ties), among):
                among = nearer
                break
        compared = islice(nodes.names(among), _NODES_COMPARED)
        return min(compared, key=lambda node: (self._lack(head, node), nodes.pod_count(node)), default="")

    def _lack(self, head: Reservation, node: str) -> float:
        footprint = head.workload.footprint
        return sum(
            short / footprint.get(name, 1) for name, short in self._table.room.lack(node, footprint).items()
        )

    def _can_drain(self, request: Request, services_stay: bool) -> bool:
        state = self._state
        if state.knows_nodes and not state.nodes.clearable_for(request, services_stay):
            return False
        return fits_alone(state.groups[request.group], request.charge, state.options, False, services_stay)

    def _gives_way_at(self, head: Reservation) -> float:
        if self._can_drain(head.workload, services_stay=True):
            return math.inf
        return head.progress[1] + max(_LEAST_PATIENCE, self._state.options.reserve_after)

    def _moves_at(self, head: Reservation) -> float:
        patience = max(_LEAST_PATIENCE, _PATIENCE * self._state.options.reserve_after)
        return head.progress[1] + math.ldexp(patience, len(head.nodes_tried))


def _terms(head: Reservation) -> tuple[object, ...]:
    return head.workload, head.rank, head.node, head.is_overdue, head.awaits_min, head.progress
