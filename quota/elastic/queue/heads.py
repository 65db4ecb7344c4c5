"""The head of a group's queue: its first workload that does not fit yet, for which what is freed is kept."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import partial

from quota.elastic.admission.admit import Verdict, admit, best_of
from quota.elastic.model.decision import Reason
from quota.elastic.model.lifetime import OVERRUN
from quota.elastic.model.order import NOT_RESERVING, Tier
from quota.elastic.model.workload import GangWorkload, Request, Workload
from quota.elastic.queue.head_nodes import LEAST_PATIENCE, HeadNodes
from quota.elastic.queue.head_starts import HeadStarts
from quota.elastic.sharing.limits import fits_alone, over_max, over_runtime
from quota.elastic.state.deadlines import Deadlines
from quota.elastic.state.flavor_choices import choices
from quota.elastic.state.quota_state import QuotaState
from quota.elastic.state.reservation import Kind, Reservation


class Heads:
    """A head first collects its own group's quota, and only then asks anything of other groups.

    Say a group uses all of its runtime of 8, and its head asks for 4. As 1-GPU pods end, the group's own smaller
    pods are held back, and no node is kept: the head could not use one yet. Once 4 have ended, the head starts if a
    node has room. If none has, it chooses the node that is nearest to having it, and lets that one drain.
    A gang does so with as many nodes as its members need.

    Services may never end. If they leave too little for it, and it comes no nearer to starting for `reserve_after`,
    it stops reserving until they leave enough.
    """

    def __init__(self, state: QuotaState, alarms: Deadlines) -> None:
        self._state, self._table, self._alarms = state, state.reservations, alarms
        self._starts = HeadStarts(state)
        self._nodes = HeadNodes(state, self._starts)

    def may_reserve(self, request: Request) -> bool:
        """Whether it would fit if the pods that are in its way ended."""
        state, group = self._state, self._state.groups.get(request.group)
        if group is None or (isinstance(request, Workload) and state.now < request.shape.reserves_from):
            return False
        if not state.options.queue:
            over = over_runtime(group, request.charge, state.options)
            if not state.options.backfill or any(level.name == group.name for level, _ in over):
                return False
        return self._can_drain(
            request, isinstance(request, Workload) and request.info.tries.yields_to_services
        )

    def could_move_on(self, group: str, first: Workload) -> bool:
        """Whether the group's head could have a node now or, if it has no head, its first workload could be one."""
        head, nodes = self._table.heads.get(group), self._state.nodes
        if head is None:
            return first.info.tries.yields_to_services and self.may_reserve(first)
        return not head.node and bool(nodes.clearable_for(head.workload) & ~self._table.draining_nodes())

    def give_way(self, group: str) -> None:
        """Drop the group's head, if it has waited for services long enough."""
        head = self._table.heads.get(group)
        if head and not self._table.is_tentative and self._has_waited_in_vain(head):
            # It may have come nearer since it was last looked at.
            present = self.reservation_for(head.workload, admit(self._state, head.workload), head)
            if self._has_waited_in_vain(present):
                head.workload.info.note_try(yields_to_services=True)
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
        is_same = old is not None and old.workload.in_line is workload
        head = self.reservation_for(workload, verdict, old if is_same else None)
        head.starts_at = self._starts.of(head)
        head.latest_start = max(head.starts_at, old.latest_start) if old and is_same else head.starts_at
        overdue_at = math.inf if head.is_overdue else self._overdue_at(workload)
        moves_at = self._nodes.moves_at(head) if head.node and head.is_overdue else math.inf
        short_pods_gone_at = at if (at := head.latest_start + OVERRUN) > self._state.now else math.inf
        self._alarms.set(
            workload.uid, min(overdue_at, moves_at, short_pods_gone_at, self._gives_way_at(head))
        )
        if old and _terms(old) == _terms(head):
            return False
        if old and not is_same:
            self._table.drop(old.workload.uid)
        for rival in self._nodes.rivals(head):
            self._table.put(replace(rival, node="", rooms=None))
        self._table.put(head)
        return True

    def reservation_for(
        self, workload: Workload, verdict: Verdict, old: Reservation | None = None
    ) -> Reservation:
        """The quota that it has let short pods use does not cost it its nodes, or its rank."""
        head = self._as_things_are(workload, verdict, old)
        is_worse = old and old.node and (head.node != old.node or head.tier > old.tier)
        if old and is_worse and self._starts.lacks_only_what_short_pods_use(old):
            head = self._against_others(old.workload, old.tier, old)
            self._nodes.give(head, old)
        return head

    def _as_things_are(self, workload: Workload, verdict: Verdict, old: Reservation | None) -> Reservation:
        if workload.charge.is_open:
            workload, verdict, old = self._on_one_flavor(workload, verdict, old)
        head = self._with_terms(workload, verdict, old)
        if not head.node:
            short = verdict.decision.shortfalls
            lack = sum((each.used + each.requested - each.limit) / each.requested for each in short)
            is_no_nearer = (
                old and not old.node and old.is_overdue == head.is_overdue and lack >= old.progress[0]
            )
            head.progress = old.progress if old and is_no_nearer else (lack, self._state.now)
        return head

    def _on_one_flavor(
        self, workload: Workload, verdict: Verdict, old: Reservation | None
    ) -> tuple[Workload, Verdict, Reservation | None]:
        """It waits for one flavor, but still takes any other that has room first.

        It stays with that one unless it lacks quota there and not elsewhere, or only services are left there.
        """
        possible = [each for each in choices(self._state, workload) if self.may_reserve(each)]
        possible = [each for each in possible if self._can_drain(each, services_stay=True)] or possible
        kept = [each for each in possible if old and each.charge == old.workload.charge]
        if possible:
            verdict = best_of(dict.fromkeys(kept + possible), partial(admit, self._state))
        if old and verdict.choice in kept:
            return old.workload, verdict, old
        return verdict.choice or workload, verdict, None

    def _with_terms(self, workload: Workload, verdict: Verdict, old: Reservation | None) -> Reservation:
        state, decision, options = self._state, verdict.decision, self._state.options
        if decision.limited_by == workload.group or (decision.fits and verdict.tier is Tier.BACKFILL):
            awaits_min = decision.reason is Reason.OVER_MIN
            return Reservation(
                workload,
                Kind.HEAD,
                Tier.WITHIN_RUNTIME,
                leads_group=True,
                is_overdue=self._is_overdue(workload),
                awaits_min=awaits_min,
            )
        tier = Tier.BACKFILL_PAST_ANCESTOR if verdict.tier.backfills else verdict.tier
        head = self._against_others(workload, tier, old)
        has_quota = verdict.rank and not over_max(state.groups[workload.group], workload.charge)
        if options.queue and state.needs_room(workload) and has_quota:
            self._nodes.give(head, old)
        return head

    def _against_others(self, workload: Workload, tier: Tier, old: Reservation | None) -> Reservation:
        """For a head that has its own group's quota."""
        is_overdue, since = self._is_overdue(workload), NOT_RESERVING
        # Without backfill, an ancestor that is full only drains: nothing starts in it beyond its group's runtime.
        if is_overdue and (self._state.options.backfill or not tier.backfills):
            since = min(self._state.now, old.since if old else NOT_RESERVING)
        return Reservation(workload, Kind.HEAD, tier, since=since, leads_group=True, is_overdue=is_overdue)

    def _is_overdue(self, workload: Workload) -> bool:
        return not self._state.options.queue or self._state.now >= self._overdue_at(workload)

    def _overdue_at(self, workload: Workload) -> float:
        return workload.order[1] + self._state.groups[workload.group].reserve_after

    def _can_drain(self, request: Request, services_stay: bool) -> bool:
        state = self._state
        if request.charge.is_open and isinstance(request, Workload):
            return any(self._can_drain(each, services_stay) for each in choices(state, request))
        if not has_nodes_once_drained(state, request, services_stay):
            return False
        return fits_alone(state.groups[request.group], request.charge, state.options, False, services_stay)

    def _gives_way_at(self, head: Reservation) -> float:
        return (
            math.inf if self._can_drain(head.workload, services_stay=True) else self._patience_ends_at(head)
        )

    def _has_waited_in_vain(self, head: Reservation) -> bool:
        is_late = self._state.now >= self._patience_ends_at(head)
        return is_late and not self._can_drain(head.workload, services_stay=True)

    def _patience_ends_at(self, head: Reservation) -> float:
        return head.progress[1] + max(LEAST_PATIENCE, self._state.options.reserve_after)


def has_nodes_once_drained(state: QuotaState, request: Request, services_stay: bool) -> bool:
    """True too for a request that needs no node."""
    if not state.needs_room(request):
        return True
    if isinstance(request, GangWorkload):
        return state.gang_review.workloads.could_drain(request, services_stay)
    return bool(state.nodes.clearable_for(request, services_stay))


def _terms(head: Reservation) -> tuple[object, ...]:
    place = head.workload, head.rank, head.node, head.rooms
    return *place, head.is_overdue, head.awaits_min, head.progress, head.starts_at
