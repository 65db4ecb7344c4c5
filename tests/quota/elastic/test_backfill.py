import pytest

from quota.elastic import Reason
from tests.support.reclaim_world import World, group, node


@pytest.fixture(params=["in order", "first come"])
def cluster(request):
    def make(*specs, gpu=8, backfill=True, **more):
        return World(
            *specs, nodes=[node("n", gpu=gpu)], backfill=backfill, queue=request.param == "in order", **more
        )

    return make


def chosen(world):
    return {pod.uid for pod in world.waiting() if world.manager.pre_filter(pod).reason is Reason.BACKFILL}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("backfill", [False, True])
def test_of_two_pods_too_large_for_their_shares_the_older_runs_and_is_left_alone(cluster, backfill, seed):
    world = cluster(group("a"), group("b"), backfill=backfill, seed=seed)
    [older], _ = world.add("b", gpu=8), world.add("a", gpu=8)
    assert [world.manager.get_quota(name).runtime["gpu"].value for name in "ab"] == [4, 4]
    world.settle()
    assert (world.has_run, world.evicted) == ({older.uid} if backfill else set(), [])


@pytest.mark.parametrize("seed", range(5))
def test_a_victims_replacement_does_not_backfill_into_the_room_that_it_left(cluster, seed):
    specs = group("p", 1, 1, is_parent=True), group("x", 0, 1, parent="p"), group("y", 1, 1, parent="p")
    world = cluster(*specs, gpu=2, seed=seed)
    [victim] = world.add("x", gpu=1, on="n", priority=1)
    [claimant] = world.add("y", gpu=1)
    world.settle()
    assert (world.evicted, world.has_run) == ([victim.uid], {claimant.uid})


def test_backfilled_use_is_reclaimed(cluster):
    world = cluster(group("a"), group("b"))
    world.add("a", gpu=8)
    [urgent] = world.add("b", gpu=8, priority=1)
    world.settle()
    [small] = world.add("a", gpu=2)
    world.settle()
    assert (world.evicted, world.has_run) == ([urgent.uid], {urgent.uid, small.uid})


def test_room_that_a_waiting_pod_can_use_within_its_share_is_not_backfilled(cluster):
    world = cluster(group("a"), group("b"))
    [large], _ = world.add("a", gpu=6, priority=9), world.add("b", gpu=8)
    assert chosen(world) == {large.uid}
    world.add("b", gpu=3)
    assert chosen(world) == set()


def test_backfill_never_passes_a_max_on_the_path(cluster):
    world = cluster(group("p", 0, 6, is_parent=True), group("a", parent="p"), group("b", parent="p"), gpu=99)
    [first], _ = world.add("a", gpu=4), world.add("b", gpu=4)
    world.settle()
    assert world.has_run == {first.uid}


def test_a_non_preemptible_pod_never_backfills(cluster):
    world = cluster(group("a", 8), group("b", 8))
    world.add("a", gpu=8, non_preemptible=True, priority=9)
    [other] = world.add("b", gpu=8)
    world.settle()
    assert world.has_run == {other.uid}


def test_a_min_that_is_not_lent_is_not_backfilled_by_others(cluster):
    world = cluster(group("a"), group("b"), group("keeper", 2, allow_lent_resource=False))
    world.add("a", gpu=7)
    [smaller] = world.add("b", gpu=6)
    assert chosen(world) == {smaller.uid}


def test_a_group_that_does_not_lend_may_backfill_into_its_own_min(cluster):
    keeper = group("p", 8, is_parent=True, allow_lent_resource=False)
    world = cluster(keeper, group("a", parent="p"), group("b", parent="p"), group("c"))
    world.add("c", gpu=1, priority=9)
    [first], _ = world.add("a", gpu=8), world.add("b", gpu=8)
    assert chosen(world) == {first.uid}


def test_a_pod_that_no_node_has_room_for_does_not_hold_up_the_next():
    world = World(group("a"), group("b"), group("c"), nodes=[node(n, gpu=4) for n in "nm"], backfill=True)
    world.add("c", gpu=1, on="n")
    world.add("c", gpu=1, on="m")
    world.add("a", gpu=4, priority=9)
    world.add("c", gpu=4)
    [fits] = world.add("b", gpu=3)
    world.add("b", gpu=4)
    world.settle()
    assert fits.uid in world.has_run
