"""What a refusal says."""

import pytest

from quota import ResourceList as R
from quota.elastic import DEFAULT, SYSTEM, QuotaPod, QuotaSpec, Reason
from quota.elastic.model.decision import Decision, Shortfall
from tests.support.reclaim_world import World, group, node

NEVER = "quota group a can never fit this pod: it would exceed "


def ask(world, quota="a", *, namespace="", non_preemptible=False, **requests):
    pod = QuotaPod(
        "new", namespace=namespace, quota=quota, requests=R(requests), non_preemptible=non_preemptible
    )
    decision = world.manager.pre_filter(pod)
    return decision.reason, decision.message


@pytest.mark.parametrize("used", [4, 5, 6])
def test_a_full_share_is_named_without_live_figures(used):
    world = World(group("a"), group("b"), capacity={"gpu": 8})
    world.add("a", used, gpu=1, on="pool")
    world.add("b", 8, gpu=1)
    assert ask(world, gpu=1) == (
        Reason.OVER_RUNTIME,
        "quota group a would exceed its runtime (current share) for gpu",
    )


def test_a_full_max_is_named_with_its_owner():
    world = World(
        group("p", 4, 4, is_parent=True),
        group("a", 2, 2, parent="p"),
        group("b", parent="p"),
        capacity={"gpu": 99},
    )
    world.add("b", 4, gpu=1, on="pool")
    assert ask(world, gpu=1) == (Reason.OVER_MAX, "quota group a would exceed p's max for gpu (4)")
    world.add("a", 2, gpu=1, on="pool")
    assert ask(world, gpu=1) == (Reason.OVER_MAX, "quota group a would exceed its max for gpu (2)")


def test_non_preemptible_pods_stay_within_min():
    world = World(group("a", 2), capacity={"gpu": 99})
    world.add("a", 2, gpu=1, on="pool", non_preemptible=True)
    limit = "its min for gpu (2), which non-preemptible pods must stay within"
    assert ask(world, gpu=1, non_preemptible=True) == (Reason.OVER_MIN, f"quota group a would exceed {limit}")
    assert ask(world, gpu=3, non_preemptible=True) == (Reason.LARGER_THAN_MIN, NEVER + limit)
    world.manager.set_capacity(R(gpu=2))
    assert ask(world, gpu=3, non_preemptible=True) == (Reason.LARGER_THAN_MIN, NEVER + limit)


def test_never_is_said_although_another_resource_fails_first():
    world = World(QuotaSpec("a", min=R(cpu=1), max=R(cpu=8, gpu=8)), capacity={"cpu": 8})
    assert ask(world, cpu=9, gpu=1) == (
        Reason.LARGER_THAN_MAX,
        NEVER + "its max for cpu (8); it also lacks gpu for now",
    )
    reason, message = ask(world, cpu=2, gpu=1, non_preemptible=True)
    assert reason is Reason.LARGER_THAN_MIN
    assert message.startswith(NEVER + "its min for cpu (1)")


def test_never_is_said_for_an_ancestors_max():
    world = World(group("p", 0, 4, is_parent=True), group("a", 0, 9, parent="p"), capacity={"gpu": 2})
    assert ask(world, gpu=5) == (Reason.LARGER_THAN_MAX, NEVER + "p's max for gpu (4)")


def test_a_group_with_no_weight_never_goes_past_min_except_by_backfill():
    spec = group("a", 2, shared_weight=R(gpu=0, cpu=1))
    assert ask(World(spec, capacity={"gpu": 9}), gpu=3) == (
        Reason.LARGER_THAN_MIN,
        NEVER + "its min for gpu (2), and a weight of zero cannot borrow",
    )
    assert ask(World(spec, capacity={"gpu": 9}, backfill=True), gpu=3) == (
        Reason.BACKFILL,
        "quota group a borrows idle room past its runtime",
    )


def test_room_that_is_kept_is_named():
    world = World(group("a", 0, 1), capacity={"gpu": 9})
    world.add("a", gpu=1, on="pool")
    world.add("a", gpu=1, priority=1)
    world.reclaim()
    world.advance(30)
    assert ask(world, gpu=1) == (
        Reason.KEPT_FOR_ANOTHER,
        "quota group a must wait: the free gpu is kept for another pod",
    )


def test_a_pod_that_may_not_use_its_group_is_told_why():
    specs = group("a", namespaces=["team"]), group("orphan", parent="gone")
    world = World(*specs, nodes=[node("n", gpu=9)], system_namespaces=frozenset({"sys"}), require_group=True)
    assert ask(world, "x") == (Reason.UNKNOWN_GROUP, "quota group x does not exist")
    assert ask(world, "orphan") == (
        Reason.INVALID_GROUP,
        "quota group orphan is invalid: parent gone does not exist",
    )
    for name in (SYSTEM, DEFAULT):
        assert ask(world, name, namespace="team") == (
            Reason.FORBIDDEN_GROUP,
            f"quota group {name} may not be used from this pod's namespace",
        )
    assert ask(world, "") == (Reason.NO_GROUP, "the pod is in no quota group, and one is required")
    assert ask(world, "", namespace="sys") == ask(world, SYSTEM, namespace="sys") == (Reason.FITS, "")


def test_the_default_groups_max_is_enforced():
    world = World(capacity={"gpu": 9}, default_max=R(gpu=2))
    world.add(DEFAULT, 2, gpu=1, on="pool")
    assert [ask(world, "", gpu=gpu)[0] for gpu in (0, 1, 3)] == [
        Reason.FITS,
        Reason.OVER_MAX,
        Reason.LARGER_THAN_MAX,
    ]


def test_a_limit_is_named_once_for_all_the_resources_that_it_binds():
    def message(*limits):
        shortfalls = tuple(Shortfall(resource, 2, 0, 1, kind) for resource, kind in limits)
        return Decision(False, Reason.OVER_RUNTIME, "a", "a", shortfalls).message.split("exceed ")[1]

    three = [(name, "runtime") for name in ("cpu", "gpu", "memory")]
    assert message(*three) == "its runtime (current share) for cpu, gpu and memory"
    assert message(("gpu", "max"), ("tpu", "max")) == "its max for gpu (1) and tpu (1)"
    assert message(three[0], ("gpu", "max")) == "its runtime (current share) for cpu and its max for gpu (1)"
