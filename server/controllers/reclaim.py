"""Carries out the planner's plans, or in a dry run only reports them."""

from __future__ import annotations

import asyncio
import logging
import math

from quota.elastic.engine import Cause, Plan, ReclaimRound, Victim
from quota.objects.kinds import DISRUPTION_BUDGETS, PODS
from server.cluster.client import ApiError, path_of
from server.controllers.events import Events
from server.controllers.loop import RateLimit
from server.service import clock
from server.service.disruption_budgets import disruption_budgets
from server.service.slices import run_sliced
from server.service.state import Cluster, State

log = logging.getLogger(__name__)

_TIMEOUT = 30.0
_RECHECK = 2.0
"""Seconds between rounds while pods wait, since the engine does not see budgets and the eviction rate change."""
_TAKE_BACK_CHECK = 0.5
_REASONS = {Cause.PARTIAL_GANG: "GangTakenBack", Cause.NOT_BOUND: "ReleaseTakenBack"}


class PlanReporter:
    """Reports each plan once, for as long as it stays the same."""

    def __init__(self, state: State) -> None:
        self._state = state
        self._reported: set[tuple[str, str]] = set()

    async def round(self) -> float:
        state, planned = self._state, set()
        await run_sliced(state.engine.quota_objects.review())
        state.engine.set_time(clock.now())
        round_ = state.engine.reclaim_round(disruption_budgets(state))
        while plan := await _next_plan(round_):
            for victim in plan.victims:
                planned.add(pair := (plan.claimant.uid if plan.claimant else plan.group, victim.pod.uid))
                if pair not in self._reported:
                    state.journal.evicted(victim, plan, "dry_run")
        self._reported = planned
        return _next_round(state)


class Evictor:
    def __init__(self, state: State, cluster: Cluster, events: Events) -> None:
        self._state, self._engine, self._events = state, state.engine, events
        self._client, self._shield = cluster.client, cluster.job_shield
        self._rate = RateLimit(state.settings.eviction_rate / 60, state.settings.eviction_rate)
        self._cache = cluster.cache
        self._objects, self._while_paused, self._paused_by = (
            state.engine.quota_objects,
            PlanReporter(state),
            "",
        )

    async def round(self) -> float:
        state = self._state
        if not self._cache.served(DISRUPTION_BUDGETS):
            return _RECHECK
        if self._paused_by != self._objects.paused_by:
            self._paused_by = self._objects.paused_by
            event = "evictions paused" if self._paused_by else "evictions resumed"
            log.warning(event, extra={"fields": {"object": self._paused_by} if self._paused_by else {}})
        if self._paused_by:
            return await self._while_paused.round()
        await run_sliced(self._objects.review())
        self._engine.set_time(clock.now())
        round_ = self._engine.reclaim_round(disruption_budgets(state), math.floor(self._rate.tokens))
        while plan := await _next_plan(round_):
            # Later plans count on this one, so they are made afresh if it fails.
            if state.inactive() or not self._objects.is_reviewed or not await self._carry_out(plan):
                return 0.0
        return _next_round(state)

    async def take_back(self) -> float:
        """The gangs and released pods that have not started in time. That is done whether reclaim is on or not."""
        state, engine = self._state, self._engine
        if not engine.has_unfinished_starts:
            return math.inf
        self._cache.watch(DISRUPTION_BUDGETS)
        # Where budgets cannot be read, the Eviction API still obeys them.
        is_known = self._cache.served(DISRUPTION_BUDGETS) or self._cache.why_withheld(DISRUPTION_BUDGETS)
        while is_known and not (self._objects.paused_by or state.inactive()) and self._rate.tokens >= 1:
            engine.set_time(clock.now())
            plan = engine.plan_take_back(disruption_budgets(state))
            if plan is None or not await self._carry_out(plan):
                break
        return _TAKE_BACK_CHECK

    async def _carry_out(self, plan: Plan) -> bool:
        self._engine.commit(plan)
        gone, was_wanted = await self._evict_all(plan)
        if spared := [each.pod for each in plan.victims if each.pod.uid not in gone]:
            self._engine.abandon(plan, spared)
            return False
        if was_wanted and plan.victims and plan.claimant and plan.claimant.uid in self._engine.view.pods:
            self._events.on_pod(plan.claimant, "QuotaFreed", _what_was_freed(plan), type_="Normal")
        return True

    async def _evict_all(self, plan: Plan) -> tuple[set[str], bool]:
        """Returns the UIDs of the victims that have gone, and whether the plan was wanted up to the last of them.

        A gang that has fallen below its minimum goes whole even if the plan is no longer wanted, since the rest can do
        no work. A plan that takes a gang back is always wanted.
        """
        gone, broken_gangs, is_wanted = set[str](), set[str](), True
        # Nobody should go for a plan of which another part would be refused.
        needs_dry_run = len(plan.victims) > 1 or any(self._shield.is_needed(it.pod) for it in plan.victims)
        for dry_run in (True, False) if needs_dry_run else (False,):
            for victim in plan.victims:
                if self._objects.paused_by:
                    return gone, is_wanted
                is_wanted = is_wanted and self._engine.still_wants(plan, has_begun=bool(gone))
                if not (is_wanted or victim.gang in broken_gangs):
                    continue
                if error := await self._evict(victim, dry_run):
                    self._state.journal.evicted(victim, plan, "failed", error)
                    return gone, is_wanted
                if not dry_run:
                    gone.add(victim.pod.uid)
                    if victim.breaks_gang:
                        broken_gangs.add(victim.gang)
                    self._rate.spend()
                    self._report(victim, plan)
        return gone, is_wanted

    def _report(self, victim: Victim, plan: Plan) -> None:
        self._state.journal.evicted(victim, plan, "evicted")
        along = ". Its gang goes whole" if victim.goes_with_gang else ""
        reason = _REASONS.get(victim.cause, "QuotaReclaimed")
        self._events.on_pod(victim.pod, reason, _why(victim, plan) + along)

    async def _evict(self, victim: Victim, dry_run: bool) -> str:
        """Returns why the pod could not be evicted, if it is still there."""
        if reason := self._state.inactive():
            return reason
        pod = victim.pod
        options = {"preconditions": {"uid": pod.uid}, "dryRun": ["All"] if dry_run else []}
        cut = (
            {"gracePeriodSeconds": math.ceil(victim.grace_period)}
            if victim.grace_period != pod.grace_period or pod.terminates_at
            else {}
        )
        eviction = {
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"namespace": pod.namespace, "name": pod.name},
            "deleteOptions": {**options, **cut},
        }
        try:
            if not dry_run:
                await self._shield.protect(pod, _TIMEOUT)
            path = path_of(PODS, pod.namespace, pod.name, "eviction")
            await self._client.request("POST", path, eviction, timeout=_TIMEOUT)
        except ApiError as error:
            if 400 <= error.status < 500:
                self._shield.stays(pod)
            return "" if error.object_is_gone else str(error)
        return ""


async def _next_plan(round_: ReclaimRound) -> Plan | None:
    """Calls are answered between any two plans too."""
    await asyncio.sleep(0)
    return await run_sliced(round_.next_plan())


def _next_round(state: State) -> float:
    until_due = max(0.0, state.engine.next_reclaim_deadline() - clock.now())
    return min(until_due, _RECHECK if state.engine.needs_reclaim_rounds else math.inf)


def _what_was_freed(plan: Plan) -> str:
    """The plan's node is the claimant's. A victim that only frees quota may be on any other."""
    names = ", ".join(
        f"{each.pod.key} (group {each.group}{f', node {each.pod.node_name}' * bool(each.pod.node_name)})"
        for each in plan.victims
    )
    whom = f"gang {plan.gang}" if plan.gang else "this pod" + f" to run on node {plan.node}" * bool(plan.node)
    return f"to free {', '.join(plan.resources)} for {whom}, evicted {names}"


def _why(victim: Victim, plan: Plan) -> str:
    resources = ", ".join(plan.resources)
    if victim.cause is Cause.PARTIAL_GANG:
        return f"evicted because gang {plan.gang} ran fewer than its minimum for longer than --start-timeout"
    if victim.cause is Cause.NOT_BOUND:
        return "evicted because it held quota unbound for longer than --start-timeout, or another pod took its room"
    if plan.claimant is None:
        return f"evicted because group {plan.group} is above its max for {resources}"
    claimant = f"gang {plan.gang}" if plan.gang else plan.claimant.key
    if victim.cause is Cause.PREEMPTED:
        return f"evicted for {claimant}, of higher priority, because group {plan.group} is out of {resources}"
    if victim.is_for_guarantee:
        return (
            f"evicted for {claimant}: group {victim.group} was above its effective min, "
            f"and group {plan.group} needs {resources} for a pod within its guarantee"
        )
    return (
        f"evicted for {claimant}: group {victim.group} was over its runtime, "
        f"and group {plan.group} needs its share of {resources} back"
    )
