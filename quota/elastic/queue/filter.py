"""The answer to a scheduler that asks about one pod. It is `admit`'s, once the pass has caught up."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace

from quota.elastic.admission.admit import Verdict, admit, best_of, check_alone, check_limits, tier_of
from quota.elastic.admission.ahead import Ahead
from quota.elastic.admission.backfill import may_backfill
from quota.elastic.admission.node_choice import find_node, kept_nodes
from quota.elastic.admission.trial import Trial
from quota.elastic.model.decision import Decision, Reason
from quota.elastic.model.errors import InvalidError
from quota.elastic.model.flavor import NO_FLAVOR
from quota.elastic.model.order import Tier
from quota.elastic.model.pod import SYSTEM_CRITICAL_PRIORITY, PodInfo
from quota.elastic.model.workload import Workload
from quota.elastic.nodes.amount_index import NodeSet
from quota.elastic.queue.gang_filter import by_its_gangs_turn, for_member
from quota.elastic.queue.queue import Queue
from quota.elastic.state.flavor_choices import choices, flavors_for
from quota.elastic.state.quota_state import QuotaState
from quota.elastic.state.reservation import Kind, Reservation
from quota.steps import finish


class Filter:
    def __init__(self, state: QuotaState, queue: Queue | None) -> None:
        """There is no queue where neither order nor backfill needs one."""
        self._state, self._queue, self._table, self._options = state, queue, state.reservations, state.options

    def decide(self, info: PodInfo, exact: bool = False) -> Verdict:
        """For a pod that is not assigned. One that is no demand, or is not known, is judged as if it were.

        Where the order is not enforced and nothing is reserved, quota alone decides, and no node is looked for
        unless a flavor has to be chosen.
        """
        state = self._state
        if info.pod.gang and (verdict := self._with_its_gang(info, exact, places=not self._options.queue)):
            return verdict
        if self._options.queue and (info.is_demand or not info.membership_refusal):
            return (
                self._by_its_turn(info) or self._passes_behind_all(info, exact) or self.verdict(info, exact)
            )
        if state.gangs.stale:
            self.catch_up(info.group)
        if info.charge.is_open and not info.membership_refusal:
            if info.is_demand and self._queue is None:
                plain = check_limits(state, state.groups[info.group], info.charge, exact)
                if not plain.fits:
                    return Verdict(plain)
                return admit(state, Workload.of(info, state.now), exact=exact, plain=plain)
            return self.verdict(info, exact)
        decision = check_alone(state, info, exact)
        if self._table.ranked if decision.fits else may_backfill(state, info.charge, decision):
            return self.verdict(info, exact)
        return Verdict(decision)

    def verdict(self, info: PodInfo, exact: bool = False) -> Verdict:
        """The same in full: with its place in the order, and the node that it could start on."""
        state = self._state
        if info.pod.gang and (verdict := self._with_its_gang(info, exact, places=True)):
            return verdict
        self.catch_up(info.group)
        if info.is_demand and self._options.queue:
            return self.admit(self._workload(info), exact)
        is_new = self._queue is not None and info.pod.uid not in state.pods.infos
        with Trial(state) as trial:
            if is_new:
                trial.add_pod(info)
            trial.count_as_demand(info)
            if is_new:
                trial.let_queue_see()
            workload = self._workload(info)
            with self.up_to_date(workload):
                return self.admit(workload, exact)

    def on_offered_flavor(self, info: PodInfo, verdict: Verdict, offered: Collection[str]) -> Verdict:
        """The scheduler may have ruled out the chosen flavor's nodes, or not have looked at them. Try the others."""
        state, known = self._state, self._state.nodes.nodes
        flavors = {known[name].flavor for name in offered if name in known}
        if verdict.choice is None or verdict.choice.flavor in flavors or state.gangs.unless_whole(info.pod):
            return verdict
        with Trial(state) as trial:
            trial.count_as_demand(info)
            others = [each for each in choices(state, self._workload(info)) if each.flavor in flavors]
            other = best_of(others, self.admit) if others else verdict
        return verdict if other.node is None else other

    def decide_gang(self, members: Sequence[PodInfo]) -> Verdict:
        """For the known pods of one gang, which ask together. It is yes, too, if they have all started."""
        state, waiting = self._state, [info for info in members if not info.is_assigned]
        for info in waiting:
            if info.membership_refusal:
                return Verdict(state.membership.refusal(info, info.membership_refusal))
        if not waiting:
            return Verdict(state.groups[members[0].group].fits)
        if gang := state.gangs.of(waiting[0].pod):
            finish(state.gang_review.review(gang.key))
        if gang is None or not (gang.refusal or gang.needed == {info.pod.uid for info in waiting}):
            raise InvalidError(
                "the pods are not the gang's minimum: reserve those that are beyond it one by one"
            )
        return self._with_its_gang(waiting[0], exact=False, places=True) or self.decide(waiting[0])

    def catch_up(self, group: str) -> None:
        if self._queue and self._options.queue:
            self._queue.catch_up(group)
        elif self._state.gang_review.is_due and not self._state.hidden_edits:
            finish(self._state.gang_review.catch_up())

    @contextmanager
    def up_to_date(self, workload: Workload) -> Iterator[None]:
        """Inside, the reservations that bear on the workload are current."""
        state, queue = self._state, self._queue
        self.catch_up(workload.group)
        needs_plan = (
            queue and not self._options.queue and admit(state, workload).decision.reason is Reason.BACKFILL
        )
        with queue.planned() if queue and needs_plan else nullcontext():
            yield

    def admit(self, workload: Workload, exact: bool = False) -> Verdict:
        """Where the order is enforced, it is a refusal too if all the room for the pod is due to others."""
        state, queue = self._state, self._queue
        if not (queue and self._options.queue):
            return admit(state, workload, exact=exact)
        is_queued = state.is_waiting(workload.info)
        verdict = admit(state, workload, exact=exact, is_queued=is_queued, avoid=queue.unoffered_nodes)
        if verdict.node is not None or not verdict.decision.fits or verdict.tier is Tier.CRITICAL:
            return verdict
        if not state.needs_room(verdict.choice or workload):
            return verdict
        nodes, pod = state.nodes, workload.pod
        suiting = nodes.suiting(pod.requests, pod.placement) & nodes.of_flavor(
            (verdict.choice or workload).flavor
        )
        roomy = state.room.nodes_for(workload.footprint, suiting & nodes.ready)
        # The scheduler may use a node that is out of service here, such as one outside --node-selector.
        if not roomy or roomy & ~nodes.in_service:
            return verdict
        first = self._table.on_node.get(next(nodes.names(roomy)), {}).values()
        reason = Reason.KEPT_FOR_ANOTHER if any(each.kind.is_nomination for each in first) else Reason.QUEUED
        return Verdict(Decision(False, reason, workload.group), verdict.rank, choice=verdict.choice)

    def note_hold(self, info: PodInfo, verdict: Verdict) -> None:
        """A pod that has just passed takes room on some node, until the watch shows which."""
        state, own = self._state, self._table.by_uid.get(info.pod.uid)
        if own and own.kind is not Kind.HEAD and verdict.choice and verdict.node and verdict.node != own.node:
            self._table.put(replace(own, node=verdict.node))
        if (own and own.kind is not Kind.HEAD) or not (own or state.knows_nodes):
            return
        workload, node = Workload.of(info, state.now), verdict.node
        if verdict.rank is None and node is None:
            node = find_node(state, workload, Ahead(state, workload, Tier.WITHIN_RUNTIME))
        tier = Tier.WITHIN_RUNTIME if verdict.rank is None else verdict.tier
        self._table.put(Reservation(workload, Kind.HOLD, tier, node or ""))

    def note_member(self, member: Workload, verdict: Verdict) -> None:
        """A member that is about to be held with its gang keeps its planned node, as if it had had a turn."""
        if verdict.places and (gang := self._state.gangs.of(member.pod)):
            node = verdict.places[member]
            self._table.put(Reservation(member, Kind.TURN, Tier.ADMITTED, node, gang=gang.key))

    def kept_nodes(self, info: PodInfo, passed: bool = True) -> NodeSet:
        """The nodes that the pod must keep off, once it has `passed`, or else if it preempts.

        A member of an admitted gang has just its planned node. Any other pod keeps off all such nodes but the one that
        is counted as its own, since several pods that each saw room to spare there could together take the member's.
        """
        nodes, own = self._state.nodes, self._table.by_uid.get(info.pod.uid)
        known = nodes.ready | nodes.not_ready
        if own and own.gang and own.node and passed:
            return known & ~nodes.only(own.node)
        kept = self._kept_for_those_ahead(info, passed)
        if passed and self._state.flavors.divided_part(info.pod.requests) and not info.charge.is_open:
            kept |= known & ~nodes.of_flavor(info.flavors[0] if info.flavors else NO_FLAVOR)
        if not passed and (flavors := flavors_for(self._state, info)) != info.flavors:
            kept |= known & ~sum(map(nodes.of_flavor, flavors))
        if self._table.of_gang and info.pod.priority < SYSTEM_CRITICAL_PRIORITY:
            kept |= self._table.planned_nodes() & ~(nodes.only(own.node) if own and passed else 0)
        return kept | known & ~nodes.having(*info.domain) if info.domain else kept

    def _with_its_gang(self, info: PodInfo, exact: bool, places: bool) -> Verdict | None:
        """None where the pod is judged by itself after all."""
        state = self._state
        if info.membership_refusal:
            return None
        if verdict := by_its_gangs_turn(state, info):
            return verdict
        self.catch_up(info.group)
        gang = state.gangs.unless_whole(info.pod)
        with self.up_to_date(gang.workload) if places and gang and gang.workload else nullcontext():
            return by_its_gangs_turn(state, info) or for_member(state, info, places, exact)

    def _kept_for_those_ahead(self, info: PodInfo, passed: bool) -> NodeSet:
        state, queue = self._state, self._queue if self._options.queue and passed else None
        if not state.nodes.nodes or info.pod.priority >= SYSTEM_CRITICAL_PRIORITY:
            return 0
        # A running gang may be about to, if the scheduler has been the first to see that a member has ended.
        others_wait = queue is not None and (
            bool(state.gangs.by_key) or any(uid != info.pod.uid for uid in queue.waiting.by_uid)
        )
        if not (self._table.ranked or self._table.heads or others_wait):
            return 0
        workload, own = self._workload(info), self._table.by_uid.get(info.pod.uid)
        is_placed = own is not None and (own.is_held or own.kind is Kind.TURN)
        tier = own.tier if own and is_placed else tier_of(state, workload, state.groups[info.group].fits)
        ahead = Ahead(state, workload, tier)
        kept = kept_nodes(state, workload, ahead, passed)
        if queue and others_wait:
            node = own.node if own and is_placed else find_node(state, workload, ahead)
            # With no node here, any room that the scheduler sees is due to others, or is that of a pod which it has
            # seen leave first. That room is given out in order once the watch shows it too.
            kept |= (
                queue.unoffered_nodes & ~state.nodes.only(node) if node else state.nodes.usable_by(workload)
            )
        return kept

    def _by_its_turn(self, info: PodInfo) -> Verdict | None:
        """The pass has asked `admit` already, and nothing has happened since that could take the turn away."""
        state = self._state
        if self._queue is None or state.hidden_edits or not self._queue.confirm_turns():
            return None
        own = self._table.by_uid.get(info.pod.uid)
        if not (own and own.kind is Kind.TURN and own.workload.info is info):
            return None
        decision = check_limits(state, state.groups[info.group], own.workload.charge)
        choice = own.workload if own.workload.open_form else None
        return (
            Verdict(decision, own.rank, own.node, choice=choice) if decision.reason is Reason.FITS else None
        )

    def _passes_behind_all(self, info: PodInfo, exact: bool) -> Verdict | None:
        """A new pod often reaches the filter before the watch shows it. Mostly it needs no place in the queue."""
        if info.is_demand:
            return None
        self.catch_up(info.group)
        with Trial(self._state) as trial:
            trial.count_as_demand(info)
            verdict = self.admit(self._workload(info), exact)
        is_certain = verdict.rank is None or (
            verdict.node is not None and verdict.decision.reason is Reason.FITS
        )
        return verdict if is_certain else None

    def _workload(self, info: PodInfo) -> Workload:
        known = self._queue.waiting.by_uid.get(info.pod.uid) if self._queue else None
        return known if known and known.info is info else Workload.of(info, self._state.now)
