"""With exact durations and no later arrivals, each expected start is the real one.

FAIRWEIR_TEST_FORECASTS=500 tries more clusters.
"""

import math
import os
import random
from dataclasses import replace

import pytest

from quota.elastic import Budget, Lifetime
from quota.elastic.engine import no_disruption_budgets
from quota.steps import finish
from server.simulator import pool
from server.simulator import replay as replaying
from server.simulator.policy import Policy
from server.simulator.pool import Pool
from tests.support.simulated import GPU, group, job, scenario, seeded

SEEDS = range(int(os.environ.get("FAIRWEIR_TEST_FORECASTS", "6")))


def exact_lifetime(job):
    deadline = math.inf if job.active_deadline is None else job.active_deadline / 1000
    return Lifetime(active_deadline=deadline, expected_duration=job.duration / 1000)


@pytest.fixture
def compare(monkeypatch):
    """Replays a case, with a forecast at some moments after the last arrival. Returns (expected, real) starts."""

    def run(case, policy, reclaim_after=30, reserve_after=600, moments=(0,), half_life=None):
        expected, real, settled = [], {}, iter(range(10**9))
        advance, schedule = replaying._Replay._advance, Pool.schedule

        def forecasting(self):
            if not self._coming and next(settled) in moments and self._engine.has_known_times:
                starts = finish(
                    self._engine.expect_starts(no_disruption_budgets if policy is Policy.RECLAIM else None)
                )
                expected.extend((uid, starts.of(uid).at) for uid in self._pool.waiting)
            return advance(self)

        def noting(self):
            schedule(self)
            real.update({uid: each.start for uid, each in self.running.items()})

        with monkeypatch.context() as patch:
            patch.setattr(replaying._Replay, "_advance", forecasting)
            patch.setattr(Pool, "schedule", noting)
            patch.setattr(pool, "_lifetime", exact_lifetime)
            replaying.replay(case, policy, reclaim_after, reserve_after=reserve_after, half_life=half_life)
        return [(at and round(at * 1000), real.get(uid)) for uid, at in expected]

    return run


def untidy(seed, on_nodes):
    """The jobs come close together, so that most wait. Their times have no common step, or all have one."""
    rng, case = random.Random(seed), seeded(seed, on_nodes, gangs=seed % 2)
    step = rng.choice([1, 5000])
    jobs = [
        each._replace(submit=each.submit // 3 // step * step, duration=rng.randrange(200_000) // step * step)
        for each in case.jobs
    ]
    for at, each in enumerate(jobs) if seed % 3 else ():
        jobs[at] = each._replace(active_deadline=rng.choice([None, *[each.duration] * 6, 2 * each.duration]))
    specs = [replace(each, min_runtime=rng.choice([None, None, 45, 120])) for each in case.specs]
    return replace(case, specs=specs, jobs=sorted(jobs, key=lambda each: (each.submit, each.line)))


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("on_nodes", [False, True], ids=["pool", "nodes"])
def test_each_expected_start_is_the_real_one(compare, seed, on_nodes):
    case, pairs = untidy(seed, on_nodes), []
    for policy in Policy:
        pairs += compare(case, policy, (0, 7.5, 30)[seed % 3], (0, 20, 60, 600)[seed // 2 % 4], (0, 3, 9))
    assert [pair for pair in pairs if pair[0] != pair[1]] == []
    assert len(pairs) > 10


@pytest.mark.parametrize("seed", SEEDS[: len(SEEDS) // 3])
def test_and_so_it_is_with_a_half_life(compare, seed):
    pairs = compare(untidy(seed, seed % 4 > 1), list(Policy)[1 + seed % 2], moments=(0, 9), half_life=600)
    assert [pair for pair in pairs if pair[0] != pair[1]] == []
    assert pairs


def test_a_start_that_reclaim_brings_forward_is_expected(compare):
    jobs = [job("borrows", "a", 0, 1000, 4), job("claims", "b", 10, 100, 4)]
    case = scenario([group("a", 0, 4), group("b", 4, 4)], 4, jobs)
    assert compare(case, Policy.ELASTIC) == [(1_000_000, 1_000_000)]
    assert compare(case, Policy.RECLAIM) == [(40_000, 40_000)]


def test_a_share_claim_waits_for_the_borrowers_min_runtime_and_is_expected_to(compare):
    def quota_group(name, **spec):
        return {
            "apiVersion": "fairweir.io/v1alpha1",
            "kind": "QuotaGroup",
            "metadata": {"name": name},
            "spec": {"max": {GPU: 4}, **spec},
        }

    jobs = [*[job("borrows", "a", 0, 5000, 2)] * 2, job("claims", "b", 10, 100, 2)]
    case = scenario([quota_group("a", minRuntime="15m"), quota_group("b")], 4, jobs)
    assert compare(case, Policy.RECLAIM) == [(900_000, 900_000)]


def test_turns_under_a_half_life_and_a_budget_that_runs_out_are_expected(compare):
    jobs = [job(f"{name}{n}", name, 0, 3600, 8) for name in "ab" for n in range(3)]
    case = scenario([group(name, 4, 8) for name in "ab"], 8, jobs)
    case = replace(case, specs=[replace(case.specs[0], budget=Budget("Day", {GPU: 12})), case.specs[1]])
    pairs = compare(case, Policy.RECLAIM, half_life=86400)
    assert pairs == [(hours * 3_600_000,) * 2 for hours in (2, 24, 1, 3, 4)]


def test_a_replay_knows_only_deadlines_so_a_blocker_that_ends_early_leaves_the_head_behind_a_short_job():
    jobs = [
        job("blocker", "a", 0, 3600, 4)._replace(active_deadline=36_000_000),
        job("head", "a", 1, 60, 8),
        job("short", "a", 700, 18_000, 4)._replace(active_deadline=18_000_000),
    ]
    runs = replaying.replay(scenario([group("a", 8, 8)], 8, jobs), Policy.ELASTIC, 30).runs
    assert {each.job.name: each.start / 1000 for each in runs} == {"blocker": 0, "short": 700, "head": 18_700}
