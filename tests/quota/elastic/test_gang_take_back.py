"""A gang that stays partly bound is taken back whole and backs off. One that has run is left alone."""

import pytest
from msgspec.structs import replace

from quota.elastic import Gang
from quota.objects.meta import OwnerReference
from tests.support.gang_world import GangWorld, nodes
from tests.support.inside import queue_of, turns
from tests.support.reclaim_world import group


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize("goes", [False, True])
def test_a_gang_is_taken_back_if_a_member_stays_terminating_and_is_never_replaced(restarts, goes):
    world = GangWorld(group("a"), nodes=nodes(3), start_timeout=100)
    stuck, *_ = world.gang("a", "train", 3, gpu=8, on=["n0", "n1", "n2"], grace_period=1e6)
    world.start()
    world.terminate(stuck)
    if restarts:
        world.restart()
    world.wait(0)
    world.wait(90)
    assert world.take_back() is None
    if goes:
        world.delete(stuck)
    world.wait(20)
    world.take_back()
    assert world.bound() == ({"train": 2} if goes else {})


def test_a_gang_is_not_taken_back_just_as_its_last_member_has_its_turn():
    world = GangWorld(group("a"), nodes=nodes(2), start_timeout=10)
    [other] = world.add("a", gpu=8, on="n1")
    world.gang("a", "train", 2, gpu=8, on=["n0"])
    world.wait(0)
    world.wait(10)
    world.delete(other)
    assert (world.take_back(), world.start()) == (None, {"train": 2})


def test_a_member_that_passes_and_is_never_bound_does_not_put_off_taking_its_gang_back():
    world = GangWorld(group("a"), nodes=nodes(2), start_timeout=100, hold_time=5)
    _, stuck = world.gang("a", "train", 2, gpu=8, on=["n0"])
    while not world.take_back():
        if stuck.uid in turns(world.manager):
            assert world.manager.reserve(stuck, world.now).fits
        world.wait(1)
        world.manager.end_holds(world.now)
    assert 100 <= world.now <= 110


def test_a_job_that_is_created_anew_does_not_inherit_the_back_off():
    world = GangWorld(group("a"), nodes=nodes(2))
    for owner, outcome in (("first", {}), ("first", {}), ("second", {"train": 2})):
        world.end("train")
        world.gang("a", "train", 2, gpu=8, owner=OwnerReference(kind="Job", uid=owner))
        if not world.state.gang_review.clocks.failures:
            queue_of(world.manager).turns.backoffs.begin_for_gang("train")
        assert world.start() == outcome


def test_a_gang_whose_member_misses_its_turn_backs_off_whole_and_is_taken_back():
    world = GangWorld(group("a"), nodes=nodes(2), start_timeout=300)
    _, stuck = world.gang("a", "train", 2, gpu=8)
    world.unplaceable.add(stuck.uid)
    assert world.start() == {"train": 1}
    while not (plan := world.take_back()):
        world.wait(1)
    assert (world.now, len(plan.victims), world.bound()) == (301, 1, {})
    world.unplaceable.clear()
    world.wait(29)
    assert "backs off" in world.ask(stuck).message
    for _ in range(200):
        world.wait(5)
        world.start()
    assert world.bound() == {"train": 2}


def test_after_a_restart_a_partly_bound_gang_is_completed_or_soon_taken_back():
    for intruders, outcome in ((0, {"train": 3}), (1, {"b": 1})):
        world = GangWorld(group("a"), group("b"), nodes=nodes(3))
        world.gang("a", "train", 3, gpu=8, on=["n0"])
        world.add("b", intruders, gpu=1, on="n1")
        world.now += 5000
        world.restart()
        world.start()
        world.wait(59)
        assert world.take_back() is None
        world.wait(1)
        world.take_back()
        assert world.bound() == outcome


def test_the_rest_of_a_gang_runs_on_when_members_have_finished_or_its_size_cannot_be_told():
    world = GangWorld(group("a"), nodes=nodes(3), start_timeout=10)
    world.gang("a", "finishing", 1, size=4, gpu=8, on=["n0"])
    for place in ("n1", ""):
        world.add("a", gpu=8, on=place, gang=Gang("unread", 4, problem="PodGroups are forbidden"))
    for _ in range(3):
        world.wait(100)
        assert world.take_back() is None


def test_a_running_gang_that_is_scaled_up_runs_on_and_grows_as_it_can():
    world = GangWorld(group("a"), nodes=nodes(3), start_timeout=10)
    running = world.gang("a", "ray", 2, gpu=8, on=["n0", "n1"])
    world.wait(1)
    for pod in running:
        world.put(replace(pod, gang=Gang("ray", 5)))
    world.gang("a", "ray", 3, size=5, gpu=8)
    assert world.start() == {"ray": 3}
    world.wait(100)
    assert world.take_back() is None


def test_a_disruption_budget_keeps_all_of_a_partly_bound_gang_or_none():
    world = GangWorld(group("a"), nodes=nodes(2), start_timeout=10)
    world.gang("a", "train", 3, gpu=8, on=["n0", "n1"])
    world.wait(0)
    world.wait(10)
    world.budgets["a"] = 1
    assert world.take_back() is None
    world.budgets["a"] = 2
    assert len(world.take_back().victims) == 2
