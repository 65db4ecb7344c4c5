"""What lasts from round to round, and what follows from a plan: nominations, their expiry, and backing off."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection
from dataclasses import replace

from quota.elastic.admission.admit import admit
from quota.elastic.model.decision import Reason, is_for_unlent
from quota.elastic.model.order import Tier
from quota.elastic.model.pod import PodInfo, QuotaPod
from quota.elastic.model.workload import Shape, Workload
from quota.elastic.nodes.packing import by_node
from quota.elastic.queue.queue import Queue
from quota.elastic.reclaim.approvals import Approvals
from quota.elastic.reclaim.cycles import Cycles
from quota.elastic.reclaim.disruption_budgets import DisruptionBudgets, no_disruption_budgets
from quota.elastic.reclaim.plan import Plan
from quota.elastic.reclaim.planner import Planner
from quota.elastic.reclaim.projection import ProjectedUsage, is_staying
from quota.elastic.reclaim.reclaim_round import RETRY_AFTER, Blocked, ReclaimRound
from quota.elastic.state.quota_state import QuotaState
from quota.elastic.state.reservation import TIME_TO_BIND, Kind, Reservation

FIRST_BACKOFF = 300.0
LONGEST_BACKOFF = 4 * 3600.0
_TIME_TO_EVICT = 0.2
"""Seconds for each of a gang's victims, which may be hundreds."""


class Reclaimer:
    def __init__(
        self, state: QuotaState, queue: Queue, after: float, unbound: Callable[[], Collection[str]] = tuple
    ) -> None:
        """`unbound` gives the UIDs of the released pods that are slow to bind."""
        self.state, self.queue, self.after, self._unbound = state, queue, after, unbound
        self.blocked: Blocked = {}
        self.backoffs: dict[str, tuple[float, int]] = {}
        """By UID: until when, and how many nominations have run out."""
        self.fruitless: dict[Shape, float] = {}
        """The shapes that are not searched for, and until when."""
        self.next_unsafe = math.inf
        """When the first pod that only its `min_runtime` has saved will have had that."""
        self.abandoned = 0
        self.evicted: set[str] = set()
        """The victims that are not yet seen to be terminating."""
        self.approvals, self.cycles = Approvals(state), Cycles(state)

    def copy_for(self, state: QuotaState, queue: Queue) -> Reclaimer:
        """For a copy of the state. It goes on from where this one is."""
        other = Reclaimer(state, queue, self.after)
        other.blocked, other.backoffs = dict(self.blocked), dict(self.backoffs)
        other.fruitless, other.next_unsafe = dict(self.fruitless), self.next_unsafe
        other.evicted, other.cycles = set(self.evicted), self.cycles.copy_for(state)
        return other

    def round(
        self, budgets: DisruptionBudgets = no_disruption_budgets, allowance: float = math.inf
    ) -> ReclaimRound:
        """No new plan of the round evicts once `allowance` pods have been chosen."""
        infos, now = self.state.pods.infos, self.state.now
        if now >= self.next_unsafe:
            self.fruitless, self.next_unsafe = {}, math.inf
        self.fruitless = {shape: until for shape, until in self.fruitless.items() if now < until}
        self.cycles.catch_up()
        self.evicted.intersection_update(
            [uid for uid in self.evicted if uid in infos and is_staying(self.state, infos[uid].pod)]
        )
        self.backoffs = {
            uid: it for uid, it in self.backoffs.items() if uid in infos and not infos[uid].pod.node_name
        }
        return ReclaimRound(self, self.planner(budgets), allowance)

    def planner(self, budgets: DisruptionBudgets) -> Planner:
        return Planner(self.state, self.projection(), budgets)

    def projection(self) -> ProjectedUsage:
        return ProjectedUsage(self.state, self.evicted, self.approvals, self._unbound())

    def commit(self, plan: Plan) -> None:
        """Keep the room for the claimant. Call it before the first eviction."""
        state = self.state
        if plan.gang and plan.claimant is None:
            self.queue.turns.backoffs.begin_for_gang(plan.gang)
        for victim in plan.victims:
            self.evicted.add(victim.pod.uid)
            state.pods.moves.note(victim.pod)
            if info := state.pods.infos.get(victim.pod.uid):
                state.gangs.note_evicted(info, True)
        self.cycles.note_victims(victim.pod.uid for victim in plan.victims)
        if plan.claimant is None:
            return
        waiting, nodes = self.queue.waiting.by_uid, plan.members or {plan.claimant.uid: plan.node}
        if nodes.keys() <= waiting.keys():
            claimant = state.workload_for(waiting[plan.claimant.uid].info)
            places = {
                waiting[uid].confined(plan.flavors.get(uid), state.flavors): at for uid, at in nodes.items()
            }
            self._nominate(plan, by_node(places))
            if plan.victims:
                self.cycles.note_claim(claimant)

    def still_wants(self, plan: Plan, has_begun: bool) -> bool:
        """Whether to go on with a committed plan. Once one pod has gone for a claimant, stopping would waste that."""
        state = self.state
        if plan.claimant:
            own = state.reservations.by_uid.get(plan.claimant.uid)
            if own is None or own.kind is not Kind.RECLAIM or not (own.awaited or own.gang):
                return False
        return (has_begun and plan.claimant is not None) or all(
            name in state.groups and state.groups[name].revision == revision
            for name, revision in plan.revisions.items()
        )

    def abandon(self, plan: Plan, spared: list[QuotaPod]) -> None:
        """Give up a plan, of whose victims `spared` could not be evicted."""
        table, retry_at = self.state.reservations, self.state.now + RETRY_AFTER
        self.evicted.difference_update(pod.uid for pod in spared)
        self.abandoned += 1
        for info in filter(None, (self.state.pods.infos.get(pod.uid) for pod in spared)):
            self.state.gangs.note_evicted(info, False)
        if plan.claimant is None and plan.gang:
            self.state.gang_review.clocks.put_off(
                plan.gang, retry_at, has_begun=len(spared) < len(plan.victims)
            )
            return
        if plan.claimant is None:
            if plan.resources:
                self.blocked[plan.group] = retry_at - self.after, retry_at
            return
        uid = plan.claimant.uid
        for each in plan.members or [uid]:
            if (own := table.by_uid.get(each)) and own.kind is Kind.RECLAIM:
                table.drop(each)
        self.backoffs[uid] = retry_at, self.backoffs.get(uid, (0, 0))[1]

    def expire(self) -> list[QuotaPod]:
        """End the nominations whose pods did not bind in time. Each such pod waits twice as long as before."""
        table, now = self.state.reservations, self.state.now
        extensions: dict[str, float | None] = {}
        expired = self._drop_outrun() if self.state.tree.non_lending else []
        for each in table.all_nominees():
            if each.expires > now:
                continue
            if (key := each.gang or each.workload.uid) not in extensions:
                extensions[key] = self._extension(each)
            if until := extensions[key]:
                table.put(replace(each, expires=until, extended=True))
                continue
            self._back_off(each.workload.uid)
            expired.append(each.workload.pod)
        return expired

    def due_at(self, info: PodInfo) -> float | None:
        """When evictions may next be planned for a pod, if the last round found it blocked and with a claim."""
        gang = self.state.gangs.unless_whole(info.pod)
        workload = gang.workload if gang else self.queue.waiting.by_uid.get(info.pod.uid)
        until = self.backoffs.get((workload or info).pod.uid, (None, 0))[0]
        if workload is None or workload.shape not in self.blocked or (until and until > self.state.now):
            return until
        return max(self.blocked[workload.shape][0] + self.after, self.not_before(workload))

    def not_before(self, workload: Workload) -> float:
        """The earliest that pods may be evicted for it."""
        return max(workload.joined + self.after, self.cycles.paused_until(workload.shape))

    def next_deadline(self, with_searches: bool = True) -> float:
        """The next time at which a round could differ although the state has not changed."""
        times = [self.next_unsafe, *(due for _, due in self.blocked.values())]
        times += [until for until, _ in self.backoffs.values()]
        times += self.fruitless.values() if with_searches else ()
        times += [each.expires for each in self.state.reservations.all_nominees()]
        times += [each.take_back_at for each in self.state.gang_review.clocks.partial.values()]
        return min((time for time in times if time > self.state.now), default=math.inf)

    def _nominate(self, plan: Plan, nominees: dict[str, list[Workload]]) -> None:
        """The first nominee on each node awaits the pods that leave it, and the very first all the others."""
        state, infos, awaited = self.state, self.state.pods.infos, {node: list[str]() for node in nominees}
        for uid in plan.awaited:
            awaited.get(infos[uid].pod.node_name if uid in infos else "", awaited[plan.node]).append(uid)
        since = state.reservations.time_of_nomination(state.now)
        expires = plan.free_at + TIME_TO_BIND + _TIME_TO_EVICT * len(plan.victims) * bool(plan.gang)
        for node, there in nominees.items():
            for workload in there:
                nomination = Reservation(workload, Kind.RECLAIM, Tier.NOMINATED, node, since, plan.gang)
                nomination.expires, nomination.leftover_at = expires, plan.leftover_at
                nomination.awaited = tuple(awaited.pop(node, ()))
                if plan.gang:
                    nomination.stands_for = tuple(there) if workload is there[0] else ()
                state.reservations.put(nomination)

    def _drop_outrun(self) -> list[QuotaPod]:
        """The default group may take what was freed, and leave only what is not lent.

        The nominee then claims anew: at once the first time, and after that with a back-off, so that evictions end.
        Returns those that back off.
        """
        state, table, backing_off = self.state, self.state.reservations, list[QuotaPod]()
        nominees: dict[str, list[Reservation]] = {}
        for each in table.all_nominees():
            nominees.setdefault(each.gang or each.workload.uid, []).append(each)
        for together in nominees.values():
            if all(
                it.kind is Kind.RECLAIM
                and it.victims_gone
                and not (it.is_held or it.can_start)
                and (it.leftover_at <= state.now or not (state.pods.terminating or self.evicted))
                for it in together
            ) and is_for_unlent(admit(state, state.workload_for(together[0].workload.info)).decision):
                for pod in (each.workload.pod for each in together):
                    if pod.uid in self.backoffs:
                        self._back_off(pod.uid)
                        backing_off.append(pod)
                    else:
                        table.drop(pod.uid)
                        self.backoffs[pod.uid] = state.now, 0
        return backing_off

    def _back_off(self, uid: str) -> None:
        """End a nomination that has failed."""
        self.state.reservations.drop(uid)
        failures = self.backoffs.get(uid, (0, 0))[1]
        wait = min(FIRST_BACKOFF * 2 ** min(failures, 32), LONGEST_BACKOFF)
        self.backoffs[uid] = self.state.now + wait, failures + 1

    def _extension(self, nomination: Reservation) -> float | None:
        """A terminating pod and its replacement are both demand, which can lower a nominee's runtime for a while."""
        state = self.state
        if nomination.extended or nomination.is_held:
            return None
        if admit(state, state.workload_for(nomination.workload.info)).decision.reason not in (
            Reason.OVER_RUNTIME,
            Reason.KEPT_FOR_ANOTHER,
        ):
            return None
        last = max(
            (info.pod.terminates_at or 0.0 for info in state.pods.terminating.values()), default=-math.inf
        )
        until = min(last, state.now + state.options.max_grace) + TIME_TO_BIND
        return until if until > state.now else None
