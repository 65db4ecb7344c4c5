"""Lets a private engine run until nothing more starts or is evicted. No pod finishes, and none is created."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

import msgspec

from quota.elastic.admission.backfill import plan_backfill
from quota.elastic.manager import GroupQuotaManager, books_of
from quota.elastic.model.pod import PodInfo, QuotaPod, most_important_first
from quota.elastic.nodes.room import NodeRoom, pool_lacks
from quota.elastic.reclaim.planner import Plan
from quota.elastic.reclaim.reclaimer import Reclaimer
from quota.elastic.reclaim.victims import Budgets
from quota.steps import Steps

_SOME_NODE = "(any)"


class PodOutcome(msgspec.Struct, frozen=True, gc=False):
    pod: QuotaPod
    group: str
    why: str = ""


@dataclass(slots=True)
class Outcome:
    """By UID."""

    started: dict[str, PodOutcome] = field(default_factory=dict)
    evicted: dict[str, PodOutcome] = field(default_factory=dict)
    stranded: dict[str, PodOutcome] = field(default_factory=dict)
    """Waiting pods that can never fit."""


def settle(
    manager: GroupQuotaManager, leaving: Collection[str], now: float, budgets: Budgets | None
) -> Steps[Outcome]:
    """With no `budgets` there is no reclaim. A budget that is spent stays spent."""
    outcome, spent = Outcome(), Counter[str]()
    reclaimer = Reclaimer(books_of(manager), after=0)

    def allowed(pod: QuotaPod) -> Mapping[str, int]:
        return {name: most - spent[name] for name, most in budgets(pod).items()} if budgets else {}

    while True:
        for uid in leaving:
            manager.delete_pod(uid)
            yield
        while (yield from _start_pods(manager, outcome)):
            pass
        victims: list[QuotaPod] = []
        for plan in reclaimer.plans(now, allowed) if budgets else ():
            if plan:
                reclaimer.commit(plan)
                victims += [victim.pod for victim in plan.victims]
                yield from _note_victims(plan, outcome)
            yield
        if not victims:
            return outcome
        for pod in victims:
            spent.update(allowed(pod).keys())
            yield
        leaving = [pod.uid for pod in victims]


def _note_victims(plan: Plan, outcome: Outcome) -> Steps[None]:
    why = f"for {plan.claimant.key}" if plan.claimant else f"{plan.group} is above its max"
    for victim in plan.victims:
        if outcome.started.pop(victim.pod.uid, None) is None:
            outcome.evicted[victim.pod.uid] = PodOutcome(victim.pod, victim.group, why)
        yield


def _start_pods(manager: GroupQuotaManager, outcome: Outcome) -> Steps[bool]:
    """Try each waiting pod once, the most important first. Returns whether any started."""
    books, before = books_of(manager), len(outcome.started)
    if books.options.backfill:
        books.backfill_plan = yield from plan_backfill(books)
    room = NodeRoom(books)
    yield from room.add_nominees()
    for info in (yield from most_important_first(list(books.pods.pending.values()))):
        yield
        pod = info.pod
        if not pod.schedulable or pod.terminates_at is not None:
            continue
        decision = manager.pre_filter(pod)
        if decision.reason.never:
            outcome.stranded[pod.uid] = PodOutcome(pod, decision.quota, decision.message)
        elif decision.fits and (node := (yield from _take_place(manager, room, info))):
            manager.post_bind(pod.uid, node)
            outcome.started[pod.uid] = PodOutcome(pod, info.group)
    return len(outcome.started) > before


def _take_place(manager: GroupQuotaManager, room: NodeRoom, info: PodInfo) -> Steps[str | None]:
    books, pod = books_of(manager), info.pod
    if not room.known:
        return None if pool_lacks(books, info) else _SOME_NODE
    if (nomination := books.nominations.by_uid.get(pod.uid)) is None:
        return (yield from room.find(pod))
    room.add(nomination.node, pod, -1)
    node = (yield from room.find(pod)) if room.lack(nomination.node, pod) else nomination.node
    if node is None:
        room.add(nomination.node, pod)
    return node
