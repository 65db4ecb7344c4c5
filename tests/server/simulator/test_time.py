"""Half-lives and budgets in the simulator."""

import json
import random
from dataclasses import replace

import pytest
from typer.testing import CliRunner

from quota.elastic import Budget
from quota.elastic.queue.triggers import Triggers
from server.cli.main import app
from server.simulator.policy import Policy
from server.simulator.replay import replay
from tests.support.simulated import GPU, group, job, manifest, scenario, seeded

HOUR, DAY = 3600, 86400


def runs_of(groups, jobs, half_life, policy=Policy.RECLAIM, gpus=8):
    outcome = replay(scenario(groups, gpus, jobs), policy, 30, half_life=half_life)
    assert not outcome.never_ran
    return sorted(outcome.runs, key=lambda run: run.start)


@pytest.mark.parametrize("least", [0, 4])
@pytest.mark.parametrize(("gpus", "size"), [(8, 1), (1, 8)])
def test_two_equal_teams_whose_jobs_need_the_whole_pool_take_turns(least, gpus, size):
    teams = [group(name, least, 8) for name in "ab"]
    jobs = [job(f"{name}{n}", name, 0, HOUR, gpus, gang_size=size) for name in "ab" for n in range(5)]
    assert "".join(run.job.quota for run in runs_of(teams, jobs, None)) == "aaaaabbbbb"
    runs = runs_of(teams, jobs, DAY)
    assert [(run.job.quota, run.start) for run in runs] == [("ab"[n % 2], n * HOUR * 1000) for n in range(10)]


@pytest.mark.parametrize("policy", [Policy.ELASTIC, Policy.RECLAIM])
def test_a_head_start_is_paid_back(policy):
    teams = [group(name, 1, 8) for name in "ab"]
    jobs = [job(f"a{n}", "a", 0, HOUR) for n in range(130)]
    jobs += [job(f"b{n}", "b", 4 * HOUR, HOUR) for n in range(130)]

    def lead(half_life):
        runs = [run for run in runs_of(teams, jobs, half_life, policy) if run.start < 20 * HOUR * 1000]
        return sum((run.end - run.start) * (1 if run.job.quota == "a" else -1) for run in runs) / HOUR / 1000

    assert lead(None) == 32
    # a's min, which is not held against it, was 4 of those.
    assert 0 <= lead(30 * DAY) <= 4 + 6


def test_jobs_far_longer_than_the_half_life_all_finish():
    jobs = [job(f"{name}{n}", name, 0, DAY) for name in "ab" for n in range(3)]
    runs = runs_of([group(name, 0, 1) for name in "ab"], jobs, HOUR, gpus=1)
    assert sum(not run.evicted for run in runs) == 6
    assert sum(run.evicted for run in runs) <= 3


def test_work_within_a_guarantee_waits_no_longer_for_a_group_that_has_borrowed_everything():
    teams = [group(name, 4, 8) for name in "ab"]
    jobs = [
        job("past", "a", 0, DAY, 8),
        job("rest", "b", DAY, DAY, 1, gang_size=1),
        job("mine", "a", DAY + 60, 9, 4),
    ]
    jobs += [job(f"b{n}", "b", DAY, DAY) for n in range(20)]
    waits = [
        [run.start - run.queued for run in runs_of(teams, jobs, each) if run.job.name == "mine"]
        for each in (None, DAY)
    ]
    assert waits == [[30_000], [30_000]]


@pytest.mark.parametrize("seed", range(4))
def test_in_busy_trees_nothing_starts_past_a_budget_and_no_group_sleeps_through_its_turn(seed, monkeypatch):
    chance, case = random.Random(seed), seeded(seed, on_nodes=seed % 2, gangs=seed % 4 == 3)
    seconds = {name: chance.choice([90, 360, 900]) for name in chance.sample(["team", *"abcd"], 3)}
    budgets = {name: Budget("Day", {GPU: str(each / HOUR)}) for name, each in seconds.items()}
    case = replace(case, specs=[replace(spec, budget=budgets.get(spec.name)) for spec in case.specs])
    policy, half_life = chance.choice([Policy.ELASTIC, Policy.RECLAIM]), chance.choice([None, 60, HOUR])
    outcome = replay(case, policy, 30, half_life=half_life)
    for spec in (each for each in case.specs if each.budget and not each.is_parent):
        runs = [run for run in outcome.runs if run.job.quota == spec.name and run.total(GPU)]
        for now in {run.start for run in runs if run.end > run.start}:
            midnight = now - now % (DAY * 1000)
            spent = sum(run.total(GPU) * max(0, min(now, run.end) - max(midnight, run.start)) for run in runs)
            used = sum(run.total(GPU) for run in runs if run.start <= now < run.end)
            assert spent < seconds[spec.name] * 1000 or used <= spec.min.amounts[GPU]
    collect = Triggers.collect

    def waking_every_group(self):
        self.groups |= dict.fromkeys(self._waiting.groups)
        return collect(self)

    monkeypatch.setattr(Triggers, "collect", waking_every_group)
    assert replay(case, policy, 30, half_life=half_life) == outcome


def test_the_command_takes_a_half_life_and_obeys_a_budget(tmp_path):
    spec = {"min": {GPU: 1}, "max": {GPU: 8}, "budget": {"period": "Day", "hours": {GPU: 10}}}
    team = {
        "apiVersion": "fairweir.io/v1alpha1",
        "kind": "QuotaGroup",
        "metadata": {"name": "a"},
        "spec": spec,
    }
    (tmp_path / "quotas.json").write_text(manifest([team]))
    (tmp_path / "trace.csv").write_text(
        f"name,quota,submit,duration,{GPU}\n" + "".join(f"j{n},a,0,3600,8\n" for n in range(3))
    )
    flags = [f"--file={tmp_path}/quotas.json", f"--trace={tmp_path}/trace.csv", f"--capacity={GPU}=8"]
    result = CliRunner().invoke(app, ["simulate", *flags, "--policy=reclaim", "--half-life=7d", "-ojson"])
    data = json.loads(result.stdout)
    assert data["half_life_seconds"] == 7 * DAY
    assert data["policies"][0]["groups"]["a"]["wait_seconds"]["max"] == DAY
    assert CliRunner().invoke(app, ["simulate", *flags, "--half-life=0s"]).exit_code == 2
