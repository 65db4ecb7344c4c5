"""A pod is safe from share claims for its group's `min_runtime`, and from nothing else."""

import math

import pytest

from quota.elastic import Gang, SpecError
from quota.elastic.engine import Veto, no_disruption_budgets, wording
from quota.elastic.explain.findings import Owner
from quota.steps import finish
from tests.support.gang_world import GangWorld, nodes
from tests.support.reclaim_world import group


def cluster(*specs, **options):
    """`a` borrows all 8 GPUs at time 0."""
    world = GangWorld(*specs, nodes=nodes(2, gpu=4), **options)
    world.borrowers = [world.add("a", on=name, gpu=4)[0] for name in ("n0", "n1")]
    world.advance(100)
    return world


@pytest.mark.parametrize("gates", [False, True])
def test_a_share_claim_waits_and_is_due_the_moment_that_the_time_is_up(gates):
    world = cluster(group("a", min_runtime=900), group("b"), gates=gates)
    world.add("b", gpu=4)
    assert world.reclaim() == []
    assert world.manager.next_reclaim_deadline() == 900
    world.advance(899)
    assert world.reclaim() == []
    world.advance(900)
    assert len(world.reclaim()) == 1


def test_a_guarantee_claim_does_not_wait():
    world = cluster(group("a", min_runtime=900), group("b", 4))
    world.add("b", gpu=4)
    assert len(world.reclaim()) == 1


def test_a_claimant_gets_its_guarantee_at_once_and_the_rest_of_its_share_later():
    world = GangWorld(group("a", min_runtime=900), group("b", 2), nodes=nodes(1))
    world.add("a", 8, on="n0", gpu=1, grace_period=1.0)
    world.add("b", 8, gpu=1)
    world.settle(until=800)
    assert len(world.running("b")) == 2
    world.settle()
    assert len(world.running("b")) == 5


def test_nor_does_a_max_or_a_higher_priority_of_the_same_group():
    assert len(cluster(group("a", 0, 4, min_runtime=900)).reclaim()) == 1
    world = cluster(group("a", min_runtime=900))
    world.add("a", gpu=4, priority=9)
    assert len(world.reclaim()) == 1


@pytest.mark.parametrize(("own", "evicted"), [(None, 0), (0, 1), (50, 1)])
def test_a_child_has_its_parents_unless_it_sets_its_own(own, evicted):
    parent = group("p", is_parent=True, min_runtime=900)
    world = cluster(parent, group("a", parent="p", min_runtime=own), group("b"))
    world.add("b", gpu=4)
    assert len(world.reclaim()) == evicted


def test_an_older_pod_goes_in_place_of_a_young_one_and_a_stated_start_counts():
    world = GangWorld(group("a", min_runtime=900), group("b"), nodes=nodes(2, gpu=4))
    [old] = world.add("a", on="n0", gpu=4, started=-1000.0)
    world.add("a", on="n1", gpu=4)
    world.add("b", gpu=4)
    world.reclaim()
    assert world.evicted == [old.uid]


def test_a_gang_is_safe_until_its_youngest_member_has_had_the_time():
    world = GangWorld(group("a", min_runtime=900), group("b"), nodes=nodes(2, gpu=4))
    for name, started in (("n0", -1000.0), ("n1", 0.0)):
        world.add("a", on=name, gpu=4, started=started, gang=Gang("train", 2))
    world.add("b", gpu=4)
    assert world.reclaim() == []
    world.advance(world.manager.next_reclaim_deadline())
    world.reclaim()
    assert (world.now, len(world.evicted)) == (900, 2)


@pytest.mark.parametrize(
    ("min_", "now", "veto"), [(0, 100, Veto.MIN_RUNTIME), (0, 900, None), (4, 100, None)]
)
def test_the_scheduler_may_not_preempt_a_young_pod_but_for_a_guarantee(min_, now, veto):
    world = cluster(group("a", min_runtime=900), group("b", min_))
    world.advance(now)
    [pod] = world.add("b", gpu=4, priority=9)
    assert world.manager.review_preemption(pod, {"n0": [world.borrowers[0].uid]}).vetoed.get("n0") is veto


def test_explain_names_it_and_says_how_long_it_lasts():
    world = cluster(group("a", min_runtime=900), group("b"))
    [pod] = world.add("b", gpu=4)
    explainer = world.manager.explainer(lambda _: Owner("Job", "train"))
    lines = list(
        wording.details(finish(explainer.explain(pod, None, no_disruption_budgets, math.inf)), "on", False)
    )
    why = "a's minRuntime keeps it for another 13m20s, as b's effective min does not cover this pod"
    assert f"Stays: Job train of group a has 4 gpu: {why}." in lines
    assert "Remedy: wait 13m20s, or raise b's min until it covers this pod." in lines


@pytest.mark.parametrize("seconds", [-1, math.inf, math.nan])
def test_it_is_a_finite_time(seconds):
    with pytest.raises(SpecError, match="minRuntime"):
        GangWorld().manager.apply_quota(group("a", min_runtime=seconds))
