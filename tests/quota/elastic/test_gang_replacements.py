"""A running gang keeps the place of a member that has gone, and its replacement goes first."""

import pytest
from msgspec.structs import replace

from quota.elastic.model.placement import Placement
from quota.objects.meta import Labels
from tests.support.gang_world import GangWorld, nodes
from tests.support.reclaim_world import group, node


def test_the_place_of_a_member_that_fails_at_once_is_kept():
    world = GangWorld(group("a"), nodes=nodes(2))
    members = world.gang("a", "train", 2, gpu=8)
    world.wait(0)
    for pod, name in zip(members, ("n0", "n1"), strict=True):
        world.put(replace(pod, node_name=name))
    world.delete(members[0])
    world.add("a", gpu=1)
    assert world.start() == {"train": 1}


def test_a_replacement_goes_before_older_pods_higher_priorities_and_guarantees():
    world = GangWorld(
        group("a"), group("b", 1), nodes=[*nodes(2, disk="ssd"), node("other", gpu=16)], reserve_after=0
    )
    where = Placement(node_selector=Labels(disk="ssd"))
    [lost, _] = world.gang("a", "train", 2, gpu=8, on=["n0", "n1"], placement=where)
    world.add("a", gpu=8, priority=100, placement=where)
    world.add("b", gpu=1, placement=where)
    world.gang("a", "train", 1, size=2, gpu=8, placement=where)
    world.delete(lost)
    assert world.start() == {"train": 2}


@pytest.mark.parametrize(
    ("replaced_after", "outcome"), [(89, {"train": 2}), (90, {"train": 1, "a": 1, "b": 1})]
)
def test_the_place_of_a_member_that_has_failed_is_kept_for_a_while(replaced_after, outcome):
    world = GangWorld(group("a", 8), group("b", 1), nodes=[*nodes(2, disk="ssd"), node("other", gpu=8)])
    where = Placement(node_selector=Labels(disk="ssd"))
    [failed, _] = world.gang("a", "train", 2, gpu=8, on=["n0", "n1"], placement=where)
    world.add("a", gpu=1, priority=9, placement=where)
    world.add("b", gpu=1, placement=where)
    world.start()
    world.delete(failed)
    world.wait(replaced_after)
    world.start()
    world.create(replace(failed, node_name=""))
    assert world.start() == outcome


def test_a_members_node_is_kept_although_the_scheduler_sees_it_end_first():
    world = GangWorld(group("a"), nodes=nodes(2))
    world.gang("a", "train", 2, gpu=8, on=["n0", "n1"])
    [small] = world.add("a", gpu=1)
    world.start()
    assert not world.manager.reserve(small, world.now).fits or world.manager.kept_nodes(small) == ["n0", "n1"]


def test_no_place_is_kept_once_all_members_have_gone():
    world = GangWorld(group("a"), nodes=nodes(2))
    world.gang("a", "train", 2, gpu=8, on=["n0", "n1"])
    world.add("a", 2, gpu=8)
    world.start()
    world.end("train")
    assert world.start() == {"a": 2}


def test_once_members_have_finished_a_replacement_starts_alone_and_nothing_is_taken_back():
    world = GangWorld(group("a"), nodes=nodes(3), start_timeout=10)
    finished, failed, _ = world.gang("a", "train", 3, gpu=8, on=["n0", "n1", "n2"])
    world.start()
    for pod in (finished, failed):
        world.delete(pod)
    world.unplaceable.add(world.create(replace(failed, node_name="")).uid)
    for _ in range(50):
        world.wait(10)
        assert world.take_back() is None
    world.unplaceable.clear()
    world.wait(1000)
    assert world.start() == {"train": 2}
