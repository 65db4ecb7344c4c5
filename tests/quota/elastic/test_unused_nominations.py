"""When a pod's `status.nominatedNodeName` is to be cleared, and what becomes of its place then."""

import math

import pytest
from msgspec.structs import replace

from quota.elastic.queue.turns import TURN_TIME
from quota.elastic.queue.unused_nominations import TIME_TO_USE
from tests.support.gang_world import GangWorld, nodes
from tests.support.inside import turns
from tests.support.reclaim_world import group


@pytest.fixture
def world():
    return GangWorld(group("a", 0, 4), group("b", 0, 4), nodes=nodes(1, gpu=4), reserve_after=math.inf)


def cleared_within(world, seconds):
    """As the waker would, with a scheduler that does nothing."""
    cleared = []
    for _ in range(int(seconds)):
        world.wait(1)
        for pod in world.manager.take_unused_nominations(8):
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
