"""Small traces whose outcomes can be worked out by hand."""

import pytest

from server.simulator.figures import Waits, compare
from server.simulator.policy import Policy
from server.simulator.replay import replay
from tests.support.simulated import GPU, group, job, scenario

FIXED, ELASTIC, RECLAIM = Policy
HALVES = [group("a", 2, 4), group("b", 2, 4)]
LENT_THEN_WANTED = scenario(
    HALVES, 4, [job("a1", "a", 0, 100, 2), job("a2", "a", 0, 100, 2), job("b1", "b", 10, 50, 2)]
)


def stays(case, policy, reclaim_after=30):
    """For each job, the start and end of each of its runs, in seconds."""
    found = {}
    for run in replay(case, policy, reclaim_after).runs:
        found.setdefault(run.job.name, []).append((run.start / 1000, run.end / 1000))
    return found


def figures(case, policy):
    return compare(case, [replay(case, policy, 30)], 30).policies[0]


def test_fixed_quotas_lend_nothing():
    assert stays(LENT_THEN_WANTED, FIXED) == {"a1": [(0, 100)], "a2": [(100, 200)], "b1": [(10, 60)]}


def test_without_reclaim_a_lender_waits_for_the_borrower_to_end():
    assert stays(LENT_THEN_WANTED, ELASTIC) == {"a1": [(0, 100)], "a2": [(0, 100)], "b1": [(100, 150)]}


def test_an_evicted_job_starts_again_from_the_beginning():
    assert stays(LENT_THEN_WANTED, RECLAIM) == {
        "a1": [(0, 100)],
        "a2": [(0, 40), (90, 190)],
        "b1": [(40, 90)],
    }


def test_lost_work_is_reported_and_is_not_utilisation():
    result = figures(LENT_THEN_WANTED, RECLAIM)
    assert result.utilisation == {GPU: (200 + 100 + 20) / 400}
    assert result.lost_utilisation == {GPU: 80 / 400}
    assert result.lost_resource_seconds == {GPU: 80}
    assert (result.evictions, result.groups["a"].evictions, result.groups["b"].evictions) == (1, 1, 0)
    assert result.groups["a"].wait_seconds == Waits(mean=25, median=25, p95=50, max=50)
    assert result.last_finish_seconds == 190


def test_utilisation_is_over_the_same_window_however_long_a_policy_takes():
    assert figures(LENT_THEN_WANTED, FIXED).utilisation == {GPU: 300 / 400}
    assert figures(LENT_THEN_WANTED, ELASTIC).utilisation == {GPU: 1}


def test_waits_of_twenty_jobs_in_single_file():
    case = scenario([group("a", 1, 1)], 1, [job("same", "a", 1_700_000_000, 10)] * 20)
    assert figures(case, FIXED).wait_seconds == Waits(mean=95, median=95, p95=180, max=190)


@pytest.mark.parametrize(("submit", "after", "start"), [(10, 0, 10), (0.1, 0.2, 0.3), (10, 500, 100)])
def test_reclaim_comes_exactly_when_it_is_due(submit, after, start):
    case = scenario(HALVES, 4, [*[job("a", "a", 0, 100, 2)] * 2, job("b", "b", submit, 50, 2)])
    assert stays(case, RECLAIM, after)["b"][0][0] == start


def test_the_highest_priority_goes_first_then_the_oldest_then_the_earlier_row():
    jobs = [job("late", "a", 2, 10), job("first", "a", 0, 10), job("z", "a", 1, 10), job("y", "a", 1, 10)]
    case = scenario([group("a", 1, 1)], 1, [*jobs, job("urgent", "a", 3, 10, priority=1)])
    assert list(stays(case, ELASTIC)) == ["first", "urgent", "z", "y", "late"]


def test_a_small_job_passes_a_large_one_that_does_not_fit():
    jobs = [job("running", "a", 0, 10), job("large", "a", 1, 10, 2), job("small", "a", 2, 3)]
    assert stays(scenario([group("a", 2, 2)], 2, jobs), FIXED)["small"] == [(2, 5)]


def test_reclaim_preempts_a_lower_priority_in_the_same_group():
    case = scenario([group("a", 1, 1)], 4, [job("low", "a", 0, 100), job("high", "a", 5, 10, priority=1)])
    assert stays(case, RECLAIM) == {"low": [(0, 35), (45, 145)], "high": [(35, 45)]}


def test_jobs_that_block_each_others_share_run_only_with_backfill():
    case = scenario(HALVES, 4, [job("a1", "a", 0, 10, 3), job("b1", "b", 0, 10, 3)])
    assert stays(case, RECLAIM) == {"a1": [(0, 10)], "b1": [(10, 20)]}
    elastic, fixed = figures(case, ELASTIC), figures(case, FIXED)
    assert (elastic.jobs, elastic.finished, elastic.never_ran, elastic.wait_seconds) == (2, 0, 2, None)
    assert "still waiting with the pool empty" in elastic.never_ran_jobs[0].reason
    assert f"its max for {GPU} (2)" in fixed.never_ran_jobs[0].reason


@pytest.mark.parametrize("policy", Policy)
def test_a_job_larger_than_the_pool_is_reported_and_takes_no_share(policy):
    case = scenario(
        [group("a", 2, 9), group("b", 2, 9)], 4, [job("huge", "a", 0, 9, 5), *[job("b", "b", 0, 9, 2)] * 2]
    )
    result = figures(case, policy)
    assert [(each.name, each.line) for each in result.never_ran_jobs] == [("huge", 2)]
    assert result.never_ran_jobs[0].reason == f"it is larger than the pool ({GPU}=4)"
    assert result.groups["b"].wait_seconds.max == (9 if policy is FIXED else 0)


def test_the_pool_limits_a_resource_that_no_group_counts():
    case = scenario(HALVES, {GPU: 4, "cpu": 1}, [job(name, name, 0, 10, {GPU: 1, "cpu": 1}) for name in "ab"])
    assert stays(case, RECLAIM) == {"a": [(0, 10)], "b": [(10, 20)]}


def test_fixed_quotas_keep_the_max_of_a_resource_that_no_min_names():
    groups = [group("a", 2, {GPU: 4, "cpu": 1}), group("unpromised", {}, 4)]
    jobs = [*[job("a", "a", 0, 10, {GPU: 1, "cpu": 1})] * 2, job("extra", "unpromised", 0, 10)]
    assert stays(scenario(groups, {GPU: 4, "cpu": 4}, jobs), FIXED) == {"a": [(0, 10), (10, 20)]}


def test_jobs_that_take_no_time_still_need_room():
    case = scenario([group("a", 1, 1)], 1, [job("long", "a", 0, 10), *[job("instant", "a", 1, 0)] * 2])
    assert stays(case, RECLAIM)["instant"] == [(10, 10), (10, 10)]


def test_a_window_of_no_length_has_no_utilisation():
    assert figures(scenario(HALVES, 4, [job("a", "a", 5, 0)]), ELASTIC).utilisation == {GPU: 0}


def test_jobs_that_ask_for_nothing_limited_do_not_dilute_the_waits():
    case = scenario(
        [group("a", 1, 1)], 1, [*[job("gpu", "a", 0, 10)] * 2, job("cpu", "a", 0, 10, {"cpu": 1})]
    )
    result = figures(case, FIXED)
    assert (result.finished, result.wait_seconds.mean) == (3, 5)


def test_a_search_for_victims_that_finds_none_is_not_repeated_all_year(monkeypatch):
    monkeypatch.setattr("quota.elastic.reclaim.reclaim_round._LONG_SEARCH", -1)
    year = 365 * 86400
    running = [job("low", "a", 0, year), job("top", "a", 0, year, priority=9), *[job("b", "b", 0, year)] * 2]
    groups = [group("a", 2, 2), group("b", 1, 2), group("c", 1, 1)]
    case = scenario(groups, 4, [*running, job("wide", "a", 1, 5, 2, priority=5), job("c", "c", 100, 5)])
    found = stays(case, RECLAIM)
    assert (found["wide"], found["c"]) == ([(year, year + 5)], [(130, 135)])
