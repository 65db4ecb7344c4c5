"""Getting a guarantee back: who is evicted for whom, and who is left alone."""

import pytest
from msgspec.structs import replace

from quota import ResourceList as R
from quota.elastic import DEFAULT, SYSTEM, QuotaPod, QuotaSpec, Reason
from quota.elastic.engine import Engine
from quota.elastic.model.placement import Placement
from quota.elastic.reclaim.plan import Cause
from quota.objects.meta import Labels
from quota.objects.node import Taint
from tests.support.inside import plans_of, state_of
from tests.support.reclaim_world import World, group, node


def uids(*pods):
    return [pod.uid for pod in pods]


def one_node(*specs, gpu, **more):
    return World(*specs, nodes=[node("n", gpu=gpu)], **more)


def both(name, gpu=0, cpu=0, **more):
    return QuotaSpec(name, min=R(gpu=gpu, cpu=cpu), max=R(gpu=99, cpu=99), **more)


def test_a_lender_gets_back_just_what_it_asks_for():
    world = one_node(group("a", 7), group("b", 3), gpu=10)
    borrowed = world.add("a", 10, gpu=1, on="n")
    world.add("b", 2, gpu=1)
    world.settle()
    assert world.evicted == uids(borrowed[9], borrowed[8])
    assert len(world.running("b")) == 2
    assert {(p.group, p.node, p.resources, p.victims[0].cause) for p in world.plans} == {
        ("b", "n", ("gpu",), Cause.BORROWED)
    }


def test_priority_does_not_let_a_borrower_take_from_a_group_within_its_share():
    world = one_node(group("a", 6), group("b", 6), group("c"), gpu=12)
    own = world.add("a", 5, gpu=2, on="n")
    world.add("c", gpu=2, on="n")
    [urgent] = world.add("a", gpu=2, priority=100)
    world.settle()
    assert world.evicted == uids(own[-1])
    assert urgent.uid in world.has_run


def test_nothing_is_evicted_while_there_is_room():
    world = one_node(group("a", 8), gpu=16)
    world.add("a", gpu=1, on="n")
    world.add("a", gpu=1, priority=100)
    assert world.plan() == []
    world.settle()
    assert len(world.running("a")) == 2


def test_use_above_a_lowered_max_goes_although_nobody_waits():
    world = one_node(group("a", 0, 10), gpu=16)
    pods = world.add("a", 9, gpu=1, on="n")
    world.manager.apply_quota(group("a", 0, 6))
    assert world.manager.pre_filter(replace(pods[0], uid="new")).reason is Reason.OVER_MAX
    assert [len(plan.victims) for plan in world.plan(allowance=2)] == [2]
    world.settle()
    assert world.evicted == uids(*pods[:5:-1])
    assert {(plan.claimant, plan.victims[0].cause) for plan in world.plans} == {(None, Cause.OVER_MAX)}


@pytest.mark.parametrize("guarantee_usage", [False, True])
def test_what_a_child_gives_up_for_its_max_counts_for_its_parents(guarantee_usage):
    specs = group("p", 0, 6, is_parent=True), group("a", 0, 3, parent="p"), group("b", parent="p")
    world = one_node(*specs, gpu=16, guarantee_usage=guarantee_usage)
    pods = world.add("a", 5, gpu=1, on="n")
    world.add("b", 3, gpu=1, on="n")
    world.settle()
    assert world.evicted == uids(pods[4], pods[3])


def test_a_resource_that_the_claimants_group_omits_does_not_limit_it():
    world = World(group("a", 3), both("b"), nodes=[node("n", gpu=6, cpu=64)])
    world.add("b", 6, gpu=1, cpu=1, on="n")
    world.add("a", gpu=1, cpu=4)
    world.settle()
    assert (len(world.evicted), len(world.running("a"))) == (1, 1)


def test_a_group_may_end_below_its_runtime_when_its_pods_are_large():
    world = one_node(group("a", 5), group("b", 5), gpu=10)
    large = world.add("a", 2, gpu=3, on="n")
    world.add("b", 4, gpu=1, on="n")
    world.add("b", gpu=1)
    world.settle()
    assert (world.evicted, len(world.running("b"))) == (uids(large[1]), 5)


@pytest.mark.parametrize("seed", range(5))
def test_quota_freed_inside_a_group_is_kept_from_the_victims_replacements(seed):
    world = one_node(group("a", 0, 4), gpu=16, seed=seed)
    world.add("a", 3, gpu=1, on="n", grace_period=100)
    world.add("a", gpu=1, on="n", grace_period=1)
    [urgent] = world.add("a", gpu=2, priority=100)
    world.settle()
    assert [victim.cause for plan in world.plans for victim in plan.victims] == [Cause.PREEMPTED] * 2
    assert urgent.uid in world.has_run


def test_a_node_that_is_long_unready_gives_the_borrower_no_share():
    nodes = [node("up", gpu=8), node("down", gpu=8, ready=False, in_service=False)]
    world = World(group("a"), group("b", 8), nodes=nodes)
    world.add("a", 8, gpu=1, on="up")
    world.add("b", gpu=8)
    world.settle()
    assert world.manager.get_quota("root").runtime == R(gpu=8)
    assert (len(world.running("a")), len(world.running("b"))) == (0, 1)


def test_a_borrower_in_nobodys_way_is_left_alone():
    world = one_node(group("a"), group("b"), gpu=8)
    world.add("a", 8, gpu=1, on="n")
    world.add("b", gpu=5)
    assert world.manager.get_quota("a").runtime == R(gpu=4)
    assert world.plan() == []


def test_room_spread_over_nodes_is_not_freed():
    world = World(group("a"), group("b", 8), nodes=[node(f"n{n}", gpu=8) for n in range(8)])
    for name in world.nodes:
        world.add("a", gpu=1, on=name)
        world.add(DEFAULT, gpu=7, on=name)
    world.add("b", gpu=8)
    assert world.manager.get_quota("b").runtime == R(gpu=8)
    assert world.plan() == []


def test_victims_are_on_a_node_that_the_claimant_can_use():
    zone = {"zone": "x"}
    nodes = [
        node("usable", zone, gpu=2),
        node("elsewhere", gpu=2),
        node("tainted", zone, (Taint(key="k", effect="NoSchedule"),), gpu=2),
        node("cordoned", zone, in_service=False, gpu=2),
        node("unready", zone, ready=False, gpu=2),
    ]
    world = World(group("a"), group("b", 2), nodes=nodes)
    pods = [world.add("a", 2, gpu=1, on=each.name) for each in nodes]
    world.add("b", gpu=2, placement=Placement(node_selector=Labels(zone)))
    world.settle()
    assert sorted(world.evicted) == uids(*pods[0])


def test_a_node_at_its_limit_of_pods_has_no_room():
    world = World(group("a"), group("b", 4), nodes=[node("crowded", gpu=2, pods=1), node("n", gpu=2)])
    world.add(DEFAULT, on="crowded")
    borrowed = world.add("a", gpu=2, on="n")
    world.add("b", 2, gpu=2)
    world.reclaim()
    assert world.evicted == uids(*borrowed)


def test_the_least_important_go_and_none_that_could_be_spared():
    world = one_node(group("a"), group("b", 3), gpu=7)
    world.add("a", gpu=3, on="n", priority=5)
    [enough] = world.add("a", gpu=3, on="n", priority=1)
    world.add("a", gpu=1, on="n")
    world.add("b", gpu=3)
    world.settle()
    assert world.evicted == uids(enough)


def test_victims_are_ordered_so_that_their_group_is_over_until_the_last():
    world = World(group("a", 2), group("b", 4), nodes=[node("n", gpu=4), node("m", gpu=2)])
    world.add("a", gpu=1, on="n", priority=1)
    world.add("a", gpu=3, on="n")
    world.add("b", gpu=4)
    [plan] = world.plan()
    assert [victim.pod.requests for victim in plan.victims] == [R(gpu=1), R(gpu=3)]


def test_a_parent_within_its_share_shields_its_children_from_outsiders():
    specs = group("p", 4, is_parent=True), group("x", parent="p"), group("y", 4, parent="p")
    world = one_node(*specs, group("b", 2), group("c"), gpu=6)
    others = world.add("c", 2, gpu=1, on="n", priority=9)
    world.add("x", 4, gpu=1, on="n")
    world.add("y", gpu=4)
    world.add("b", gpu=2, priority=1)
    assert sorted(victim.pod.uid for victim in world.plan()[0].victims) == uids(*others)


def test_a_group_that_borrows_another_resource_is_left_alone():
    world = World(both("a", gpu=2), both("b", gpu=2, cpu=4), nodes=[node(n, gpu=2, cpu=2) for n in "nm"])
    for name in world.nodes:
        world.add("a", gpu=1, cpu=2, on=name)
    world.add("b", gpu=2)
    world.add("b", cpu=2, placement=Placement(node_selector=Labels(zone="none")))
    assert world.plan() == []


@pytest.mark.parametrize(
    ("quota", "kind"), [(DEFAULT, {}), (SYSTEM, {}), ("a", {"evictable": False})], ids=str
)
def test_some_pods_are_never_victims(quota, kind):
    world = World(group("a"), group("b", 4), nodes=[node("n", gpu=2), node("m", gpu=1), node("o", gpu=1)])
    world.add(quota, 2, gpu=1, on="n", **kind)
    world.add("b", gpu=2, priority=100)
    world.add("b", 2, gpu=1)
    world.settle()
    assert world.evicted == []


def test_non_preemptible_pods_are_safe_up_to_min_oldest_first():
    world = one_node(group("a", 2), group("b", 2), gpu=4)
    world.add("a", 2, gpu=1, on="n", non_preemptible=True)
    relabelled = world.add("a", 2, gpu=1, on="n", non_preemptible=True, priority=9)
    world.add("b", 2, gpu=1)
    world.settle()
    assert sorted(world.evicted) == uids(*relabelled)


@pytest.mark.parametrize(
    ("victim", "claimant"),
    [
        ({}, {"priority": 1, "may_preempt": False}),
        ({}, {"priority": 0}),
        ({"non_preemptible": True}, {"priority": 1}),
        ({"evictable": False}, {"priority": 1}),
    ],
)
def test_a_pod_displaces_only_lower_preemptible_pods_of_its_group(victim, claimant):
    world = one_node(group("a", 1, 1), gpu=8)
    world.add("a", gpu=1, on="n", **victim)
    world.add("a", gpu=1, **claimant)
    assert world.plan() == []


def test_a_pod_that_never_preempts_still_gets_its_groups_share_back():
    world = one_node(group("a"), group("b", 1), gpu=1)
    world.add("a", gpu=1, on="n")
    world.add("b", gpu=1, may_preempt=False)
    world.settle()
    assert len(world.running("b")) == 1


def test_plans_go_around_disruption_budgets_and_share_them():
    world = one_node(group("a"), group("c"), group("b", 4), gpu=4)
    world.budgets = {"a": 1, "c": 1}
    others, younger = world.add("c", 2, gpu=1, on="n"), world.add("a", 2, gpu=1, on="n")
    world.add("b", gpu=3, priority=1)
    world.add("b", 3, gpu=1)
    world.reclaim()
    assert world.evicted == uids(younger[1], others[1])


def test_a_pod_is_not_evicted_if_the_claimants_share_rests_on_its_demand():
    weightless = group("a", 4, parent="p", shared_weight=R(gpu=0, cpu=1))
    world = World(group("p", 8, is_parent=True), weightless, group("b", 4, parent="p"), capacity={"gpu": 8})
    world.add("a", gpu=4, on="pool")
    world.add("a", gpu=2, priority=1)
    assert world.manager.get_quota("a").runtime == R(gpu=3)
    assert world.plan() == []


def test_a_pod_on_a_cordoned_node_goes_only_if_the_share_does_not_go_with_it():
    specs = group("p", 0, 2, is_parent=True), group("a", parent="p"), group("b", parent="p")
    for other_demand, evictions in ((0, 1), (8, 0)):
        nodes = [node("n", gpu=4), node("cordoned", gpu=4, in_service=False)]
        world = World(*specs, group("c", 4), nodes=nodes)
        world.add("a", 2, gpu=1, on="cordoned")
        world.add("c", other_demand, gpu=1)
        world.add("b", gpu=1, priority=1)
        assert len(world.plan()) == evictions


def test_a_node_is_kept_from_the_moment_of_the_plan_since_the_scheduler_may_see_the_victim_go_first():
    manager = Engine(reclaim_after=0)
    inner = state_of(manager)
    manager.apply_quotas([group("a"), group("b", 2)])
    inner.put_node("n", node("n", gpu=2))
    for uid, name, bound in (("a1", "a", "n"), ("a2", "a", "n"), ("b1", "b", ""), ("b2", "b", "")):
        manager.apply_pod(QuotaPod(uid, quota=name, requests=R(gpu=1), node_name=bound))
    [plan] = plans_of(manager, 0, allowance=1)
    manager.commit(plan)
    kept = {uid: manager.kept_nodes(inner.pods.infos[uid].pod) for uid in ("b1", "b2")}
    assert (plan.claimant.uid, kept) == ("b1", {"b1": [], "b2": ["n"]})
