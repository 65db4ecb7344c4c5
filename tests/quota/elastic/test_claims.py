"""The guarantee claim: whom it reaches in a tree, on which resources, and at what cost."""

import dataclasses

import pytest
from msgspec.structs import replace

from quota import ResourceList as R
from quota.elastic import InvalidError, Options, QuotaSpec
from quota.elastic.engine import Engine, Veto
from quota.objects.meta import OwnerReference
from quota.objects.node import Taint
from tests.support.reclaim_world import World, group, node

_ELSEWHERE = node("elsewhere", taints=(Taint(key="k", effect="NoSchedule"),), gpu=64, cpu=64)


def beside_idle_capacity(*specs, nodes=None, **more):
    """Every group's runtime covers all that it asks for, so no share claim helps."""
    return World(*specs, nodes=[*(nodes or [node("n", gpu=8, cpu=8)]), _ELSEWHERE], queue=True, **more)


def both(name, gpu=0, cpu=0):
    return QuotaSpec(name, min=R(gpu=gpu, cpu=cpu), max=R(gpu=99, cpu=99))


def settled(world, *names):
    world.settle()
    return [len(world.running(name)) for name in names]


def job(name):
    return OwnerReference(kind="Job", uid=name)


def owned_by(pod):
    return OwnerReference(kind="Pod", uid=pod.uid)


def test_a_group_gets_its_effective_min_and_no_more():
    world = beside_idle_capacity(group("a", 2), group("b", 3))
    world.add("a", 8, gpu=1, on="n")
    world.add("b", 8, gpu=1)
    assert settled(world, "a", "b") == [5, 3]
    assert all(victim.is_for_guarantee for plan in world.plans for victim in plan.victims)


def test_a_parents_min_comes_back_although_its_children_have_none():
    world = beside_idle_capacity(group("p", 6, is_parent=True), group("x", parent="p"), group("a"))
    world.add("a", 8, gpu=1, on="n")
    world.add("x", 8, gpu=1)
    assert settled(world, "a", "x") == [2, 6]


def test_a_childs_min_comes_back_although_its_sibling_takes_the_parent_past_its_own():
    specs = group("p", 4, is_parent=True), group("x", 4, parent="p"), group("y", parent="p"), group("a")
    world = beside_idle_capacity(*specs)
    world.add("y", 8, gpu=1, on="elsewhere")
    world.add("a", 8, gpu=1, on="n")
    world.add("x", 4, gpu=1)
    assert settled(world, "a", "x", "y") == [4, 4, 8]


def test_a_parents_own_pods_have_what_its_childrens_mins_leave():
    world = beside_idle_capacity(group("p", 8, is_parent=True), group("x", 6, parent="p"))
    world.add("p", 8, gpu=1, on="n")
    world.add("x", 8, gpu=1)
    assert settled(world, "p", "x") == [2, 6]


def test_a_gpu_guarantee_holds_where_the_cpu_beside_the_gpus_is_full_too():
    world = beside_idle_capacity(group("a", 4), group("b", 4))
    world.add("a", 8, gpu=1, cpu=1, on="n")
    world.add("b", 8, gpu=1, cpu=1)
    assert settled(world, "a", "b") == [4, 4]


def test_a_borrower_of_gpus_also_gives_up_the_cpu_that_a_guaranteed_pod_needs():
    world = beside_idle_capacity(group("a", 1), group("b", 4))
    world.add("a", 2, gpu=1, cpu=4, on="n")
    world.add("b", 2, gpu=1, cpu=4)
    assert settled(world, "a", "b") == [1, 1]


def test_groups_with_mins_of_different_resources_do_not_take_a_node_from_each_other():
    world = beside_idle_capacity(both("a", gpu=8), both("b", cpu=8))
    world.add("a", gpu=8, cpu=8, on="n")
    world.add("b", gpu=8, cpu=8)
    assert (settled(world, "a", "b"), world.evicted) == ([1, 0], [])


def test_a_share_is_not_claimed_from_pods_of_which_one_would_claim_it_back():
    world = World(
        group("a", 1, shared_weight=R(gpu=1)),
        group("b"),
        nodes=[node("n", gpu=3), replace(_ELSEWHERE, allocatable=R(gpu=1))],
        queue=True,
        backfill=True,
    )
    world.add("a", gpu=2, on="n")
    world.add("a", gpu=1, on="n")
    world.add("b", gpu=3)
    assert [world.manager.get_quota(name).runtime for name in "ab"] == [R(gpu=1), R(gpu=3)]
    assert (settled(world, "a", "b"), world.evicted) == ([2, 0], [])


def test_guaranteed_usage_is_never_taken_back():
    world = beside_idle_capacity(group("a"), group("b", 8), guarantee_usage=True)
    world.add("a", 8, gpu=1, on="n")
    world.add("b", gpu=1)
    assert settled(world, "a", "b") == [8, 0]


def test_a_weight_of_zero_keeps_its_min_beside_an_idle_sibling():
    weightless = group("a", 4, parent="p", shared_weight=R(gpu=0, cpu=1))
    world = beside_idle_capacity(group("p", 8, is_parent=True), weightless, group("b", 4, parent="p"))
    world.add("a", 6, gpu=1)
    assert settled(world, "a") == [4]


def test_pods_on_a_failing_node_do_not_make_their_groups_working_pods_borrowers():
    nodes = [node("n", gpu=4), node("failing", gpu=4, ready=False)]
    world = beside_idle_capacity(group("a", 4), group("b", 4), nodes=nodes)
    for name in ("n", "failing"):
        world.add("a", 4, gpu=1, on=name)
    world.add("b", gpu=1)
    assert world.plan() == []


@pytest.mark.parametrize(
    "change", [{"ready": False}, {"in_service": False}, {"taints": _ELSEWHERE.taints}, {"gpu": 2}, None]
)
def test_a_nominee_whose_node_is_lost_to_it_claims_another_at_once(change):
    world = beside_idle_capacity(group("a"), group("b", 4), nodes=[node("n1", gpu=4), node("n2", gpu=4)])
    for name in ("n1", "n2"):
        world.add("a", gpu=4, on=name)
    world.add("b", gpu=4)
    [first] = world.reclaim()
    world.manager.put_node(first.node, change and node(first.node, **{"gpu": 4} | change))
    [second] = world.plan()
    assert {first.node, second.node} == {"n1", "n2"}


def test_a_lost_pod_counts_again_if_its_node_comes_back():
    world = World(group("a", 4, 4), nodes=[node("n", gpu=4, ready=False)], queue=True)
    [pod] = world.add("a", gpu=4, on="n")
    world.terminate(pod)
    assert world.manager.next_deadline() == 30
    used = []
    for change in (
        lambda: world.expire(29),
        lambda: world.expire(30),
        lambda: world.manager.put_node("n", node("n", gpu=4)),
    ):
        change()
        used.append(world.manager.get_quota("a").used)
    assert used == [R(gpu=4), R(), R(gpu=4)]


def test_a_group_over_its_runtime_goes_before_one_that_is_only_above_its_min():
    world = World(group("a"), group("c"), group("b", 2), nodes=[node("n", gpu=8)], queue=True)
    world.add("c", 7, gpu=1, on="n", priority=9)
    world.add("a", gpu=1, on="n")
    world.add("b", gpu=1)
    assert [victim.group for victim in world.plan()[0].victims] == ["c"]


@pytest.mark.parametrize("nodes", [1, 40])
def test_the_fewest_workloads_are_hurt_and_then_the_lowest_priority(nodes):
    world = beside_idle_capacity(
        group("a", 0, 999), group("b", 4), nodes=[node(f"n{each}", gpu=8) for each in range(nodes + 1)]
    )
    for number in range(nodes):
        world.add("a", 8, gpu=1, on=f"n{number}")
    world.add("a", 4, gpu=1, on=f"n{nodes}", owner=job("high"), priority=9)
    low = world.add("a", 4, gpu=1, on=f"n{nodes}", owner=job("low"), priority=1)
    world.add("b", gpu=4)
    assert {victim.pod for victim in world.plan()[0].victims} == set(low)


def test_small_claimants_take_their_pods_from_one_job():
    world = beside_idle_capacity(
        group("a"), group("b", 3), nodes=[node(f"n{each}", gpu=1) for each in range(6)]
    )
    for number in range(6):
        world.add("a", gpu=1, on=f"n{number}", owner=job("xy"[number % 2]))
    world.add("b", 3, gpu=1)
    assert [victim.pod.owner.uid for plan in world.plan() for victim in plan.victims] == ["y"] * 3


@pytest.mark.parametrize(("least", "is_protected", "evictions"), [(0, False, 3), (1, False, 0), (1, True, 0)])
def test_an_owner_goes_only_with_all_that_it_owns_and_if_they_all_borrow(least, is_protected, evictions):
    world = beside_idle_capacity(group("a", least), group("b", 8))
    [driver] = world.add("a", gpu=1, on="n")
    world.add("a", gpu=1, on="elsewhere", owner=owned_by(driver))
    world.add("a", gpu=1, on="elsewhere", owner=owned_by(driver), non_preemptible=is_protected)
    world.add("b", gpu=8)
    assert sum(len(plan.victims) for plan in world.plan()) == evictions


def test_guaranteed_gpus_are_not_lost_with_a_driver_that_borrows_cpu():
    world = beside_idle_capacity(both("a", gpu=8), both("b", cpu=8))
    [driver] = world.add("a", cpu=2, on="n")
    world.add("a", 8, gpu=1, on="elsewhere", owner=owned_by(driver))
    world.add("b", cpu=8)
    assert world.plan() == []


@pytest.mark.parametrize(("theirs", "evictions"), [(group("b", 8, resource="cpu"), 0), (both("b", 8, 8), 4)])
def test_guaranteed_pods_go_with_their_owner_only_for_a_resource_that_may_be_claimed(theirs, evictions):
    """Group a does not count GPUs, so it borrows them all. That gives a claim only to a group with a min of them."""
    world = beside_idle_capacity(group("a", 3, resource="cpu"), theirs)
    [driver] = world.add("a", cpu=1, gpu=8, on="n")
    world.add("a", 3, cpu=1, gpu=1, on="elsewhere", owner=owned_by(driver))
    world.add("b", cpu=1, gpu=8)
    assert sum(len(plan.victims) for plan in world.plan()) == evictions


def test_a_grace_period_is_cut_even_if_the_pod_is_being_deleted_already():
    world = beside_idle_capacity(group("a"), group("b", 8), max_grace=100)
    running, deleted = world.add("a", 2, gpu=4, on="n", grace_period=86400)
    world.terminate(deleted)
    world.add("b", 2, gpu=4)
    plans = [
        (victim.pod.uid, victim.grace_period, plan.free_at)
        for plan in world.plan()
        for victim in plan.victims
    ]
    assert plans == [(deleted.uid, 100, 100), (running.uid, 100, 100)]


@pytest.mark.parametrize("seconds", [-1, 0, 0.5])
def test_max_grace_is_at_least_a_second(seconds):
    with pytest.raises(InvalidError, match=f"max_grace cannot be {seconds}:"):
        Engine(Options(max_grace=seconds))


def test_two_preemptions_at_once_do_not_take_a_group_below_its_min():
    world = beside_idle_capacity(group("a", 7), group("b"))
    running, (first, second) = world.add("a", 8, gpu=1, on="n"), world.add("b", 2, gpu=1, priority=9)
    review = world.manager.review_preemption(first, {"n": [running[0].uid]})
    world.manager.expect_preemption(first, review.accepted.values())
    assert list(review.accepted) == ["n"]
    for _ in ("before the watch shows the first victim terminating", "and after"):
        assert world.manager.review_preemption(second, {"n": [running[1].uid]}).vetoed == {
            "n": Veto.GUARANTEED
        }
        world.terminate(running[0])


def test_the_scheduler_may_not_preempt_into_the_room_that_reclaim_has_freed():
    world = beside_idle_capacity(group("a"), group("b", 8))
    [victim], _ = world.add("a", gpu=8, on="n"), world.add("b", gpu=8)
    world.reclaim()
    urgent = world.create(replace(victim, node_name="", priority=9))
    assert world.manager.review_preemption(urgent, {"n": [victim.uid]}).vetoed == {"n": Veto.KEPT}


def test_the_scheduler_preempts_nothing_more_for_a_pod_that_reclaim_has_made_room_for():
    world = beside_idle_capacity(group("a"), group("b", 8), nodes=[node(name, gpu=4) for name in "nm"])
    [older], _ = (world.add("a", gpu=4, on=name) for name in "nm")
    [urgent] = world.add("b", gpu=4, priority=9)
    world.reclaim()
    assert world.manager.review_preemption(urgent, {"n": [older.uid]}).vetoed == {"n": Veto.IN_VAIN}


def test_a_claimant_that_the_scheduler_might_have_preempted_has_run_no_lap():
    world = beside_idle_capacity(group("a"), group("b", 8))
    world.recreates = False
    world.add("a", 8, gpu=1, on="n")
    for _ in range(5):
        [claimant] = world.add("b", gpu=1)
        assert world.reclaim()
        world.advance(world.now + 30)
        world.schedule()
        world.manager.expect_preemption(replace(claimant, uid="urgent", priority=9), [[claimant]])


def test_claims_that_go_round_in_a_circle_pause_for_ever_longer():
    """x takes the node from y by its parent's cpu, z takes it from x by its own, and y from z by its GPUs."""
    specs = [dataclasses.replace(both("p", cpu=4), is_parent=True), group("y", 2)]
    specs += [dataclasses.replace(each, parent="p") for each in (both("x"), both("z", cpu=4))]
    world = beside_idle_capacity(*specs, nodes=[node("n", gpu=2, cpu=4)])
    world.add("y", 2, gpu=1, cpu=1, on="n")
    world.add("x", cpu=4)
    world.add("z", gpu=1, cpu=1)
    counts = []
    for hours in (0.5, 12, 24):
        world.settle(until=hours * 3600)
        counts.append(len(world.evicted))
    assert 8 < counts[0] < 25
    assert counts[2] - counts[1] <= 8


@pytest.mark.parametrize("nodes", [1, 40])
def test_a_plan_that_leaves_every_group_its_min_is_taken_although_it_hurts_more_workloads(nodes):
    world = beside_idle_capacity(
        group("a", 8 * nodes - 4, 999),
        group("b", 4),
        nodes=[node(f"n{each}", gpu=8) for each in range(nodes)],
    )
    world.add("a", 2, gpu=3, on="n0", owner=job("large"))
    world.add("a", 2, gpu=1, on="n0", owner=job("small"))
    for number in range(1, nodes):
        world.add("a", gpu=8, on=f"n{number}")
    world.add("b", gpu=4)
    assert sorted(victim.pod.requests.amounts["gpu"] for victim in world.plan()[0].victims) == [1, 3]
