"""When to make plans, and what follows from carrying one out: nominations, their expiry, and backing off."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import partial

from quota.elastic.model.decision import Reason
from quota.elastic.model.pod import QuotaPod, most_important_first
from quota.elastic.reclaim.planner import Plan, Planner, no_budgets
from quota.elastic.reclaim.victims import Budgets
from quota.elastic.sharing.quota_info import QuotaInfo
from quota.elastic.state.quota_state import QuotaState
from quota.elastic.state.reservations import Nomination
from quota.steps import Steps, in_slices

TIME_TO_BIND = 60.0
"""Seconds that a nomination lasts beyond its victims' grace period."""
LONGEST_EXTENSION = 300.0
FIRST_BACKOFF = 300.0
LONGEST_BACKOFF = 4 * 3600.0
RETRY_AFTER = 10.0
"""Seconds until a plan whose evictions were refused is made again, and a long search that found nothing."""
_LONG_SEARCH = 2000
"""In pods looked at."""


class Reclaimer:
    def __init__(self, books: QuotaState, after: float) -> None:
        self._books, self.after = books, after
        self._blocked_since: dict[tuple[str, str], float] = {}
        """For each pod that is blocked and entitled, and each group above its max: since when, without a break."""
        self._backoffs: dict[str, tuple[float, int]] = {}
        """By UID: until when, and how many nominations have run out."""
        self._fruitless: dict[object, float] = {}
        """The shapes of pod that are not searched for, and until when."""
        self._abandoned = 0
        self.evicted: set[str] = set()
        """The victims that are not yet seen to be terminating."""

    def plans(
        self, now: float, budgets: Budgets = no_budgets, allowance: float = math.inf
    ) -> Iterator[Plan | None]:
        """One round: the plans that are due, with None wherever the caller may pause.

        No new plan evicts once `allowance` pods have been chosen. The round ends early if a plan is abandoned,
        since the later ones would count on it.
        """
        books = self._books
        self._forget_settled(now)
        planner, abandoned = Planner(books, now, budgets, self.evicted), self._abandoned
        planner.hopeless = dict.fromkeys(self._fruitless, 0)
        blocked_since: dict[tuple[str, str], float] = {}

        def is_due(kind: str, name: str) -> bool:
            since = blocked_since[kind, name] = self._blocked_since.setdefault((kind, name), now)
            return now >= since + self.after and allowance > 0

        def is_cut_short() -> bool:
            return planner.outdated or abandoned != self._abandoned

        for group in (yield from _above_max(books)):
            yield None
            if is_cut_short():
                break
            most = None if allowance == math.inf else math.ceil(allowance)
            if plan := (yield from planner.for_max(group, partial(is_due, "group", group.name), most)):
                allowance -= len(plan.victims)
                yield plan
        settled: set[object] = set()
        for info in (yield from most_important_first(list(books.pods.pending.values()))):
            yield None
            pod, uid = info.pod, info.pod.uid
            if is_cut_short():
                break
            if uid in books.nominations.by_uid or now < self._backoffs.get(uid, (now, 0))[0]:
                continue
            # Until the next plan, replicas of a pod that is not blocked, or not entitled, are not either.
            shape = (
                info.group,
                pod.requests,
                pod.priority,
                pod.non_preemptible,
                pod.may_preempt,
                pod.placement,
            )
            if shape in settled or not books.is_waiting(info) or uid in (books.backfill_plan or ()):
                continue
            if plan := (yield from planner.for_pod(info, partial(is_due, "pod", uid))):
                allowance -= len(plan.victims)
                settled.clear()
                yield plan
            elif ("pod", uid) not in blocked_since:
                settled.add(shape)
        if not is_cut_short():
            self._blocked_since = blocked_since
        self._fruitless |= {
            shape: now + RETRY_AFTER for shape, effort in planner.hopeless.items() if effort > _LONG_SEARCH
        }
        yield from planner.release()

    def commit(self, plan: Plan) -> None:
        """Keep the room for the claimant. Call it before the first eviction."""
        books = self._books
        for victim in plan.victims:
            self.evicted.add(victim.pod.uid)
            books.pods.moves.note(victim.pod)
        if plan.claimant and (info := books.pods.pending.get(plan.claimant.uid)):
            expires = plan.free_at + TIME_TO_BIND
            books.nominations.add(Nomination(info, plan.node, plan.awaited, expires, plan.leftover_at))
        books.version += 1

    def abandon(self, plan: Plan, spared: list[QuotaPod], now: float) -> None:
        """Give up a plan, of whose victims `spared` could not be evicted."""
        self.evicted.difference_update(pod.uid for pod in spared)
        self._abandoned += 1
        if plan.claimant:
            self._books.nominations.drop(plan.claimant.uid)
            self._backoffs[plan.claimant.uid] = (
                now + RETRY_AFTER,
                self._backoffs.get(plan.claimant.uid, (0, 0))[1],
            )
        else:
            self._blocked_since["group", plan.group] = now + RETRY_AFTER - self.after
        self._books.version += 1

    def expire(self, now: float) -> list[QuotaPod]:
        """End the nominations whose pods did not bind in time. Each such pod waits twice as long as before."""
        books = self._books
        self._extend_for_terminating_pods(now)
        expired = [each.info.pod for each in books.nominations.by_uid.values() if each.expires <= now]
        for pod in expired:
            books.nominations.drop(pod.uid)
            failures = self._backoffs.get(pod.uid, (0, 0))[1]
            self._backoffs[pod.uid] = (
                now + min(FIRST_BACKOFF * 2 ** min(failures, 32), LONGEST_BACKOFF),
                failures + 1,
            )
            books.version += 1
        return expired

    def due_at(self, uid: str) -> float | None:
        """When evictions may next be planned for a pod, if the last round found it blocked and entitled."""
        since = self._blocked_since.get(("pod", uid))
        return self._backoffs.get(uid, (None, 0))[0] if since is None else since + self.after

    def next_deadline(self, now: float) -> float:
        """The next time at which a round could differ although the books have not changed."""
        times = [since + self.after for since in self._blocked_since.values()]
        times += [until for until, _ in self._backoffs.values()]
        times += self._fruitless.values()
        times += [nomination.expires for nomination in self._books.nominations.by_uid.values()]
        return min((time for time in times if time > now), default=math.inf)

    def _extend_for_terminating_pods(self, now: float) -> None:
        """A terminating pod and its replacement are both demand, which can lower a nominee's runtime for a while."""
        books = self._books
        due = [
            each for each in books.nominations.by_uid.values() if each.expires <= now and not each.extended
        ]
        ends = [info.pod.terminates_at or 0.0 for info in books.pods.terminating.values()] if due else []
        until = min(max(ends, default=-math.inf) + TIME_TO_BIND, now + LONGEST_EXTENSION)
        for info in (each.info for each in due if until > now and not each.info.is_assigned):
            if books.decide(info).reason in (Reason.OVER_RUNTIME, Reason.KEPT_FOR_ANOTHER):
                books.nominations.extend(info.pod.uid, until)

    def _forget_settled(self, now: float) -> None:
        infos = self._books.pods.infos
        self._fruitless = {shape: until for shape, until in self._fruitless.items() if now < until}
        self.evicted = {uid for uid in self.evicted if uid in infos and infos[uid].pod.terminates_at is None}
        self._backoffs = {
            uid: backoff
            for uid, backoff in self._backoffs.items()
            if uid in infos and not infos[uid].pod.node_name
        }


def _above_max(books: QuotaState) -> Steps[list[QuotaInfo]]:
    """The deepest first, since what they give up may be all that an ancestor has to."""
    over: dict[QuotaInfo, int] = {}
    for groups in in_slices(list(books.tree), 512):
        over |= {g: len(each.path) for g in groups for each in g.accounts.values() if each.used > each.max}
        yield
    return sorted(over, key=lambda group: (-over[group], group.name))
