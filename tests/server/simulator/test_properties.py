"""What holds for any trace, tried on seeded ones."""

from collections import defaultdict

import pytest

from quota.elastic.queue.triggers import Triggers
from quota.elastic.reclaim.reclaimer import ReclaimRound
from server.simulator.policy import Policy
from server.simulator.replay import replay
from tests.support.simulated import seeded

SEEDS = range(12)


def reclaim_after(seed):
    return (0, 7.5, 30)[seed % 3]


def peak(runs, resource):
    changes = defaultdict(int)
    for run in runs:
        changes[run.start] += run.job.requests.amounts.get(resource, 0)
        changes[run.end] -= run.job.requests.amounts.get(resource, 0)
    used = most = 0
    for time in sorted(changes):
        used += changes[time]
        most = max(most, used)
    return most


@pytest.mark.parametrize("seed", SEEDS)
def test_no_job_and_no_time_is_lost_and_no_limit_is_passed(seed):
    case = seeded(seed)
    for policy in Policy:
        done = []
        outcome = replay(case, policy, reclaim_after(seed), done.append)
        assert sum(done) == len(case.jobs)
        never = [each.job for each in outcome.never_ran]
        finished = [run.job for run in outcome.runs if not run.evicted]
        assert sorted(job.line for job in finished + never) == sorted(job.line for job in case.jobs)
        since = {job.line: job.submit for job in case.jobs}
        for run in outcome.runs:
            assert since[run.job.line] == run.queued <= run.start <= run.end
            since[run.job.line] = run.end
            if run.evicted:
                assert policy is Policy.RECLAIM
                assert run.end - run.start <= run.job.duration
            else:
                assert run.end - run.start == run.job.duration
        for resource, amount in case.capacity.amounts.items():
            assert peak(outcome.runs, resource) <= amount
        for spec in case.specs:
            names = {spec.name, *(each.name for each in case.specs if each.parent == spec.name)}
            for resource, amount in (spec.min if policy is Policy.FIXED else spec.max).amounts.items():
                assert peak([run for run in outcome.runs if run.job.quota in names], resource) <= amount


@pytest.mark.parametrize("seed", SEEDS)
def test_the_shortcuts_change_no_outcome(seed, monkeypatch):
    """Against looking at every group, in the queue's pass and in reclaim, at every event."""
    case = seeded(seed)
    quick = [replay(case, policy, reclaim_after(seed)) for policy in Policy]
    collect = Triggers.collect

    def waking_every_group(self):
        self.groups |= dict.fromkeys(self._waiting.groups)
        return collect(self)

    monkeypatch.setattr(Triggers, "collect", waking_every_group)
    monkeypatch.setattr(ReclaimRound, "_may_have_claimant", lambda self, name: True)
    assert [replay(case, policy, reclaim_after(seed)) for policy in Policy] == quick


def test_the_seeded_traces_evict_and_turn_jobs_away():
    outcomes = [replay(seeded(seed), Policy.RECLAIM, 30) for seed in SEEDS]
    assert sum(run.evicted for outcome in outcomes for run in outcome.runs) > 10
    assert any(outcome.never_ran for outcome in outcomes)
