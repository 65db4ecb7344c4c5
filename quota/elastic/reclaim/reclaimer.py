"""When to make plans, and what follows from carrying one out: nominations, their expiry, and backing off."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection
from dataclasses import replace
from functools import partial

from quota.elastic.admission.admit import admit
from quota.elastic.model.decision import Reason, is_for_unlent
from quota.elastic.model.order import Tier
from quota.elastic.model.pod import PodInfo, QuotaPod
from quota.elastic.model.workload import Request, Shape, Workload
from quota.elastic.nodes.packing import by_node
from quota.elastic.queue.queue import Queue
from quota.elastic.queue.walk import Walk
from quota.elastic.reclaim.approvals import Approvals
from quota.elastic.reclaim.cycles import Cycles
from quota.elastic.reclaim.disruption_budgets import DisruptionBudgets, no_disruption_budgets
from quota.elastic.reclaim.plan import Plan
from quota.elastic.reclaim.planner import Planner
from quota.elastic.reclaim.projection import ProjectedUsage, is_staying
from quota.elastic.sharing.limits import excess_over_max
from quota.elastic.sharing.quota_info import QuotaInfo
from quota.elastic.state.quota_state import QuotaState
from quota.elastic.state.reservation import TIME_TO_BIND, Kind, Reservation
from quota.resources import ResourceList
from quota.steps import Steps, in_slices

FIRST_BACKOFF = 300.0
LONGEST_BACKOFF = 4 * 3600.0
RETRY_AFTER = 10.0
"""Seconds until a plan whose evictions were refused is made again, and a long search that found nothing."""
_TIME_TO_EVICT = 0.2
"""Seconds for each of a gang's victims, which may be hundreds."""
_LONG_SEARCH = 2000
"""In pods looked at."""
_MOST_OVER_MAX = 128
"""Victims in one plan for a max, whose last check cannot pause. A round makes as many such plans as it needs."""

_Blocked = dict[Shape | str, tuple[float, float]]
"""For each shape with a claim, and each group above its max: since when without a break, and when it is due."""


class Reclaimer:
    def __init__(
        self, state: QuotaState, queue: Queue, after: float, unbound: Callable[[], Collection[str]] = tuple
    ) -> None:
        """`unbound` gives the UIDs of the released pods that are slow to bind."""
        self.state, self.queue, self.after, self._unbound = state, queue, after, unbound
        self.blocked: _Blocked = {}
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
            self.queue.turns.back_off_gang(plan.gang)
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
        table, now, expired = self.state.reservations, self.state.now, []
        extensions: dict[str, float | None] = {}
        if self.state.tree.non_lending:
            self._drop_outrun()
        for each in table.all_nominees():
            if each.expires > now:
                continue
            if (key := each.gang or each.workload.uid) not in extensions:
                extensions[key] = self._extension(each)
            if until := extensions[key]:
                table.put(replace(each, expires=until, extended=True))
                continue
            uid = each.workload.uid
            table.drop(uid)
            failures = self.backoffs.get(uid, (0, 0))[1]
            self.backoffs[uid] = (
                now + min(FIRST_BACKOFF * 2 ** min(failures, 32), LONGEST_BACKOFF),
                failures + 1,
            )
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

    def _drop_outrun(self) -> None:
        """The default group may take what was freed, and leave only what is not lent. The nominee then claims anew."""
        state, table = self.state, self.state.reservations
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
                for each in together:
                    table.drop(each.workload.uid)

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


class ReclaimRound:
    """The groups that are above their max, and then the waiting workloads, in the queue's order.

    It goes on through edits of specs. It ends early if a plan is abandoned, since the later ones would count on that.
    """

    def __init__(self, reclaimer: Reclaimer, planner: Planner, allowance: float) -> None:
        self._reclaimer, self._planner, self._allowance = reclaimer, planner, allowance
        self._state, self._queue, self._abandoned = reclaimer.state, reclaimer.queue, reclaimer.abandoned
        self._blocked: _Blocked = {}
        self._above_max: list[QuotaInfo] | None = None
        self._walk: Walk | None = None
        planner.hopeless = dict.fromkeys(reclaimer.fruitless, 0)

    def next_plan(self) -> Steps[Plan | None]:
        """None once the round is over. A plan holds at the moment that it is returned: commit it before any pause."""
        reclaimer, planner = self._reclaimer, self._planner
        if self._abandoned == reclaimer.abandoned:
            if plan := (yield from self._for_maxes()) or (yield from self._for_workloads()):
                self._allowance -= len(plan.victims)
                return plan
            reclaimer.blocked = self._blocked
        reclaimer.next_unsafe = min([reclaimer.next_unsafe, *planner.safe_until])
        retry_at = self._state.now + RETRY_AFTER
        reclaimer.fruitless |= {
            shape: retry_at for shape, effort in planner.hopeless.items() if effort > _LONG_SEARCH
        }
        # The walk calls back into the round, and that cycle would keep the planner until a collection.
        self._walk = None
        yield from planner.release()
        return None

    def _for_maxes(self) -> Steps[Plan | None]:
        if self._above_max is None:
            self._above_max = yield from _above_max(self._state)
        while self._above_max:
            group, most = self._above_max[-1], math.ceil(min(self._allowance, _MOST_OVER_MAX))
            if plan := (
                yield from self._planner.for_max(group, partial(self._is_due, group.name, -math.inf), most)
            ):
                return plan
            self._above_max.pop()
            yield
        return None

    def _for_workloads(self) -> Steps[Plan | None]:
        if self._walk is None:
            if self._state.options.queue:
                yield from self._queue.run(rounds=2)
            if groups := [name for name in self._queue.waiting.groups if self._may_have_claimant(name)]:
                yield from self._planner.projection.catch_up()
            self._walk = Walk(self._state, self._queue.waiting, self._may_claim, groups)
        while workload := (yield from self._walk.next()):
            if self._state.now < self._reclaimer.backoffs.get(workload.pod.uid, (-math.inf, 0))[0]:
                self._walk.follow_line()
                continue
            is_due = partial(self._is_due, workload.shape, self._reclaimer.not_before(workload))
            if plan := (yield from self._planner.for_workload(workload, is_due)):
                self._walk.follow_line()
                return plan
            yield
        return None

    def _may_have_claimant(self, name: str) -> bool:
        """The pass has already found which groups have quota, unless some is about to be freed."""
        return (
            self._queue.may_have_quota(name)
            or bool(self._state.pods.terminating or self._reclaimer.evicted or self._blocked)
            or self._planner.outranks_any(self._queue.waiting.groups[name].least()[0])
        )

    def _may_claim(self, request: Request) -> bool:
        state = self._state
        if state.needs_room(request) and not state.nodes.usable_by(request):
            return False
        if state.options.gates and isinstance(request, Workload) and _may_never_bind(state, request):
            return False
        return self._planner.may_claim(request)

    def _is_due(self, key: Shape | str, not_before: float) -> bool:
        reclaimer, now = self._reclaimer, self._state.now
        since = reclaimer.blocked.get(key, (now, 0))[0]
        due = max(since + reclaimer.after, not_before)
        self._blocked[key] = reclaimer.blocked[key] = since, due
        return now >= due and self._allowance > 0


def _may_never_bind(state: QuotaState, workload: Workload) -> bool:
    """No scheduler has seen a gated pod, so nothing is evicted for one that is likely to be a mistake.

    It asks for a resource that no node lists and no bound pod has. Or it counts on a new node, but is larger than
    those that there are for it.
    """
    nodes, pod = state.nodes, workload.pod
    if state.needs_room(workload):
        return not all(map(nodes.capacity.is_known, pod.requests))
    alike, large_enough = (
        nodes.suiting(it, pod.placement)
        for it in (ResourceList(dict.fromkeys(pod.requests, 1)), pod.requests)
    )
    of_flavors = map(nodes.of_flavor, workload.info.flavors or [None])
    return all(alike & each and not large_enough & each for each in of_flavors)


def _above_max(state: QuotaState) -> Steps[list[QuotaInfo]]:
    """The deepest last, to be taken first, since what they give up may be all that an ancestor has to."""
    depths: dict[QuotaInfo, int] = {}
    for groups in in_slices(list(state.tree), 256):
        depths |= {group: len(each.path) for group in groups for each in excess_over_max(group)}
        yield
    return sorted(depths, key=lambda group: (-depths[group], group.name), reverse=True)
