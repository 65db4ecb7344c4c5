"""The public manager's calls, and those that fairweir's own server and simulator need."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from itertools import chain
from typing import NamedTuple

from msgspec.structs import replace

from quota.elastic.admission.admit import check_alone
from quota.elastic.admission.trial import as_if_added
from quota.elastic.explain.explainer import Explainer
from quota.elastic.explain.holders import OwnerOf
from quota.elastic.gates.releases import Releases
from quota.elastic.gates.waits import Wait, why_gated
from quota.elastic.manager import GroupQuotaManager
from quota.elastic.model.decision import Decision
from quota.elastic.model.expected_start import ExpectedStarts
from quota.elastic.model.flavor import NO_FLAVOR
from quota.elastic.model.node import NodeInfo
from quota.elastic.model.options import Options
from quota.elastic.model.pod import PodInfo, QuotaPod
from quota.elastic.model.workload import Workload
from quota.elastic.predict.batches import Replicas, Start
from quota.elastic.predict.forecast import ChangeForecast, simulate_change
from quota.elastic.predict.replicas import predict_starts
from quota.elastic.predict.run import PodOutcome, start_in_order
from quota.elastic.predict.starts import expect_starts, has_known_times
from quota.elastic.queue.queue import Queue
from quota.elastic.reclaim.disruption_budgets import DisruptionBudgets, no_disruption_budgets
from quota.elastic.reclaim.plan import Cause, Plan
from quota.elastic.reclaim.preemption import PreemptionReview, review_preemption
from quota.elastic.reclaim.reclaim_round import ReclaimRound
from quota.elastic.reclaim.reclaimer import Reclaimer
from quota.elastic.reclaim.take_back import plan_for_unbound, plan_take_back
from quota.elastic.specs import readers
from quota.elastic.specs.change import Change
from quota.elastic.specs.edits import Edits
from quota.elastic.specs.flavors import require_valid
from quota.elastic.specs.objects import QuotaObjects
from quota.elastic.specs.review import review
from quota.elastic.specs.violations import Violation
from quota.elastic.state.insufficient import InsufficientResources
from quota.elastic.usage.agreement import StoredDay, agree
from quota.elastic.view import StateView
from quota.steps import Steps


class Elapsed(NamedTuple):
    missed_turns: list[QuotaPod]
    expired_nominees: list[QuotaPod]


class Engine(GroupQuotaManager):
    """Long calls return `Steps`, and other calls may be made between any two steps."""

    _queue: Queue

    def __init__(
        self,
        options: Options | None = None,
        reclaim_after: float = 30.0,
        now: float = 0.0,
        orphan_grace: float = 300.0,
        evicts: bool = False,
    ) -> None:
        super().__init__(options)
        self._state.now = now
        self.releases = Releases(self._state, self._queue, self._filter)
        self._reclaimer = Reclaimer(self._state, self._queue, reclaim_after, self.releases.held.slow_to_bind)
        self._state.evicts = evicts
        self._insufficient = InsufficientResources(self._state)
        self.quota_objects = QuotaObjects(self._state, orphan_grace)
        self.edits = Edits(self._state, self.quota_objects)
        self.view = StateView(self._state, self.quota_objects)
        self.usage = self._state.over_time.ledger
        self.restart_usage(now)

    def _make_queue(self) -> Queue:
        return Queue(self._state, runs_in_background=True)

    def put_node(self, name: str, node: NodeInfo | None) -> None:
        """Add, replace or, with None, drop a node."""
        self._state.put_node(name, node)
        self.quota_objects.follow_nodes()

    def set_capacity_off_nodes(self, amounts: Mapping[str, int]) -> None:
        """The totals of resources that no node lists, such as devices that are reached over a network."""
        self._state.set_capacity_off_nodes(amounts)

    def review(self, change: Change) -> Steps[list[Violation]]:
        """The rules that the change would break, leaving out those that are broken as badly already."""
        if change.flavors is not None:
            require_valid(change.flavors)
        return [each for each in (yield from review(self._state, change)) if each.is_new]

    # Time

    def set_time(self, now: float) -> None:
        """Move the clock and do nothing else, as a standby must."""
        self._state.now = now

    def advance(self, now: float, counts_usage: bool = True) -> Steps[Elapsed]:
        """Do what is due: end turns, back-offs and nominations. Holds have their own calls.

        A caller that calls `count_usage` at its own pace may leave that out here, unless `goes_by_usage`.
        """
        self._state.now = now
        self._state.drop_lost_pods()
        self._insufficient.advance()
        expired = self._reclaimer.expire()
        return Elapsed((yield from self._queue.advance(counts_usage)), expired)

    def next_deadline(self, with_searches: bool = True) -> float:
        """When `advance` or a round of reclaim may next do something, although nothing else has changed.

        Without `with_searches`, that leaves out repeating a long search for victims that found none.
        """
        lost_at = self._pods.lost_at.next_check
        return min(lost_at, self._queue.next_deadline(), self._reclaimer.next_deadline(with_searches))

    def holds_due(self, now: float) -> list[QuotaPod]:
        return [self._pods.infos[uid].pod for uid in self._reservations.holds.due(now)]

    def renew_hold(self, uid: str, now: float) -> None:
        if uid in self._reservations.holds.times:
            self._reservations.start_hold(self._pods.infos[uid].pod, now)

    def end_holds(self, now: float) -> list[QuotaPod]:
        return self._end_holds(now)

    def forget_promises(self) -> Steps[None]:
        """Another scheduler leads, so no hold, turn or nomination of this one's will be used. A release stands."""
        for uid in [*self._reservations.by_uid, *self._reservations.holds.times]:
            if uid not in self.releases.held:
                self._reservations.drop(uid)
                self.unreserve(uid)
            yield

    # Usage

    def count_usage(self, now: float) -> Steps[None]:
        """The part of `advance` that a standby needs too. What has changed since the last call counts from then."""
        return self._state.over_time.advance(now)

    def counted_usage(self, group: str) -> dict[str, tuple[float, float]]:
        """By resource: owned and borrowed since this process began to count, in cores, bytes or units times seconds."""
        return self._state.over_time.meter.counted(group)

    @property
    def goes_by_usage(self) -> bool:
        """Whether any verdict depends on it: there is a half-life or a budget."""
        return self._state.over_time.has_rules

    def is_current_usage(self, group: str, resource: str) -> bool:
        """Whether neither the group nor the resource has gone."""
        return self._state.over_time.meter.is_current(group, resource)

    def agree_on_usage(self, stored: StoredDay, may_lower: bool = True) -> Steps[None]:
        """Bring the ledger into line with what another process has counted of the same pods."""
        return agree(self.usage, stored, may_lower)

    def restart_usage(self, now: float) -> None:
        """Forget all usage, and count from now."""
        self._state.over_time.start(now)

    def bound_pods(self) -> list[PodInfo]:
        return [info for info in self._pods.infos.values() if info.pod.node_name]

    def add_unseen_usage(self, since: float, until: float, bound: list[PodInfo]) -> Steps[None]:
        """For a time in which nobody counted: what the pods that were `bound` at its end had used in it."""
        starts = ((info.started or info.pod.created, info.group, info.charge.amounts) for info in bound)
        return self._state.over_time.meter.add_unseen(since, until, starts)

    # The scheduler

    def check_alone(self, pod: QuotaPod) -> Decision:
        """Quota's answer for a pod that is not known, as if no other were waiting its turn."""
        return check_alone(self._state, self._state.record_for(pod))

    def reserve_among(self, pod: QuotaPod, now: float, offered: Collection[str]) -> Decision:
        """`reserve`, if it can be on a flavor of the nodes that the scheduler has found for the pod."""
        return self._reserve(pod, now, offered)

    def kept_nodes(self, pod: QuotaPod, offered: Collection[str] = ()) -> list[str]:
        """The nodes that a pod which fits must keep off. With a flavor, so are offered ones that are not known yet."""
        state, known = self._state, self._state.nodes.nodes
        if not (known or (state.flavors.by_name and state.knows_nodes)):
            return []
        info = state.pods.infos.get(pod.uid) or state.record_for(pod)
        if info.charge.is_open and (choice := self._filter.decide(info).choice):
            info = choice.as_one_pod()
        unseen = (
            [name for name in offered if name not in known]
            if state.flavors.divided_part(pod.requests)
            else []
        )
        return sorted([*state.nodes.names(self._filter.kept_nodes(info)), *unseen])

    def flavor_of(self, uid: str) -> str:
        """The one that a held or bound pod is charged for, if any."""
        info = self._pods.infos.get(uid)
        return info.flavors[0] if info and info.is_assigned and info.flavors else NO_FLAVOR

    def of_other_flavors(self, uid: str, kept: Iterable[str]) -> list[str]:
        """Those of a held pod's `kept_nodes` that are not of its flavor. A node that is not known has none."""
        info, known = self._pods.infos.get(uid), self._state.nodes.nodes
        if not (info and info.is_assigned and info.flavors):
            return []
        return [
            name for name in kept if (known[name].flavor if name in known else NO_FLAVOR) != info.flavors[0]
        ]

    def planned_node(self, uid: str) -> str:
        """The node that a member of an admitted gang is to run on. It is empty for any other pod."""
        own = self._reservations.by_uid.get(uid)
        return own.node if own and own.gang else ""

    def is_in_admitted_gang(self, uid: str) -> bool:
        own = self._reservations.by_uid.get(uid)
        return bool(own and own.gang)

    def steer(self, uid: str, offered: Collection[str]) -> str:
        """`planned_node`, after moving the plan to one of the nodes that the scheduler offers, if that can be done."""
        self._queue.admission.gangs.steer(uid, offered)
        return self.planned_node(uid)

    def review_preemption(
        self,
        pod: QuotaPod,
        victims_by_node: Mapping[str, Iterable[str]],
        budgets: DisruptionBudgets = no_disruption_budgets,
    ) -> PreemptionReview:
        """Of the nodes on which the scheduler would preempt, those where it may."""
        return review_preemption(self._reclaimer, self._filter, pod, victims_by_node, budgets)

    def expect_preemption(self, pod: QuotaPod, choices: Iterable[Sequence[QuotaPod]]) -> None:
        """The scheduler has been told that it may delete one of these sets of victims."""
        uids = [[each.uid for each in victims] for victims in choices]
        self._reclaimer.approvals.note(pod.uid, uids)
        self._reclaimer.cycles.note_victims(chain.from_iterable(uids))
        if uids:
            self._queue.preemptors.unused.note_approval(pod.uid)

    def note_asked(self, uid: str) -> None:
        """The scheduler has asked about the pod. Only `take_unused_nominations` needs to know, with `only_asked`."""
        self._queue.preemptors.unused.note_asked(uid)

    def note_refusal(self, uid: str, parks: bool) -> None:
        """With `parks`, the scheduler will not ask again by itself, and the pod is woken when its turn comes."""
        if self._state.options.queue:
            self._queue.turns.note_refusal(uid, parks)

    def give_back(self, uid: str, parks: bool) -> None:
        """`unreserve`. A pod that had only nodes which are kept for others has been refused, like any other."""
        info = self._pods.infos.get(uid)
        was_kept_off = info is not None and parks and bool(self.kept_nodes(info.pod))
        self.unreserve(uid)
        if was_kept_off:
            self.note_refusal(uid, parks)

    def note_unschedulable(self, uid: str, at_first_sight: bool) -> None:
        if self._state.options.queue:
            self._queue.turns.note_unschedulable(uid, at_first_sight)

    def note_insufficient(self, pod: QuotaPod, message: str) -> None:
        """The scheduler's message may show that it does not ignore a resource which no node lists."""
        self._insufficient.note(pod, readers.insufficient_for(pod, message))

    # The queue

    @property
    def is_queue_settled(self) -> bool:
        return self._queue.is_settled

    @property
    def unsettled_passes(self) -> int:
        """How often the pass has had to be stopped, because turns kept displacing each other."""
        return self._queue.circles

    def run_queue(self) -> Steps[None]:
        """One round of the admission pass."""
        return self._queue.run(rounds=1)

    def review_gangs(self) -> Steps[None]:
        """The part of a round that a standby needs too, for its figures and to forget the gangs that have gone."""
        self._state.gang_review.clocks.advance()
        return self._state.gang_review.catch_up()

    def restart_turns(self) -> None:
        """Call it after a time in which no pod could have used its turn."""
        self._queue.start_over()
        self.releases.held.start_over()

    def take_wake_ups(self, most: int) -> list[QuotaPod]:
        """The refused pods whose turn has come, in order. Each is returned once."""
        return self._queue.turns.take_wake_ups(most)

    def node_to_nominate(self, uid: str) -> str | None:
        """What a member that is woken should have as its `status.nominatedNodeName`; None to leave that alone."""
        return self._queue.turns.node_to_nominate(uid)

    def take_unused_nominations(self, most: int, only_asked: bool = False) -> list[QuotaPod]:
        """The pods whose `status.nominatedNodeName` keeps room idle, and is to be cleared."""
        return self._queue.preemptors.take_unused(most, only_asked)

    def ask_again(self, uid: str) -> None:
        """Have a refused pod woken with no turn, because the cause that it was told is out of date."""
        self._queue.turns.ask_again(uid)

    def wake_up_failed(self, uid: str, retry_after: float | None) -> None:
        self._queue.turns.wake_up_failed(uid, retry_after)

    def why_gated(self, uid: str) -> Wait | None:
        info = self._pods.pending.get(uid)
        return why_gated(self._state, self._filter, info) if info and info.pod.schedulable else None

    def start_in_order(self) -> Steps[list[PodOutcome]]:
        """Play the scheduler: bind each pod as it gets its turn."""
        return start_in_order(self._state, self._queue)

    # Reclaim

    def reclaim_round(
        self, budgets: DisruptionBudgets = no_disruption_budgets, allowance: float = math.inf
    ) -> ReclaimRound:
        return self._reclaimer.round(budgets, allowance)

    def plan_take_back(self, budgets: DisruptionBudgets = no_disruption_budgets) -> Plan | None:
        """For a gang or a released pod that has not started in time. Commit it before asking again."""
        state = self._state
        return plan_take_back(state, budgets) or plan_for_unbound(
            state, self.releases.held.overdue(), budgets
        )

    @property
    def has_unfinished_starts(self) -> bool:
        return bool(self._state.gang_review.clocks.partial or self.releases.held)

    def next_reclaim_deadline(self) -> float:
        return self._reclaimer.next_deadline()

    @property
    def needs_reclaim_rounds(self) -> bool:
        """Whether a round could make a plan just because a disruption budget or the allowance has changed."""
        return bool(self._pods.pending or self._reclaimer.blocked)

    def commit(self, plan: Plan) -> None:
        self._reclaimer.commit(plan)
        if plan.victims and plan.victims[0].cause is Cause.NOT_BOUND:
            self.releases.failures.note(plan.victims[0].pod)

    def is_victim(self, uid: str) -> bool:
        """Whether a committed plan evicts the pod, be it terminating yet or not."""
        return uid in self._reclaimer.evicted

    def still_wants(self, plan: Plan, has_begun: bool) -> bool:
        return self._reclaimer.still_wants(plan, has_begun)

    def abandon(self, plan: Plan, spared: list[QuotaPod]) -> None:
        self._reclaimer.abandon(plan, spared)

    def plan_for(self, pod: QuotaPod, budgets: DisruptionBudgets) -> Steps[Plan | None]:
        """The evictions that would let a pod run, known or not. Nothing is committed."""
        self._require_flavor(pod)
        yield from self.quota_objects.review()
        if self.quota_objects.paused_by:
            return None
        state, planner = self._state, self._reclaimer.planner(budgets)
        if info := state.pods.infos.get(pod.uid):
            if info.pod.gang:
                self._filter.catch_up(info.group)
            plan = yield from planner.for_workload(state.workload_for(info))
        elif pod.gang:
            return None
        else:
            info = state.record_for(replace(pod, node_name=""))
            plan = yield from as_if_added(state, info, planner.for_workload(Workload.of(info)))
        yield from planner.release()
        return plan

    # Explaining and predicting

    def explainer(self, owner_of: OwnerOf) -> Explainer:
        return Explainer(self._state, self._filter, self._reclaimer, owner_of)

    def predict_starts(self, replicas: Sequence[Replicas]) -> Steps[list[Start]]:
        return predict_starts(self._state, self._filter, replicas)

    @property
    def has_known_times(self) -> bool:
        """Whether pods wait, and a duration, a spent budget or a `min_runtime` could tell for how long."""
        return has_known_times(self._state)

    def expect_starts(
        self, budgets: DisruptionBudgets | None, is_spent: Callable[[], bool] = lambda: False
    ) -> Steps[ExpectedStarts]:
        """Of all waiting pods. It works on a copy. With no `budgets` there is no reclaim."""
        return expect_starts(self._reclaimer, budgets, is_spent)

    def simulate_change(
        self, change: Change, budgets: DisruptionBudgets | None, most: int
    ) -> Steps[ChangeForecast]:
        return simulate_change(self._state, self._reclaimer.evicted, change, budgets, most)
