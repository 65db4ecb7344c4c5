"""A gang frees all its nodes or evicts nobody; as a victim it gives its surplus, and then goes whole."""

import pytest

from quota import ResourceList
from quota.elastic import Gang, QuotaSpec
from quota.elastic.engine import Veto
from quota.elastic.model.placement import Placement
from quota.objects.meta import Labels
from tests.support.gang_world import GangWorld, nodes
from tests.support.reclaim_world import group, node

FOUR = ["n0", "n1", "n2", "n3"]


def fill(world, quota, names, gpu=4, **more):
    return [pod for name in names for pod in world.add(quota, 8 // gpu, gpu=gpu, on=name, **more)]


@pytest.mark.parametrize("seed", range(4))
def test_a_gang_within_its_min_gets_all_of_its_nodes_back_in_one_plan(seed):
    world = GangWorld(group("a", 24), group("b", 8), nodes=nodes(4), backfill=True, seed=seed)
    fill(world, "b", FOUR)
    world.gang("a", "train", 3, gpu=8)
    world.settle()
    assert (world.bound(), len(world.plans), len(world.evicted)) == ({"train": 3, "b": 2}, 1, 6)


def test_no_member_starts_until_the_last_victim_has_gone():
    world = GangWorld(group("a", 16), group("b"), nodes=nodes(2), backfill=True)
    for name, grace in (("n0", 5), ("n1", 50)):
        fill(world, "b", [name], grace_period=grace)
    world.gang("a", "train", 2, gpu=8)
    world.reclaim()
    world.wait(49)
    assert world.start() == {}
    world.wait(1)
    assert world.start() == {"train": 2}


@pytest.mark.parametrize("obstacle", ["a guarantee", "a budget", "a DaemonSet"])
def test_a_gang_that_cannot_have_all_its_nodes_evicts_nobody(obstacle):
    specs = [group("a", 24), group("b"), group("c", 8 if obstacle == "a guarantee" else 0)]
    world = GangWorld(*specs, nodes=[*nodes(3), node("small", gpu=7), node("tiny", gpu=1)])
    fill(world, "b", ["n0", "n1"])
    world.add("c", gpu=1, on="n2", evictable=obstacle != "a DaemonSet")
    world.budgets = {"c": 0} if obstacle == "a budget" else {}
    world.gang("a", "train", 3, gpu=8)
    world.settle(until=1000)
    assert world.evicted == []


def test_a_claimant_frees_nodes_of_one_domain_only():
    racks = [*nodes(2, prefix="x", rack="x"), *nodes(2, prefix="y", rack="y")]
    world = GangWorld(group("a", 16), group("b"), nodes=racks)
    fill(world, "b", ["x0", "x1", "y1"])
    world.gang("a", "train", 2, gpu=8, topology="rack")
    world.settle()
    assert (sorted(pod.node_name for pod in world.members("train")), len(world.evicted)) == (["y0", "y1"], 2)


def test_a_victim_gives_its_surplus_first_and_then_goes_whole():
    world = GangWorld(group("a", 24), group("b"), nodes=nodes(4), backfill=True)
    world.gang("b", "elastic", 4, size=3, gpu=8, on=FOUR)
    world.add("a", gpu=8)
    world.settle()
    assert world.bound() == {"elastic": 3, "a": 1}
    world.add("a", gpu=8)
    world.settle()
    assert world.bound() == {"a": 2}
    assert [[each.goes_with_gang for each in plan.victims] for plan in world.plans] == [[False], [True] * 3]


def test_lone_pods_go_before_a_gang_even_if_they_are_more_important():
    world = GangWorld(group("a", 8), group("b"), nodes=nodes(3))
    fill(world, "b", ["n2"], gpu=1, priority=5, may_preempt=False)
    world.gang("b", "train", 2, gpu=8, on=["n0", "n1"])
    world.add("a", gpu=8)
    world.settle()
    assert world.bound() == {"train": 2, "a": 1}


def test_where_a_gang_has_to_go_nothing_goes_beside_it():
    world = GangWorld(group("a", 24), group("b"), nodes=nodes(5))
    world.gang("b", "old", 4, gpu=8, on=FOUR)
    fill(world, "b", ["n4"])
    world.gang("a", "train", 3, gpu=8)
    world.settle()
    assert world.bound() == {"train": 3, "b": 2}
    assert len(world.evicted) == 4


def test_a_gang_that_is_partly_borrowed_goes_whole_for_a_guarantee_and_does_not_claim_it_back():
    world = GangWorld(group("a", 16), group("b", 16), nodes=nodes(4), backfill=True)
    world.gang("b", "large", 4, gpu=8, on=FOUR)
    world.add("a", gpu=1)
    world.settle()
    assert (world.bound(), len(world.evicted)) == ({"a": 1}, 4)


def test_a_gang_goes_only_if_its_budget_lets_all_of_it_go():
    world = GangWorld(group("a", 8), group("b"), nodes=nodes(2))
    world.gang("b", "train", 2, gpu=8, on=["n0", "n1"])
    world.add("a", gpu=8)
    for budget, victims in ((1, 0), (2, 2)):
        world.budgets["b"] = budget
        world.settle(until=world.now + 100)
        assert len(world.evicted) == victims


def test_one_small_non_preemptible_member_does_not_keep_a_borrowing_gang():
    world = GangWorld(group("a", 16), group("b", 1), nodes=[*nodes(2), node("small", gpu=1)])
    world.gang("b", "train", 2, size=3, gpu=8, on=["n0", "n1"])
    world.gang("b", "train", 1, size=3, gpu=1, on=["small"], non_preemptible=True)
    world.add("a", gpu=8)
    world.settle(until=100)
    assert world.bound() == {"train": 1, "a": 1}


def test_nor_does_a_daemon_sets_pod_that_names_it():
    world = GangWorld(group("a", 16), group("b"), nodes=[*nodes(2), node("small", gpu=1)])
    world.gang("b", "train", 2, size=3, gpu=8, on=["n0", "n1"])
    world.gang("b", "train", 1, size=3, gpu=1, on=["small"], evictable=False)
    world.add("a", gpu=8)
    world.settle(until=100)
    assert world.bound() == {"train": 1, "a": 1}


def test_a_lowered_max_takes_a_gang_whole():
    world = GangWorld(group("b", 0, 24), nodes=nodes(4))
    world.gang("b", "train", 4, gpu=8, on=FOUR)
    world.settle()
    assert (world.bound(), len(world.evicted)) == ({}, 4)


@pytest.mark.parametrize("has_quota", [False, True])
@pytest.mark.parametrize("claimant", ["gang", "pod"])
def test_a_higher_priority_takes_the_place_of_its_own_groups_gang(has_quota, claimant):
    idle = [node("elsewhere", gpu=16)] * has_quota
    world = GangWorld(group("a"), nodes=[*nodes(2, disk="ssd"), *idle])
    where = Placement(node_selector=Labels(disk="ssd"))
    world.gang("a", "low", 2, gpu=8, on=["n0", "n1"], placement=where)
    world.add("a", 2, gpu=8, priority=9, placement=where, gang=Gang("a", 2) if claimant == "gang" else None)
    world.settle()
    assert (world.bound(), len(world.evicted)) == ({"a": 2}, 2)


def test_the_scheduler_may_take_a_gangs_surplus_or_all_of_it_and_never_a_part():
    world = GangWorld(group("a"), nodes=nodes(3))
    spread = [pod.uid for pod in world.gang("a", "spread", 4, size=3, gpu=4, on=["n0", "n0", "n1", "n1"])]
    packed = [pod.uid for pod in world.gang("a", "packed", 2, gpu=4, on=["n2", "n2"])]
    urgent, other = world.add("a", 2, gpu=4, priority=9)
    review = world.manager.review_preemption(urgent, {"n0": spread[:1], "n1": spread[2:], "n2": packed})
    assert (list(review.accepted), review.vetoed) == (["n0", "n2"], {"n1": Veto.GANG})
    world.manager.expect_preemption(urgent, [review.accepted["n0"]])
    assert world.manager.review_preemption(other, {"n1": spread[2:3]}).vetoed == {"n1": Veto.GANG}


@pytest.mark.parametrize("priority", [9, 2_000_000_000])
def test_the_scheduler_preempts_for_no_single_member(priority):
    world = GangWorld(group("a"), nodes=nodes(2))
    victims = fill(world, "a", ["n0", "n1"], gpu=8)
    [member, _] = world.gang("a", "train", 2, gpu=8, priority=priority)
    assert world.manager.review_preemption(member, {"n0": [victims[0].uid]}).vetoed == {"n0": Veto.GANG}


def test_a_gang_within_its_gpu_min_does_not_go_for_its_launchers_cpu_to_a_pod_that_borrows_gpus():
    most = ResourceList(cpu=100, gpu=100)
    specs = (
        QuotaSpec("a", min=ResourceList(cpu=8), max=most),
        QuotaSpec("b", min=ResourceList(gpu=8), max=most),
    )
    world = GangWorld(*specs, nodes=[node("n", cpu=8, gpu=8), node("other", cpu=8), node("gpus", gpu=8)])
    world.gang("b", "train", 1, size=2, cpu=8, on=["n"])
    world.gang("b", "train", 1, size=2, gpu=8, on=["n"])
    world.add("a", cpu=8, gpu=1)
    world.settle(until=100)
    assert world.evicted == []
