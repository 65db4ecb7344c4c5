"""A pod that is stopped before a head can start may use what is kept for the head, and does not delay it."""

import math
import os
import random

import pytest
from msgspec.structs import replace

from quota import ResourceList
from quota.elastic import Flavor, Lifetime, QuotaSpec
from quota.elastic.engine import no_disruption_budgets, wording
from quota.elastic.explain.findings import Owner
from quota.elastic.model.order import Tier
from quota.elastic.queue import head_starts, heads
from quota.steps import finish
from tests.support.gang_world import GangWorld, nodes
from tests.support.reclaim_world import group, node

HOUR = 3600
SEEDS = range(int(os.environ.get("FAIRWEIR_TEST_FORECASTS", "24")))


def limit(hours):
    return Lifetime(active_deadline=hours * HOUR)


def flavored(*specs, **options):
    """Nodes have the label `model`. GPUs are counted by flavor, since a group names one."""
    names_one = QuotaSpec("idle", max=ResourceList({"gpu": 100, "gpu@h": 1}))
    flavors = [Flavor(each, node_labels={"model": each}) for each in "hx"]
    return GangWorld(*specs, names_one, flavors=flavors, **options)


def reserved(*specs, ends, **options):
    """Each 8-GPU node runs a 4-GPU pod of `a`, and an 8-GPU pod of `a` is the head."""
    world = GangWorld(*specs or [group("a")], nodes=nodes(len(ends)), reserve_after=0, **options)
    for number, lifetime in enumerate(ends):
        world.add("a", on=f"n{number}", gpu=4, lifetime=lifetime)
    [world.head] = world.add("a", gpu=8)
    world.wait(1)
    return world


def starts(world, quota="a", gpu=4, **fields):
    [pod] = world.add(quota, gpu=gpu, **fields)
    return pod.uid in world.follow_turns()


def start_of(world, pod):
    world.run_pass()
    return finish(world.manager.expect_starts(None)).of(pod.uid).at


@pytest.mark.parametrize("gates", [False, True])
@pytest.mark.parametrize(
    ("lifetime", "passes"),
    [
        (Lifetime(active_deadline=3 * HOUR - 31), True),
        (Lifetime(active_deadline=3 * HOUR - 30), False),
        (Lifetime(expected_duration=60), False),
        (Lifetime(expected_duration=60, deadline_at=4 * HOUR), False),
        (Lifetime(active_deadline=4 * HOUR, expected_duration=60), False),
        (None, False),
    ],
)
def test_a_pod_passes_if_its_deadline_and_grace_period_end_before_the_head_can_start(lifetime, passes, gates):
    world = reserved(ends=[limit(3)], gates=gates)
    assert starts(world, lifetime=lifetime) == passes
    assert start_of(world, world.head) == 3 * HOUR


@pytest.mark.parametrize(
    ("blocker", "passes"),
    [
        (None, False),
        (Lifetime(expected_duration=3 * HOUR), False),
        (Lifetime(active_deadline=3 * HOUR, expected_duration=HOUR), False),
        (Lifetime(active_deadline=9 * HOUR, deadline_at=3 * HOUR), True),
    ],
)
def test_what_the_head_waits_for_needs_a_deadline_and_is_expected_as_early_as_it_says(blocker, passes):
    assert starts(reserved(ends=[blocker]), lifetime=limit(2)) == passes


@pytest.mark.parametrize("backfill", [False, True])
def test_the_head_keeps_its_node_from_others_while_short_pods_have_its_quota(backfill):
    world = reserved(group("a", 16), group("b"), ends=[limit(3), limit(9)], backfill=backfill)
    assert [starts(world, lifetime=limit(1)) for _ in range(3)] == [True, True, False]
    head = world.state.reservations.heads["a"]
    assert (head.node, head.since) == ("n0", 1)
    assert start_of(world, world.head) == 3 * HOUR


def test_another_groups_short_pod_uses_the_node_and_its_long_one_does_not():
    world = reserved(group("a", 16), group("b"), ends=[limit(3), limit(9)], backfill=True)
    assert starts(world, "b")
    assert [starts(world, "b"), starts(world, "b", lifetime=limit(2))] == [False, True]


def test_a_head_that_could_start_sooner_on_another_node_lets_only_shorter_pods_pass():
    world = reserved(group("a", 0, 16), ends=[limit(9), limit(1)])
    assert world.state.reservations.heads["a"].node == "n0"
    assert [starts(world, lifetime=limit(5)), starts(world, lifetime=limit(0.5))] == [False, True]
    assert start_of(world, world.head) == HOUR


@pytest.mark.parametrize(("others", "passes"), [(64, True), (300, False)])
def test_however_many_pods_end_first_no_pod_passes_for_longer_than_another_node_may_take(others, passes):
    world = GangWorld(group("a", 0, 16), group("b"), nodes=[*nodes(2), node("c", cpu=1000)], reserve_after=0)
    for name, hours in (("n0", 9), ("n1", 1)):
        world.add("a", on=name, gpu=4, lifetime=limit(hours))
    world.add("b", others, on="c", cpu=1, lifetime=Lifetime(expected_duration=600))
    [head] = world.add("a", gpu=8)
    world.wait(1)
    assert [starts(world, lifetime=limit(5)), starts(world, lifetime=limit(0.5))] == [False, passes]
    assert start_of(world, head) == HOUR


def test_a_pod_on_another_node_that_has_outrun_its_estimate_still_ends_by_its_deadline():
    world = GangWorld(group("a", 0, 16), nodes=nodes(2), reserve_after=0)
    world.add("a", on="n0", gpu=4, lifetime=limit(9))
    late = Lifetime(expected_duration=60, active_deadline=2 * HOUR)
    world.add("a", on="n1", gpu=4, lifetime=late, started=-HOUR)
    world.add("a", gpu=8)
    world.wait(1)
    assert [starts(world, lifetime=limit(5)), starts(world, lifetime=limit(0.5))] == [False, True]


@pytest.mark.parametrize(("on", "lifetime"), [("n0", limit(9)), ("n1", limit(9)), ("n1", None)])
def test_no_pod_passes_for_longer_than_a_pod_that_is_being_deleted_takes_to_go(on, lifetime):
    world = GangWorld(group("a", 8, 8), group("b"), nodes=nodes(2), reserve_after=0)
    pods = {
        name: world.add("b", on=name, gpu=4, lifetime=lifetime if name == on else limit(9))[0]
        for name in world.nodes
    }
    [head] = world.add("a", gpu=8)
    world.wait(1)
    assert world.state.reservations.heads["a"].starts_at == 9 * HOUR
    world.terminate(pods[on])
    world.run_pass()
    assert world.state.reservations.heads["a"].starts_at == 31
    assert not starts(world, lifetime=limit(8))
    assert start_of(world, head) == 31


def heads_on_nodes(count):
    """Each group's head waits for a node of its own, and `other` has two pods on one more."""
    names = [f"g{number}" for number in range(count)]
    specs = [*(group(name, 8, 8) for name in names), group("other")]
    world = GangWorld(*specs, nodes=nodes(count + 1), reserve_after=0)
    for number in range(count):
        world.add("other", on=f"n{number}", gpu=4, lifetime=limit(3))
    world.last = world.add("other", 2, on=f"n{count}", gpu=4, lifetime=limit(9))
    for name in names:
        world.add(name, gpu=8)
    world.wait(1)
    return world


def test_heads_are_not_chosen_again_when_a_pod_ends_that_leaves_their_starts_alone(monkeypatch):
    world, looked_at, reserve = heads_on_nodes(4), [], heads.Heads.reserve
    monkeypatch.setattr(heads.Heads, "reserve", lambda *it: looked_at.append(it[1].group) or reserve(*it))
    world.delete(world.last[0])
    world.run_pass()
    assert looked_at == []
    world.put(replace(world.last[1], lifetime=limit(1)))
    world.run_pass()
    assert [each.starts_at for each in world.state.reservations.heads.values()] == [HOUR] * 4


def test_heads_past_the_most_let_no_pod_pass(monkeypatch):
    monkeypatch.setattr(head_starts, "_MOST_HEADS", 2)
    starts_at = [each.starts_at for each in heads_on_nodes(3).state.reservations.heads.values()]
    assert sorted(starts_at) == [-math.inf, 3 * HOUR, 3 * HOUR]


def test_once_a_pod_has_ended_early_the_head_is_expected_sooner():
    world = GangWorld(group("a"), group("b"), nodes=nodes(1), reserve_after=0)
    [long], _ = (world.add("a", on="n0", gpu=2, lifetime=limit(hours)) for hours in (9, 1))
    world.add("a", gpu=8)
    world.wait(1)
    world.delete(long)
    assert [starts(world, lifetime=limit(5)), starts(world, lifetime=limit(0.5))] == [False, True]


def test_a_waiting_pod_passes_once_the_last_pod_without_a_deadline_has_gone():
    world = GangWorld(group("a", 8), group("b"), nodes=nodes(1), reserve_after=0, backfill=True)
    [unknown], _ = (world.add("b", on="n0", gpu=2, lifetime=each) for each in (None, limit(3)))
    world.add("a", gpu=8)
    assert not starts(world, gpu=1, lifetime=limit(1))
    world.delete(unknown)
    assert len(world.follow_turns()) == 1


def test_a_stream_of_short_pods_ends_before_the_head_is_due():
    world = reserved(ends=[limit(3)])
    passed = []
    while starts(world, lifetime=limit(0.9)):
        passed.append(world.now)
        world.wait(0.9 * HOUR)
        world.delete(world.running("a")[-1])
    assert len(passed) == 3


@pytest.mark.parametrize("gates", [False, True])
def test_a_short_pod_that_takes_the_head_past_its_max_does_not_shut_out_the_next(gates):
    """The first one's end cures the max, but the head still lacks its flavor then."""
    specs = group("p", 10, 14, is_parent=True), group("a", 8, 14, parent="p"), group("b", 2, 14, parent="p")
    machines = [*nodes(1, prefix="h", model="h"), *nodes(1, 6, prefix="x", model="x")]
    world = flavored(*specs, nodes=machines, reserve_after=0, gates=gates)
    world.state.evicts = True
    world.add("b", on="x0", gpu=2)
    world.add("a", on="h0", gpu=4, lifetime=limit(3))
    [head] = world.add("a", gpu=8)
    world.wait(1)
    assert starts(world, gpu=3, lifetime=limit(1))
    assert [starts(world, gpu=1, lifetime=limit(hours)) for hours in (4, 2)] == [False, True]
    assert start_of(world, head) == 3 * HOUR


def test_nor_does_it_where_the_max_hides_a_lower_runtime():
    world = GangWorld(group("a", 0, 10), group("b", 8), nodes=nodes(2), reserve_after=0)
    world.add("b", on="n1", gpu=8)
    world.add("a", on="n0", gpu=2, lifetime=limit(3))
    [head] = world.add("a", gpu=8)
    world.wait(1)
    assert [starts(world, gpu=2, lifetime=limit(hours)) for hours in (1, 4, 2)] == [True, False, True]
    assert start_of(world, head) == 3 * HOUR


def test_a_gang_passes_only_if_every_member_is_short_and_a_gang_that_is_the_head_lets_pods_pass():
    world = GangWorld(group("a"), nodes=nodes(2), reserve_after=0)
    for name, hours in (("n0", 1), ("n1", 3)):
        world.add("a", on=name, gpu=4, lifetime=limit(hours))
    [head, _] = world.gang("a", "large", 2, gpu=8)
    _, second = world.gang("a", "small", 2, gpu=4, lifetime=limit(2))
    world.put(replace(second, lifetime=None))
    assert world.follow_turns() == []
    world.put(second)
    assert world.start() == {"a": 2, "small": 2}
    assert start_of(world, head) == 3 * HOUR


def test_without_nodes_a_short_pod_uses_the_heads_quota():
    world = GangWorld(group("a", 0, 8), capacity={"gpu": 100}, reserve_after=0)
    world.add("a", on="pool", gpu=4, lifetime=limit(3))
    world.add("a", gpu=8)
    world.wait(1)
    assert [world.ask(world.add("a", gpu=4, lifetime=limit(n))[0]).fits for n in (4, 2)] == [False, True]


@pytest.mark.parametrize("evicts", [False, True])
def test_no_pod_passes_a_head_that_reclaim_may_start_sooner(evicts):
    world = GangWorld(group("a", 8), group("b"), nodes=nodes(1), reserve_after=0, after=30)
    world.state.evicts = evicts
    world.add("b", on="n0", gpu=4, lifetime=limit(3))
    world.add("a", gpu=8)
    world.wait(1)
    assert starts(world, lifetime=limit(1)) != evicts


def test_a_short_pod_evicts_nobody_to_get_past_a_head():
    world = GangWorld(group("a", 8, 8), group("b"), nodes=nodes(1), reserve_after=0)
    for name in "ab":
        world.add(name, on="n0", gpu=4, lifetime=limit(3))
    world.add("a", gpu=8)
    world.wait(1)
    world.add("a", gpu=4, lifetime=limit(1))
    assert world.reclaim() == []


def test_explain_says_how_short_a_pod_has_to_be():
    world = reserved(ends=[limit(3)])
    [pod] = world.add("a", gpu=4)
    explainer = world.manager.explainer(lambda each: Owner("Pod", each.key))
    *_, kept = wording.details(
        finish(explainer.explain(pod, None, no_disruption_budgets, math.inf)), "off", False
    )
    assert kept.endswith("if its activeDeadlineSeconds and grace period come to at most 2h59m59s.")


def untidy(seed, has_flavors=False):
    """All that runs has a deadline, and a large pod or a gang of `a` is the head."""
    rng = random.Random(seed)
    specs = [group("p", 16, rng.choice([16, 100]), is_parent=True), group("b", parent="p"), group("c")]
    specs.append(group("a", 12, rng.choice([12, 16, 100]), parent="p"))
    machines = [*nodes(1, prefix="h", model="h"), *nodes(rng.randint(2, 4) - 1, prefix="x", model="x")]
    make = flavored if has_flavors else GangWorld
    world = make(*specs, nodes=machines, reserve_after=0, backfill=seed % 2, seed=seed)
    for name in world.nodes:
        for gpu in rng.choice([[1], [2, 1], [4, 2], [4, 4], [1, 1, 1]]):
            world.add(rng.choice("aabc"), on=name, gpu=gpu, lifetime=limit(rng.uniform(1, 9)))
    world.head = (world.gang("a", "large", 2, gpu=6) if seed % 3 == 0 else world.add("a", gpu=8))[0]
    world.wait(1)
    return world


@pytest.mark.parametrize("has_flavors", [False, True])
def test_in_untidy_clusters_no_pod_that_passes_a_head_delays_it(has_flavors):
    passed = 0
    for seed in SEEDS:
        world = untidy(seed, has_flavors)
        rng, expected = world.rng, start_of(world, world.head)
        for _ in range(8 * bool(expected and expected > world.now)):
            [pod] = world.add("a", gpu=rng.choice([1, 2, 4]))
            if world.ask(pod).fits:
                world.delete(pod)
                continue
            world.put(replace(pod, lifetime=limit(rng.uniform(0.1, 5))))
            passed += bool(world.follow_turns())
            if not world.pods[pod.uid].node_name:
                world.delete(pod)
        assert start_of(world, world.head) == expected, seed
    assert passed > len(SEEDS)


def test_whatever_else_waits_a_head_starts_by_the_time_that_its_first_nodes_drain():
    checked = 0
    for seed in SEEDS:
        world = untidy(seed)
        rng, head = world.rng, world.state.reservations.heads.get("a")
        if head and head.node and head.tier is Tier.WITHIN_MIN:
            drained = max(
                world.state.pods.endings.at[it.uid]
                for it in world.pods.values()
                if it.node_name in head.nodes
            )
            for _ in range(12):
                world.add(rng.choice("aabc"), gpu=rng.choice([1, 2, 4]), lifetime=limit(rng.uniform(0.1, 9)))
            assert start_of(world, world.head) <= drained, seed
            checked += 1
    assert checked > len(SEEDS) // 8
