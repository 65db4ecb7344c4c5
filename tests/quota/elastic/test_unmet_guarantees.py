"""What waiting pods ask for within an effective min, whatever keeps them from it."""

import pytest

from quota import ResourceList
from quota.elastic import QuotaPod, QuotaSpec
from quota.elastic.model.placement import Placement
from quota.elastic.state import unmet as rule
from quota.objects.meta import Labels
from quota.steps import finish
from tests.support.reclaim_world import World, group, node


def unmet(world):
    view = world.manager.view
    return finish(view.unmet_guarantees(finish(view.unplaced_pods())))


def cluster(*specs, **second):
    """Two nodes of 8 GPUs, of which only `one` is fast."""
    return World(
        *specs, nodes=[node("one", {"kind": "fast"}, gpu=8, cpu=64), node("two", gpu=8, cpu=64, **second)]
    )


def needs(kind):
    return Placement(node_selector=Labels({"kind": kind}))


def test_idle_capacity_in_the_wrong_place_leaves_it_unmet_though_nobody_is_over_its_runtime():
    world = cluster(group("a", 4), group("b", 4))
    world.add("a", gpu=8, on="one")
    world.add("b", gpu=4, placement=needs("fast"))
    assert world.manager.get_quota("a").runtime == ResourceList(gpu=8)
    assert unmet(world) == {("b", "gpu"): 4}


@pytest.mark.parametrize(("in_service", "amount"), [(True, 8), (False, 4)])
def test_a_dead_node_leaves_it_unmet_as_far_as_the_pool_still_covers_it(in_service, amount):
    world = cluster(group("a", 8), group("b", 8), ready=False, in_service=in_service)
    world.add("a", gpu=8, on="one")
    world.add("b", 2, gpu=4)
    assert unmet(world) == {("b", "gpu"): amount}


@pytest.mark.parametrize(
    ("gpu_min", "cpu_min", "expected"), [(8, 1, {("b", "gpu"): 4}), (1, 8, {})], ids=["gpu", "cpu"]
)
def test_a_pod_within_only_some_mins_counts_for_those_that_its_nodes_lack(gpu_min, cpu_min, expected):
    spec = QuotaSpec("b", min=ResourceList(gpu=gpu_min, cpu=cpu_min), max=ResourceList(gpu=99, cpu=99))
    world = cluster(group("a"), spec)
    world.add("a", gpu=8, on="one")
    world.add("b", gpu=4, cpu=2, placement=needs("fast"))
    assert unmet(world) == expected
    assert bool(world.plan()) == bool(expected)


def test_it_is_unmet_until_a_disruption_budget_lets_the_borrower_go():
    world = cluster(group("a", 8), group("b", 8))
    world.budgets["a"] = 0
    for name in ("one", "two"):
        world.add("a", gpu=8, on=name)
    world.add("b", gpu=8)
    world.settle(until=100)
    assert unmet(world) == {("b", "gpu"): 8}
    del world.budgets["a"]
    world.settle()
    assert unmet(world) == {}


def test_default_group_pods_in_the_way_leave_it_unmet():
    world = cluster(group("b", 8))
    for name in ("one", "two"):
        world.add("", gpu=1, on=name)
    world.add("b", gpu=8)
    assert unmet(world) == {("b", "gpu"): 8}


def test_a_pod_that_no_node_accepts_counts_although_it_is_no_demand():
    world = cluster(group("b", 8))
    world.add("b", gpu=2, placement=needs("absent"))
    assert not world.manager.get_quota("b").request
    assert unmet(world) == {("b", "gpu"): 2}


@pytest.mark.parametrize(
    ("used", "waiting", "expected"),
    [(3, [1, 2], 3), (3, [4, 4], 5), (3, [6, 1], 1), (3, [6], None), (8, [1], None), (3, [], None)],
)
def test_only_pods_that_fit_what_is_left_of_the_min_count_and_only_up_to_that(used, waiting, expected):
    world = cluster(group("b", 8))
    world.add("b", gpu=used, on="one")
    for size in waiting:
        world.add("b", gpu=size)
    assert unmet(world).get(("b", "gpu")) == expected


def test_a_pod_that_waits_beyond_its_gpu_min_is_no_unmet_cpu_guarantee():
    world = cluster(QuotaSpec("b", min={"gpu": 2, "cpu": 32}, max={"gpu": 8, "cpu": 64}))
    world.add("b", gpu=4, cpu=1)
    assert unmet(world) == {}
    world.add("b", gpu=1, cpu=3)
    assert unmet(world) == {("b", "gpu"): 1, ("b", "cpu"): 3000}


@pytest.mark.parametrize("pod", [{"cpu": 5}, {"schedulable": False}, {"terminates_at": 9.0}])
def test_pods_that_are_refused_for_ever_or_are_not_being_placed_do_not_count(pod):
    world = cluster(QuotaSpec("b", min={"gpu": 8}, max={"gpu": 8, "cpu": 4}))
    world.add("b", gpu=1)
    world.add("b", gpu=2, **pod)
    assert unmet(world) == {("b", "gpu"): 1}


def test_a_pod_that_may_not_use_the_group_that_it_names_does_not_count_in_its_own():
    specs = group("home", 4, namespaces=("ml",)), group("other", 4)
    world = World(*specs, nodes=[node("one", gpu=8)], restrict_namespaces=True)
    world.add("other", gpu=1, namespace="ml")
    assert unmet(world) == {}


def test_each_ancestor_is_judged_by_its_own_min():
    children = group("x", 2, parent="top"), group("y", 0, parent="top")
    world = cluster(group("top", 8, is_parent=True), *children)
    world.add("x", gpu=2)
    world.add("y", gpu=3)
    assert unmet(world) == {("x", "gpu"): 2, ("top", "gpu"): 5}


@pytest.mark.parametrize(("ceiling", "pod"), [(2, {}), (8, {"non_preemptible": True})])
def test_a_parent_owes_nothing_to_a_pod_that_its_own_groups_limit_holds_back(ceiling, pod):
    world = cluster(group("top", 8, is_parent=True), group("x", 2, ceiling, parent="top"))
    world.add("x", gpu=2, on="one", **pod)
    world.add("x", gpu=1, **pod)
    assert unmet(world) == {}


def test_a_sibling_that_fills_the_parents_max_leaves_it_unmet():
    children = group("x", 4, 8, parent="top"), group("y", 4, 8, parent="top")
    world = cluster(group("top", 8, 8, is_parent=True), *children)
    world.add("x", gpu=8, on="one")
    world.add("y", gpu=4)
    assert unmet(world) == {("y", "gpu"): 4}


def test_alike_pods_are_judged_once_with_pauses_in_which_their_group_may_go(monkeypatch):
    world = World(group("a", 4), group("b", 4), capacity={"gpu": 8})
    view, requests, judged = world.manager.view, ResourceList(gpu=1), []
    for number in range(50_000):
        world.manager.apply_pod(QuotaPod(f"pod-{number}", quota="b" if number else "a", requests=requests))
    within_min = rule.within_min
    monkeypatch.setattr(rule, "within_min", lambda *given: judged.append(given) or within_min(*given))
    steps = view.unmet_guarantees(finish(view.unplaced_pods()))
    for _ in range(40):
        next(steps)
    world.manager.delete_quota("a")
    assert (finish(steps), len(judged)) == ({("b", "gpu"): 4}, 1)
