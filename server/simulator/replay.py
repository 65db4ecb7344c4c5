"""The virtual clock: it jumps from one submission, end or reclaim deadline to the next."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

from quota.elastic.manager import books_of
from quota.elastic.reclaim.planner import Victim
from quota.elastic.reclaim.reclaimer import RETRY_AFTER, Reclaimer
from server.simulator.policy import Policy, engine_for
from server.simulator.pool import NeverRan, Pool, Run
from server.simulator.scenario import Scenario

_EVICTIONS_IN_A_ROW = 100
"""For each job in play. This many, with no job coming or ending in between, is taken to be a cycle."""


class EndlessError(Exception):
    """Jobs keep evicting each other, so that the replay would never end."""


@dataclass(frozen=True, slots=True)
class Outcome:
    policy: Policy
    runs: list[Run]
    never_ran: list[NeverRan]


def replay(
    scenario: Scenario, policy: Policy, reclaim_after: float, progress: Callable[[int], None] = lambda _: None
) -> Outcome:
    """Run until nothing more can happen. `progress` is told how many more jobs are done with."""
    return _Replay(scenario, policy, reclaim_after).run(progress)


class _Replay:
    def __init__(self, scenario: Scenario, policy: Policy, reclaim_after: float) -> None:
        self._scenario, self._policy = scenario, policy
        self._manager = engine_for(policy, scenario.specs, scenario.capacity)
        self._books = books_of(self._manager)
        self._pool = Pool(self._manager, scenario.capacity)
        self._reclaimer = Reclaimer(self._books, reclaim_after)
        self._coming = deque(job for job in scenario.jobs if job.requests)
        self._lowest_priority: dict[str, int] = {}
        for job in self._coming:
            self._lowest_priority[job.quota] = min(job.priority, self._lowest_priority.get(job.quota, 2**31))
        self._seconds = 0.0
        """The engine's time. It is the pool's, but for a deadline that rounding put a hair later."""
        self._last_change = (-1, 0.0)
        """The version of the books, and since when they have had it."""

    def run(self, progress: Callable[[int], None]) -> Outcome:
        pool, jobs = self._pool, self._scenario.jobs
        free = [Run.at_once(job) for job in jobs if not job.requests]
        evictions = reported = 0
        while self._advance():
            if pool.next_end() == pool.now or (self._coming and self._coming[0].submit == pool.now):
                evictions = 0
            pool.finish_due()
            while self._coming and self._coming[0].submit == pool.now:
                pool.submit(self._coming.popleft())
            self._reclaimer.expire(self._seconds)
            pool.schedule()
            in_play = len(pool.running) + len(pool.waiting.by_uid)
            while self._policy is Policy.RECLAIM and self._round_matters() and (evicted := self._reclaim()):
                evictions += evicted
                if evictions > _EVICTIONS_IN_A_ROW * in_play:
                    job = pool.runs[-1].job
                    raise EndlessError(
                        f"at {pool.now / 1000} s, jobs evict each other without end, among them {job.name} on "
                        f"line {job.line}; leave out the policy {self._policy}, and please report this"
                    )
                pool.schedule()
            if (done := len(jobs) - len(self._coming) - in_play) > reported:
                progress(done - reported)
                reported = done
        progress(len(jobs) - reported)
        never_ran = sorted([*pool.turned_away, *pool.stuck()], key=lambda each: each.job.line)
        return Outcome(self._policy, [*pool.runs, *free], never_ran)

    def _advance(self) -> bool:
        """Move the clock to the next event, if there is one."""
        deadline = self._next_deadline()
        due = round(deadline * 1000) if deadline < math.inf else None
        events = (due, self._pool.next_end(), self._coming[0].submit if self._coming else None)
        now = min((time for time in events if time is not None), default=None)
        if now is None:
            return False
        self._pool.now = now
        self._seconds = max(self._seconds, now / 1000, deadline if now == due else 0)
        return True

    def _next_deadline(self) -> float:
        """The reclaimer would repeat a search that found no victims for ever. On the same books, once will do."""
        books, now = self._books, self._seconds
        if self._last_change[0] != books.version:
            self._last_change = books.version, now
        if now < self._last_change[1] + RETRY_AFTER or books.nominations.by_uid:
            return self._reclaimer.next_deadline(now)
        times = map(self._reclaimer.due_at, self._pool.waiting.by_uid)
        return min((time for time in times if time is not None and time > now), default=math.inf)

    def _round_matters(self) -> bool:
        """False only if the reclaimer awaits nothing, and each waiting job is past its share and outranks nobody.

        A round visits every waiting pod, and this only the first of each line.
        """
        waiting = self._pool.waiting
        return (
            self._reclaimer.next_deadline(-math.inf) < math.inf
            or any(
                each.job.priority > self._lowest_priority[each.job.quota]
                for each in waiting.heads(shelved_too=True)
            )
            or any(
                self._manager.pre_filter(each.pod).limited_by != each.job.quota for each in waiting.heads()
            )
        )

    def _reclaim(self) -> int:
        """Carry out one round of plans. Returns how many jobs were evicted."""
        victims: list[Victim] = []
        for plan in self._reclaimer.plans(self._seconds):
            if plan:
                self._reclaimer.commit(plan)
                victims += plan.victims
        for victim in victims:
            self._pool.evict(victim.pod.uid)
        return len(victims)
