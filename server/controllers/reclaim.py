"""Carries out the planner's plans, or in a dry run only reports them."""

from __future__ import annotations

import math
import time

from quota.elastic import QuotaPod
from quota.elastic.reclaim.planner import Cause, Plan, Victim
from quota.objects.kinds import DISRUPTION_BUDGETS, PODS
from server.cluster.client import ApiClient, ApiError, path_of
from server.controllers.events import Events
from server.controllers.loop import RateLimit
from server.service.budgets import disruption_budgets
from server.service.slices import sliced
from server.service.state import State

_RECHECK = 2.0
"""Seconds between rounds while pods wait, since budgets and the eviction rate change without the books."""


class DryRun:
    """Reports each plan once, for as long as it stays the same."""

    def __init__(self, state: State) -> None:
        self._state = state
        self._reported: set[tuple[str, str]] = set()

    async def round(self) -> float:
        state, planned = self._state, set()
        async for plan in sliced(state.reclaimer.plans(time.time(), disruption_budgets(state))):
            if plan is None:
                continue
            for victim in plan.victims:
                planned.add(pair := (plan.claimant.uid if plan.claimant else plan.group, victim.pod.uid))
                if pair not in self._reported:
                    state.journal.evicted(victim, plan, "dry_run")
        self._reported = planned
        return _next_round(state)


class Evictor:
    def __init__(self, state: State, client: ApiClient, events: Events) -> None:
        self._state, self._reclaimer, self._client, self._events = state, state.reclaimer, client, events
        self._rate = RateLimit(state.settings.eviction_rate / 60, state.settings.eviction_rate)

    async def round(self) -> float:
        state, now = self._state, time.time()
        for pod in self._reclaimer.expire(now):
            state.journal.nomination_expired(pod)
            self._tell(
                pod, "Warning", "ReclaimBackoff", "did not bind in the room freed for it; reclaim backs off"
            )
        if not (state.cluster and state.cluster.cache.served(DISRUPTION_BUDGETS)):
            return _RECHECK
        plans = self._reclaimer.plans(now, disruption_budgets(state), math.floor(self._rate.tokens))
        async for plan in sliced(plans):
            # Later plans count on this one, so they are made afresh if it fails.
            if plan and (state.inactive() or not await self._carry_out(plan)):
                return 0.0
        return _next_round(state)

    async def _carry_out(self, plan: Plan) -> bool:
        self._reclaimer.commit(plan)
        left, books = list(plan.victims), self._state.books
        spec_version = books.spec_version
        # Nobody should go for a plan of which another part would be refused.
        for dry_run in (True, False) if len(left) > 1 else (False,):
            for victim in plan.victims:
                wanted = plan.claimant is None or plan.claimant.uid in books.nominations.by_uid
                # Once one has gone for a claimant, stopping for an edit would waste that eviction.
                outdated = spec_version != books.spec_version and (
                    not plan.claimant or len(left) == len(plan.victims)
                )
                if outdated or not wanted:
                    self._reclaimer.abandon(plan, [each.pod for each in left], time.time())
                    return False
                if error := await self._evict(victim.pod, dry_run):
                    self._state.journal.evicted(victim, plan, "failed", error)
                    self._reclaimer.abandon(plan, [each.pod for each in left], time.time())
                    return False
                if not dry_run:
                    left.remove(victim)
                    self._rate.spend()
                    self._state.journal.evicted(victim, plan, "evicted")
                    self._tell(victim.pod, "Warning", "QuotaReclaimed", _why(victim, plan))
        if plan.claimant and plan.victims:
            names = ", ".join(f"{victim.pod.key} (group {victim.group})" for victim in plan.victims)
            where = f"{', '.join(plan.resources)} on {plan.node}"
            self._tell(
                plan.claimant, "Normal", "QuotaFreed", f"to free {where} for this pod, evicted {names}"
            )
        return True

    async def _evict(self, pod: QuotaPod, dry_run: bool) -> str:
        """Returns why the pod could not be evicted, if it is still there."""
        if reason := self._state.inactive():
            return reason
        eviction = {
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"namespace": pod.namespace, "name": pod.name},
            "deleteOptions": {"preconditions": {"uid": pod.uid}, "dryRun": ["All"] if dry_run else []},
        }
        try:
            await self._client.request("POST", path_of(PODS, pod.namespace, pod.name, "eviction"), eviction)
        except ApiError as error:
            return "" if error.object_is_gone else str(error)
        return ""

    def _tell(self, pod: QuotaPod, type_: str, reason: str, message: str) -> None:
        self._events.record(
            PODS, pod.namespace, pod.name, pod.uid, type_=type_, reason=reason, message=message
        )


def _next_round(state: State) -> float:
    now = time.time()
    waiting = (
        _RECHECK if state.books.pods.pending or state.reclaimer.next_deadline(0) < math.inf else math.inf
    )
    return min(waiting, state.reclaimer.next_deadline(now) - now)


def _why(victim: Victim, plan: Plan) -> str:
    resources = ", ".join(plan.resources)
    if plan.claimant is None:
        return f"evicted because group {plan.group} is above its max for {resources}"
    if victim.cause is Cause.PREEMPTED:
        return f"evicted for {plan.claimant.key}, of higher priority, because group {plan.group} is out of {resources}"
    return (
        f"evicted for {plan.claimant.key}: group {victim.group} was over its runtime, "
        f"and group {plan.group} needs its share of {resources} back"
    )
