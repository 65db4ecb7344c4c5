"""Plays the scheduler on a private state: whoever has a turn starts at once, on the node that the pass chose."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

import msgspec

from quota.elastic.admission.admit import check_alone
from quota.elastic.model.charge import Amounts
from quota.elastic.model.pod import QuotaPod, is_to_be_placed
from quota.elastic.predict.preemptors import possible_preemptors
from quota.elastic.queue.gang_filter import for_member
from quota.elastic.queue.queue import Queue
from quota.elastic.reclaim.disruption_budgets import DisruptionBudgets
from quota.elastic.reclaim.plan import Plan
from quota.elastic.reclaim.reclaimer import Reclaimer
from quota.elastic.reclaim.take_back import plan_take_back
from quota.elastic.state.gangs import GangInfo
from quota.elastic.state.quota_state import QuotaState
from quota.steps import Steps

SOME_NODE = "(any)"


class PodOutcome(msgspec.Struct, frozen=True, gc=False):
    pod: QuotaPod
    group: str
    why: str = ""
    gang: str = ""
    """The key of its gang, where this happens to all of that together."""
    pods: int = 1
    gang_requests: Amounts | None = None
    """In a forecast one outcome stands for the whole gang: for so many pods, which request so much."""


@dataclass(slots=True)
class RunOutcome:
    """By UID."""

    started: dict[str, PodOutcome] = field(default_factory=dict)
    evicted: dict[str, PodOutcome] = field(default_factory=dict)
    stranded: dict[str, PodOutcome] = field(default_factory=dict)
    """Waiting pods that can never fit."""
    preemptors: dict[str, PodOutcome] = field(default_factory=dict)
    """Waiting pods for which kube-scheduler may preempt, which is not played here."""
    met_a_budget: bool = False
    """Whether a disruption budget covers any pod that reclaim considered."""
    is_cut_short: bool = False
    """Whether the queue had to be stopped before it settled."""


def start_in_order(state: QuotaState, queue: Queue) -> Steps[list[PodOutcome]]:
    """Bind pods until none has a turn. Each is returned as it was while it waited."""
    started: list[PodOutcome] = []
    while True:
        yield from queue.run()
        turn = next(queue.ready(), None)
        if turn is None:
            return started
        for each in list(state.reservations.of_gang[turn.gang].values()) if turn.gang else [turn]:
            started.append(PodOutcome(each.workload.pod, each.workload.group, gang=turn.gang))
            state.bind(each.workload.info, each.node or SOME_NODE, each.workload.flavor)
            yield


def run_until_stable(
    state: QuotaState, queue: Queue, leaving: Collection[str], budgets: DisruptionBudgets | None
) -> Steps[RunOutcome]:
    """No pod finishes, and none is created. With no `budgets` there is no reclaim; one that is spent stays spent.

    In a cluster, a gang that is left partly bound is taken back in the end, with or without reclaim.
    """
    outcome, spent = RunOutcome(), Counter[str]()
    reclaimer = Reclaimer(state, queue, after=0)

    def allowed(pod: QuotaPod) -> Mapping[str, int]:
        left = {name: most - spent[name] for name, most in budgets(pod).items()} if budgets else {}
        outcome.met_a_budget |= bool(left)
        return left

    while True:
        for info in filter(None, map(state.pods.infos.get, leaving)):
            state.pods.remove(info)
            yield
        outcome.started |= {each.pod.uid: each for each in (yield from start_in_order(state, queue))}
        victims: list[QuotaPod] = []
        # In a cluster, a long search that found nothing is only put off.
        reclaimer.fruitless.clear()
        round_ = reclaimer.round(allowed)
        while budgets and (plan := (yield from round_.next_plan())):
            victims += _evict(reclaimer, plan, outcome)
            yield
        if not victims and state.options.in_cluster and (plan := (yield from _take_back(state, allowed))):
            victims += _evict(reclaimer, plan, outcome)
        if not victims:
            break
        for pod in victims:
            spent.update(allowed(pod).keys())
            yield
        leaving = [pod.uid for pod in victims]
    outcome.is_cut_short = queue.circles > 0
    yield from _note_waiting(state, outcome)
    return outcome


def _take_back(state: QuotaState, budgets: DisruptionBudgets) -> Steps[Plan | None]:
    yield from state.gang_review.catch_up()
    for gang in state.gang_review.clocks.partial.values():
        gang.take_back_at = state.now
    return plan_take_back(state, budgets)


def _note_gang(state: QuotaState, gang: GangInfo, stranded: dict[str, PodOutcome]) -> None:
    """It can never fit if it is refused for ever, or if too few of its pods can even alone."""
    waiting, size = list(gang.waiting.values()), gang.minimum.size if gang.minimum else 0
    alone = [stranded[uid] for uid in gang.waiting if uid in stranded]
    verdict = for_member(state, (gang.workload.info if gang.workload else waiting[0]), places=False)
    if verdict and verdict.decision.reason.never:
        why = verdict.decision.message
    elif alone and len(gang.started) + len(waiting) - len(alone) < size:
        first = min(alone, key=lambda each: each.pod.key)
        why = f"{first.pod.key} could not start even alone: {first.why}"
    else:
        return
    stranded |= {info.pod.uid: PodOutcome(info.pod, info.group, why, gang.key) for info in waiting}


def _note_waiting(state: QuotaState, outcome: RunOutcome) -> Steps[None]:
    """The scheduler preempts for no member of a gang that is not whole."""
    fitting: list[QuotaPod] = []
    for info in list(state.pods.pending.values()):
        if is_to_be_placed(info.pod):
            if (decision := check_alone(state, info)).reason.never:
                outcome.stranded[info.pod.uid] = PodOutcome(info.pod, decision.quota, decision.message)
            elif decision.fits and not state.gangs.unless_whole(info.pod):
                fitting.append(info.pod)
        yield
    for gang in list(state.gangs.by_key.values()):
        if not gang.is_whole and any(is_to_be_placed(each.pod) for each in gang.waiting.values()):
            _note_gang(state, gang, outcome.stranded)
        yield
    for uid in (yield from possible_preemptors(state, fitting)):
        info = state.pods.infos[uid]
        outcome.preemptors[uid] = PodOutcome(info.pod, info.group)
        yield


def _evict(reclaimer: Reclaimer, plan: Plan, outcome: RunOutcome) -> list[QuotaPod]:
    reclaimer.commit(plan)
    if plan.claimant:
        why = f"for gang {plan.gang}" if plan.gang else f"for {plan.claimant.key}"
    else:
        why = "it would stay partly bound" if plan.gang else f"{plan.group} is above its max"
    for victim in plan.victims:
        if outcome.started.pop(victim.pod.uid, None) is None:
            outcome.evicted[victim.pod.uid] = PodOutcome(victim.pod, victim.group, why, victim.gang)
    return [victim.pod for victim in plan.victims]
