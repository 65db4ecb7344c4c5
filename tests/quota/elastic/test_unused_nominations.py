"""When a pod's `status.nominatedNodeName` is to be cleared, and what becomes of its place then."""

import math

import pytest
from msgspec.structs import replace

from quota.elastic import QuotaPod
from quota.elastic.queue.turns import TURN_TIME
from quota.elastic.queue.unused_nominations import TIME_TO_USE
from quota.elastic.state.reservation import TIME_TO_DELETE
from tests.support.gang_world import GangWorld, nodes
from tests.support.inside import turns
from tests.support.reclaim_world import group


@pytest.fixture
def world():
    return GangWorld(group("a", 0, 4), group("b", 0, 4), nodes=nodes(1, gpu=4), reserve_after=math.inf)


def cleared_within(world, seconds, only_asked=False):
    """As the waker would, with a scheduler that does nothing."""
    cleared = []
    for _ in range(int(seconds)):
        world.wait(1)
        for pod in world.manager.take_unused_nominations(8, only_asked):
            cleared.append(world.put(replace(pod, nominated_node="")).uid)
    return cleared


def preemptor(world):
    """Its victim has just gone, long before the end of its grace period."""
    [victim] = world.add("a", gpu=4, on="n0", grace_period=600)
    world.terminate(victim)
    [urgent] = world.add("a", gpu=4, priority=9, nominated_node="n0")
    assert cleared_within(world, 30) == []
    world.delete(victim)
    assert cleared_within(world, TIME_TO_USE - 1) == []
    return urgent


def test_a_preemptor_that_quota_refuses_loses_its_node_soon_after_its_victims_have_gone(world):
    urgent = preemptor(world)
    world.manager.apply_quotas([group("a", 0, 1)])
    [other] = world.add("b", gpu=4)
    assert cleared_within(world, 1) == [urgent.uid]
    assert turns(world.manager) == {other.uid: "n0"}


def test_a_preemptor_that_can_start_is_woken_and_keeps_its_place_for_a_turn(world):
    urgent = preemptor(world)
    [more_urgent] = world.add("a", gpu=4, priority=10)
    assert cleared_within(world, TURN_TIME) == [urgent.uid]
    assert turns(world.manager) == {urgent.uid: "n0"}
    world.wait(1)
    assert turns(world.manager) == {more_urgent.uid: "n0"}


def test_a_victim_that_two_preemptors_share_keeps_both_nominated(world):
    world.terminate(world.add("a", gpu=4, on="n0", grace_period=600)[0])
    world.add("a", 2, gpu=2, priority=9, nominated_node="n0")
    assert cleared_within(world, 30) == []


def test_a_pod_that_leaves_and_is_no_victim_keeps_nobody_nominated(world):
    world.terminate(world.add("b", gpu=1, on="n0", priority=9, grace_period=600)[0])
    [urgent] = world.add("a", gpu=3, priority=9, nominated_node="n0")
    assert cleared_within(world, TIME_TO_USE) == [urgent.uid]


def test_a_nomination_stays_while_the_pod_is_held_or_is_another_schedulers(world):
    [held] = world.add("a", gpu=1, nominated_node="n0")
    assert world.manager.reserve(held).fits
    world.add("a", gpu=1, nominated_node="n0", schedulable=False)
    assert cleared_within(world, 30) == []


def test_a_gangs_member_stays_nominated_only_while_it_has_its_turn(world):
    members = {pod.uid for pod in world.gang("a", "train", 2, gpu=2, nominated_node="n0")}
    assert cleared_within(world, 10) == []
    world.manager.apply_quotas([group("a", 0, 2)])
    assert set(cleared_within(world, TIME_TO_USE)) == members


@pytest.mark.parametrize("nominated_before", ["", "n0"])
def test_a_nomination_stays_for_as_long_as_the_scheduler_has_to_delete_its_victims(world, nominated_before):
    [victim] = world.add("a", gpu=4, on="n0")
    [urgent] = world.add("a", gpu=4, priority=9, nominated_node=nominated_before)
    assert cleared_within(world, 2) == []
    world.manager.expect_preemption(urgent, [[victim]])
    world.put(replace(urgent, nominated_node="n0"))
    assert cleared_within(world, TIME_TO_DELETE - 1) == []
    world.manager.expect_preemption(urgent, [])  # A veto gains it no time.
    assert cleared_within(world, 1) == [urgent.uid]


def test_a_nomination_to_a_node_that_is_yet_to_come_stays(world):
    world.add("a", gpu=1, nominated_node="to-come")
    assert cleared_within(world, 30) == []


def test_a_pod_that_was_asked_about_is_remembered_while_it_waits_or_may_yet_be_seen(world):
    early, late = (QuotaPod(uid, quota="a", nominated_node="n0") for uid in ("early", "late"))
    waiting, never_asked = world.add("a", 2, gpu=8)
    for pod in (early, late, waiting):
        world.manager.note_asked(pod.uid)
    assert cleared_within(world, 2, only_asked=True) == []
    world.put(early)
    assert cleared_within(world, 70, only_asked=True) == [early.uid]
    for pod in (late, waiting, never_asked):
        world.put(replace(pod, nominated_node="n0"))
    assert cleared_within(world, 30, only_asked=True) == [waiting.uid]


def test_only_the_nominees_own_node_is_searched_for_victims(monkeypatch):
    world = GangWorld(group("a", 0, 8), nodes=nodes(2, gpu=4))
    world.terminate(world.add("a", gpu=4, on="n1", grace_period=600)[0])
    [urgent] = world.add("a", gpu=4, priority=9, nominated_node="n0")
    world.wait(TIME_TO_USE)
    monkeypatch.setattr(world.state.pods, "terminating", None)
    assert world.manager.take_unused_nominations(8) == [urgent]
