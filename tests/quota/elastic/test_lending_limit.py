"""A group lends no more of its min than its lending limit, in runtimes and by backfill."""

import pytest

from quota import ResourceList
from quota.elastic import GroupQuotaManager, QuotaSpec, SpecError
from tests.support.reclaim_world import group, node
from tests.support.untidy import QueueWorld


def limited(name, least, limit, **more):
    return group(name, least, lending_limit={"gpu": limit}, **more)


def parent(name, least, **more):
    return group(name, least, is_parent=True, **more)


TREES = {
    "beside the borrower": [limited("owner", 10, 3), group("other")],
    "below a parent that asks for nothing else": [
        parent("top", 20),
        parent("middle", 16, parent="top"),
        limited("owner", 10, 3, parent="middle"),
        group("idle", 6, parent="middle"),
        group("uncle", 4, parent="top"),
        group("other"),
    ],
    "on the parent": [
        limited("top", 10, 3, is_parent=True),
        group("owner", 10, parent="top"),
        group("other"),
    ],
    "under one parent": [
        parent("top", 10),
        limited("owner", 10, 3, parent="top"),
        group("other", parent="top"),
    ],
    "on both, where the stricter counts": [
        limited("top", 10, 8, is_parent=True),
        limited("owner", 10, 3, parent="top"),
        group("other"),
    ],
}


def settle(world):
    while world.schedule():
        pass


@pytest.mark.parametrize("backfill", [False, True])
@pytest.mark.parametrize("tree", TREES)
def test_the_owner_starts_what_it_does_not_lend_with_no_eviction(tree, backfill):
    size = 20 if len(TREES[tree]) > 3 else 10
    world = QueueWorld(*TREES[tree], nodes=[node("n", gpu=size)], backfill=backfill)
    world.add("other", size, gpu=1)
    settle(world)
    assert len(world.running("other")) == size - 7
    world.add("owner", 7, gpu=1)
    settle(world)
    world.reclaim()
    assert (len(world.running("owner")), world.evicted) == (7, [])
    world.add("owner", 3, gpu=1)
    settle(world)
    world.reclaim()
    assert [uid.partition("-")[0] for uid in world.evicted] == ["other"] * 3


@pytest.mark.parametrize("backfill", [False, True])
def test_a_higher_limit_starts_the_pods_that_waited(backfill):
    world = QueueWorld(*TREES["beside the borrower"], nodes=[node("n", gpu=10)], backfill=backfill)
    world.add("other", 10, gpu=1)
    for limit in (3, 5, 99):
        world.manager.apply_quota(limited("owner", 10, limit))
        world.run_pass()
        world.follow_turns()
        assert len(world.running("other")) == min(limit, 10)


def test_a_resource_with_no_limit_is_lent_whole_and_a_negative_limit_is_refused():
    manager = GroupQuotaManager()
    manager.set_capacity(ResourceList(cpu=10, gpu=10))
    both = ResourceList(cpu=10, gpu=10)
    manager.apply_quota(QuotaSpec("owner", min=both, max=both, lending_limit={"cpu": "2500m"}))
    with pytest.raises(SpecError, match=r"lendingLimit\.gpu: -1 is negative"):
        manager.apply_quota(limited("owner", 10, -1))
    assert manager.get_quota("owner").runtime == ResourceList(cpu="7500m", gpu=0)
