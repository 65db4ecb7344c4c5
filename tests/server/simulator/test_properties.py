"""What holds for any trace, tried on seeded ones."""

from collections import Counter, defaultdict
from dataclasses import replace
from functools import cache
from itertools import pairwise

import pytest

from quota.elastic.engine import NodeInfo
from quota.elastic.queue.triggers import Triggers
from quota.elastic.reclaim.reclaim_round import ReclaimRound
from server.simulator.nodes import for_jobs, shape_of
from server.simulator.policy import Policy
from server.simulator.replay import replay
from tests.support.simulated import GPU, seeded

SEEDS = range(12)
both_models = pytest.mark.parametrize("on_nodes", [False, True], ids=["pool", "nodes"])


def reclaim_after(seed):
    return (0, 7.5, 30)[seed % 3]


@cache
def replayed(seed, on_nodes, policy):
    """The outcome and the reports of progress. Most tests judge the same replays."""
    done = []
    return replay(seeded(seed, on_nodes), policy, reclaim_after(seed), done.append), done


def outcomes_of(seed, on_nodes):
    return [replayed(seed, on_nodes, policy)[0] for policy in Policy]


def amount_of(run, resource):
    return 1 if resource == "pods" else run.job.requests.amounts.get(resource, 0)


def peak(runs, resource):
    changes = defaultdict(int)
    for run in runs:
        changes[run.start] += amount_of(run, resource)
        changes[run.end] -= amount_of(run, resource)
    used = most = 0
    for time in sorted(changes):
        used += changes[time]
        most = max(most, used)
    return most


@pytest.mark.parametrize("seed", SEEDS)
@both_models
def test_no_job_and_no_time_is_lost_and_no_limit_is_passed(seed, on_nodes):
    case = seeded(seed, on_nodes)
    for policy in Policy:
        outcome, done = replayed(seed, on_nodes, policy)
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
@both_models
def test_the_shortcuts_change_no_outcome(seed, on_nodes, monkeypatch):
    """Against looking at every group, in the queue's pass and in reclaim, at every event."""
    case = seeded(seed, on_nodes)
    quick = outcomes_of(seed, on_nodes)
    collect = Triggers.collect

    def waking_every_group(self):
        self.groups |= dict.fromkeys(self._waiting.groups)
        return collect(self)

    monkeypatch.setattr(Triggers, "collect", waking_every_group)
    monkeypatch.setattr(ReclaimRound, "_groups_with_claimants", lambda self: list(self._queue.waiting.groups))
    assert [replay(case, policy, reclaim_after(seed)) for policy in Policy] == quick


@pytest.mark.parametrize("seed", SEEDS)
def test_no_node_is_overfilled_or_runs_a_job_that_must_keep_off_it(seed):
    case = seeded(seed, on_nodes=True)
    for outcome in outcomes_of(seed, True):
        runs = [run for run in outcome.runs if run.job.requests]
        assert {run.node for run in runs} <= {node.name for node in case.nodes.usable if node.ready}
        for node in case.nodes.usable:
            here = [run for run in runs if run.node == node.name]
            assert all(taint.key in run.job.requests for run in here for taint in node.taints)
            for resource, amount in node.allocatable.amounts.items():
                assert peak(here, resource) <= amount


@pytest.mark.parametrize("seed", SEEDS)
def test_one_node_behaves_as_the_pool_and_never_fragments(seed):
    pool = seeded(seed)
    shapes = {shape_of(job) for job in pool.jobs}
    one_node = replace(pool, nodes=for_jobs([NodeInfo("pool", pool.capacity)], shapes))
    for policy in Policy:
        outcome = replay(one_node, policy, reclaim_after(seed))
        assert outcome.runs == replayed(seed, False, policy)[0].runs
        assert outcome.fragmentation == {}


@pytest.mark.parametrize("seed", SEEDS)
def test_measuring_fragmentation_changes_no_run(seed, monkeypatch):
    case = seeded(seed, on_nodes=True)
    measured = [outcome.runs for outcome in outcomes_of(seed, True)]
    monkeypatch.setattr("server.simulator.replay.FragmentationMeter", lambda *_: None)
    assert [replay(case, policy, reclaim_after(seed)).runs for policy in Policy] == measured


@pytest.mark.parametrize("seed", SEEDS)
def test_fragmentation_is_room_that_was_both_idle_and_wanted(seed):
    case = seeded(seed, on_nodes=True)
    for outcome in outcomes_of(seed, True):
        times = sorted({time for run in outcome.runs for time in (run.queued, run.start, run.end)})
        stuck = [each for each in outcome.never_ran if each.queued is not None]
        most = Counter()
        for now, then in pairwise(times):
            waiting = [run for run in outcome.runs if run.queued <= now < run.start]
            waiting += [each for each in stuck if each.queued <= now]
            running = [run for run in outcome.runs if run.start <= now < run.end]
            for resource, total in case.capacity.amounts.items():
                idle = total - sum(amount_of(run, resource) for run in running)
                most[resource] += min(idle, sum(amount_of(run, resource) for run in waiting)) * (then - now)
        assert outcome.fragmentation <= most


def test_the_seeded_nodes_fragment_under_each_policy():
    for policy in Policy:
        assert any(replayed(seed, True, policy)[0].fragmentation[GPU] for seed in SEEDS)


@both_models
def test_the_seeded_traces_evict_and_turn_jobs_away(on_nodes):
    outcomes = [replayed(seed, on_nodes, Policy.RECLAIM)[0] for seed in SEEDS]
    assert sum(run.evicted for outcome in outcomes for run in outcome.runs) > 10
    assert any(outcome.never_ran for outcome in outcomes)
