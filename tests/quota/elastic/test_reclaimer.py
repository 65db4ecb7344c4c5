"""When plans are made, and what is kept for their claimants."""

import pytest
from msgspec.structs import replace

from quota import ResourceList
from quota.elastic import DEFAULT, SYSTEM, QuotaPod, Reason
from quota.elastic.reclaim.reclaim_round import RETRY_AFTER
from quota.elastic.reclaim.reclaimer import FIRST_BACKOFF
from quota.elastic.state.reservation import TIME_TO_BIND
from tests.support.inside import round_steps
from tests.support.reclaim_world import World, group, node


@pytest.fixture
def world():
    """a has borrowed all of b's four GPUs."""
    world = World(group("a"), group("b", 4), nodes=[node("n", gpu=4)])
    world.add("a", 4, gpu=1, on="n")
    return world


def outsider(quota, gpu=1):
    return QuotaPod("outsider", quota=quota, requests=ResourceList(gpu=gpu))


def test_planning_changes_nothing_and_gives_the_same_plans_again(world):
    world.add("b", 2, gpu=1)
    version, plans = world.state.version, world.plan()
    assert (len(plans), world.plan(), world.state.version) == (2, plans, version)


def test_a_pod_must_be_blocked_without_a_break_before_anything_goes(world):
    world.reclaimer.after = 30
    [pod] = world.add("b", gpu=1)
    assert (
        world.plan(),
        world.reclaimer.due_at(world.state.pods.infos[pod.uid]),
        world.reclaimer.next_deadline(),
    ) == ([], 30, 30)
    world.advance(20)
    world.put(replace(pod, schedulable=False))
    world.plan()
    world.put(pod)
    for now, plans in ((25, 0), (54, 0), (55, 1)):
        world.advance(now)
        assert len(world.plan()) == plans


def test_the_allowance_caps_a_round_and_the_most_important_claimant_goes_first(world):
    world.add("b", 3, gpu=1)
    [urgent] = world.add("b", gpu=1, priority=1)
    assert world.plan(allowance=0) == []
    assert [plan.claimant for plan in world.plan(allowance=1)] == [urgent]


def test_a_terminating_pod_is_room_for_one_claimant_across_a_restart(world):
    world.add("b", 2, gpu=1)
    world.reclaim()
    world.restart()
    assert [(len(plan.victims), len(plan.awaited)) for plan in world.reclaim()] == [(0, 1), (0, 1)]
    world.add("b", gpu=1)
    world.restart()
    world.settle()
    assert (len(world.evicted), len(world.running("b"))) == (3, 3)


def test_a_victim_counts_as_leaving_before_the_watch_shows_it(world):
    world.add("b", gpu=1)
    [first] = world.plan()
    world.reclaimer.commit(first)
    assert world.plan() == []
    world.add("b", gpu=1)
    assert world.plan()[0].victims != first.victims


def test_a_pod_that_is_stuck_terminating_is_no_room(world):
    world.terminate(world.running("a")[0])
    world.now = 100
    world.add("b", gpu=1)
    assert len(world.plan()[0].victims) == 1


def test_a_nomination_outlasts_the_grace_period_and_never_passes_filter():
    world = World(group("a", 0, 1), nodes=[node("n", gpu=4)], max_grace=3600)
    world.add("a", gpu=1, on="n", grace_period=3600)
    [pod] = world.add("a", gpu=1, priority=1)
    world.reclaim()
    assert world.expire(3600 + TIME_TO_BIND - 1) == []
    assert world.manager.pre_filter(pod).reason is Reason.OVER_MAX


@pytest.mark.parametrize("end", ["binds", "is deleted", "times out", "is gated"])
def test_freed_room_is_kept_until_the_claimant(world, end):
    [pod] = world.add("b", gpu=2)
    world.reclaim()
    world.advance(30)
    assert world.manager.pre_filter(outsider(DEFAULT)).reason is Reason.KEPT_FOR_ANOTHER
    assert world.manager.pre_filter(outsider(SYSTEM)).fits
    assert [world.manager.kept_nodes(each) for each in (outsider("b"), pod)] == [["n"], []]
    {
        "binds": world.schedule,
        "is deleted": lambda: world.delete(pod),
        "times out": lambda: world.expire(30 + TIME_TO_BIND),
        "is gated": lambda: world.put(replace(pod, schedulable=False)),
    }[end]()
    assert world.manager.pre_filter(outsider(DEFAULT)).fits
    assert world.manager.kept_nodes(outsider("b")) == []


def test_freed_room_is_kept_at_every_ancestor():
    children = [group(name, parent="p") for name in "abc"]
    world = World(group("p", 0, 3, is_parent=True), *children, nodes=[node("n", gpu=9)])
    world.add("a", 3, gpu=1, on="n")
    world.add("b", gpu=1)
    world.reclaim()
    world.advance(30)
    decision = world.manager.pre_filter(outsider("c"))
    assert (decision.reason, decision.limited_by) == (Reason.KEPT_FOR_ANOTHER, "p")


def test_a_default_pod_may_not_take_the_runtime_that_a_nominee_needs():
    world = World(group("a"), group("b"), nodes=[node("n", gpu=4)])
    world.add("a", gpu=4, on="n")
    world.add("b", gpu=2)
    world.reclaim()
    world.advance(30)
    assert world.manager.pre_filter(outsider(DEFAULT, 2)).reason is Reason.KEPT_FOR_ANOTHER


def test_a_nominee_keeps_off_a_later_nominees_node():
    world = World(group("a"), group("b", 4), nodes=[node("n", gpu=2), node("m", gpu=2)])
    world.add("a", gpu=2, on="n")
    world.add("a", gpu=2, on="m")
    pods = world.add("b", 2, gpu=2)
    assert [plan.node for plan in world.reclaim()] == ["m", "n"]
    world.advance(30)
    assert [world.manager.kept_nodes(pod) for pod in pods] == [["n"], ["m"]]


def test_a_claimant_that_does_not_bind_backs_off_for_twice_as_long_each_time():
    world = World(group("a", 0, 1), nodes=[node("n", gpu=4)])
    world.add("a", gpu=1, on="n")
    [pod] = world.add("a", gpu=1, priority=1)
    world.unplaceable.add(pod.uid)
    world.settle(until=2500)
    starts = [plan.free_at - 30 for plan in world.plans]
    waits = [starts[n + 1] - starts[n] - 30 - TIME_TO_BIND for n in range(len(starts) - 1)]
    assert waits == [FIRST_BACKOFF, 2 * FIRST_BACKOFF, 4 * FIRST_BACKOFF]


def test_a_nomination_waits_out_the_double_demand_of_a_terminating_pod():
    world = World(group("a"), group("b"), nodes=[node("n", gpu=4)])
    world.add("a", gpu=3, on="n")
    [slow] = world.add("b", gpu=1, on="n", grace_period=200)
    [pod] = world.add("a", gpu=3, priority=1)
    world.reclaim()
    world.terminate(slow)
    world.add("b", gpu=1)
    world.settle()
    assert (world.now, pod.uid in world.has_run) == (200, True)


def test_an_abandoned_plan_ends_its_round_and_is_made_again_later(world):
    pods = world.add("b", 2, gpu=1)
    plans = filter(None, round_steps(world.manager, 0))
    world.reclaimer.commit(plan := next(plans))
    world.reclaimer.abandon(plan, [plan.victims[0].pod])
    assert (list(plans), world.state.reservations.by_uid) == ([], {})
    assert [(each.claimant, each.victims) for each in world.plan()] == [(pods[1], plan.victims)]
    world.advance(RETRY_AFTER)
    assert len(world.plan()) == 2
