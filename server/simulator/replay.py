"""The virtual clock: it jumps from one submission, end or deadline of the engine's to the next."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from quota.elastic.engine import Engine, Victim
from quota.steps import finish
from server.simulator.fragmentation import FragmentationMeter
from server.simulator.policy import Policy, backfill_engine, engine_for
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
    fragmentation: Mapping[str, int] | None
    """By resource, amount times milliseconds: see `FragmentationMeter`. None for one pool."""


def replay(
    scenario: Scenario,
    policy: Policy,
    reclaim_after: float,
    progress: Callable[[int], None] = lambda _: None,
    reserve_after: float = 600.0,
    half_life: float | None = None,
) -> Outcome:
    """Run until nothing more can happen. `progress` is told how many more jobs are done with."""
    engine = engine_for(
        policy, scenario.specs, scenario.places, reclaim_after, reserve_after, scenario.flavors, half_life
    )
    return _Replay(scenario, policy, engine).run(progress)


class _Replay:
    def __init__(self, scenario: Scenario, policy: Policy, engine: Engine) -> None:
        self._scenario, self._policy, self._engine = scenario, policy, engine
        self._meter: FragmentationMeter | None = None
        if scenario.nodes:
            capacity, flavors = scenario.capacity_with_flavors, scenario.flavors
            backfill = backfill_engine(scenario.specs, capacity, flavors) if policy.backfills else None
            self._meter = FragmentationMeter(scenario.nodes.usable, engine, backfill, flavors)
        self._pool = Pool(engine, scenario, self._meter)
        self._coming = deque(job for job in scenario.jobs if job.requests)
        self._seconds = 0.0
        """The engine's time. It is the pool's, but for a deadline that rounding put a hair later."""

    def run(self, progress: Callable[[int], None]) -> Outcome:
        pool, jobs = self._pool, self._scenario.jobs
        free = [Run.at_once(job) for job in jobs if not job.requests]
        evictions = reported = 0
        while self._advance():
            if pool.next_end() == pool.now or (self._coming and self._coming[0].submit == pool.now):
                evictions = 0
            finish(self._engine.advance(self._seconds))
            pool.finish_due()
            while self._coming and self._coming[0].submit == pool.now:
                pool.submit(self._coming.popleft())
            pool.schedule()
            in_play = len(pool.running) + len(pool.waiting)
            while self._policy is Policy.RECLAIM and (evicted := self._reclaim()):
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
        return Outcome(
            self._policy, [*pool.runs, *free], never_ran, self._meter.lost if self._meter else None
        )

    def _advance(self) -> bool:
        """Move the clock to the next event, if there is one."""
        # On the same state, a search for victims that found none would find none again.
        deadline = self._engine.next_deadline(with_searches=False)
        due = round(deadline * 1000) if deadline < math.inf else None
        events = (due, self._pool.next_end(), self._coming[0].submit if self._coming else None)
        now = min((time for time in events if time is not None), default=None)
        if now is None:
            return False
        self._pool.advance(now)
        self._seconds = max(self._seconds, now / 1000, deadline if now == due else 0)
        return True

    def _reclaim(self) -> int:
        """Carry out one round of plans. Returns how many jobs were evicted."""
        victims: list[Victim] = []
        round_ = self._engine.reclaim_round()
        while plan := finish(round_.next_plan()):
            self._engine.commit(plan.without_waiting())
            victims += plan.victims
        return self._pool.evict([victim.pod for victim in victims])
