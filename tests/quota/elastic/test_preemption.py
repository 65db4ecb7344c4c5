"""Which of kube-scheduler's own preemptions may go ahead."""

import pytest
from msgspec.structs import replace

from quota import ResourceList
from quota.elastic import DEFAULT, Flavor, QuotaPod
from quota.elastic.model.pod import SYSTEM_CRITICAL_PRIORITY
from quota.elastic.reclaim.preemption import Veto
from quota.objects.meta import OwnerReference
from tests.support.reclaim_world import World, group, node

CONTROLLER = OwnerReference(kind="ReplicaSet", name="web", uid="web")


def cluster(*specs, **options):
    return World(*specs, nodes=[node("n1", gpu=4), node("n2", gpu=4)], **options)


def accepted(world, pod, **victims):
    review = world.manager.review_preemption(
        pod, {name: [v.uid for v in pods] for name, pods in victims.items()}
    )
    return list(review.accepted)


def test_a_node_is_dropped_where_quota_would_refuse_the_pod_anyway():
    world = cluster(group("a", 0, 4), group("b"))
    own, others = world.add("a", 4, gpu=1, on="n1"), world.add("b", 4, gpu=1, on="n2")
    [pod] = world.add("a", gpu=2, priority=9)
    assert accepted(world, pod, n1=own[:2], n2=others[:2]) == ["n1"]
    assert accepted(world, pod, n1=own[:1]) == []


def test_borrowed_use_may_be_taken_and_a_guaranteed_share_may_not():
    world = cluster(group("a", 2), group("b", 2), group("c", 4))
    borrowed, guaranteed = world.add("b", 4, gpu=1, on="n1"), world.add("c", 4, gpu=1, on="n2")
    unknown = QuotaPod("new", quota="a", requests=ResourceList(gpu=2), priority=9)
    assert accepted(world, unknown, n1=borrowed[:2], n2=guaranteed[:2]) == ["n1"]
    assert accepted(world, unknown, n1=borrowed[:3]) == []
    [ungrouped] = world.add(DEFAULT, gpu=1, priority=9)
    assert accepted(world, ungrouped, n1=borrowed[:1], n2=guaranteed[:1]) == ["n1"]


@pytest.mark.parametrize(
    "flavors", [[], [Flavor("any", node_labels={"model": "any"})]], ids=["plain", "flavored"]
)
@pytest.mark.parametrize(("least", "nodes"), [(1, ["n"]), (2, [])])
def test_a_pod_that_is_charged_nothing_goes_only_if_its_group_stays_above_its_min(least, nodes, flavors):
    gpus = "example.com/gpu"
    specs = group("a", 2, resource=gpus), group("b", least, resource=gpus)
    world = World(*specs, nodes=[node("n", {"model": "any"}, cpu=4, **{gpus: 4})], flavors=flavors)
    _, borrowed, uncharged = (
        world.create(QuotaPod("", quota="b", requests=ResourceList(each), node_name="n"))
        for each in ({gpus: 2}, {gpus: 2}, {"cpu": 4})
    )
    pod = world.create(QuotaPod("", quota="a", requests=ResourceList({gpus: 2, "cpu": 4}), priority=9))
    assert accepted(world, pod, n=[borrowed, uncharged]) == nodes


def test_a_non_preemptible_pod_goes_only_for_a_system_critical_one_or_if_it_is_leaving():
    world = cluster(group("a", 4, 4))
    victims = world.add("a", gpu=4, on="n1", non_preemptible=True)
    [pod], [critical] = (world.add("a", gpu=4, priority=each) for each in (9, SYSTEM_CRITICAL_PRIORITY))
    assert (accepted(world, pod, n1=victims), accepted(world, critical, n1=victims)) == ([], ["n1"])
    world.terminate(victims[0])
    assert accepted(world, pod, n1=victims) == ["n1"]


def test_a_nominees_node_is_dropped():
    world = cluster(group("a"), group("b", 4))
    first, second = world.add("a", gpu=4, on="n1"), world.add("a", gpu=4, on="n2")
    world.add("b", gpu=4)
    world.reclaim()
    world.advance(30)
    [pod] = world.add("a", gpu=1, priority=9)
    assert world.evicted == [second[0].uid]
    assert accepted(world, pod, n1=first, n2=first) == ["n1"]


@pytest.mark.parametrize(
    ("quota", "options", "owner", "would_run"),
    [
        ("small", {}, None, False),
        ("small", {"backfill": True}, None, False),
        ("unknown", {"backfill": True}, None, False),
        ("borrower", {}, CONTROLLER, False),
        ("borrower", {}, None, True),
        ("borrower", {"backfill": True}, CONTROLLER, True),
        ("borrower", {"backfill": True, "queue": False}, CONTROLLER, False),
        (DEFAULT, {}, CONTROLLER, True),
    ],
)
def test_a_critical_pod_preempts_just_where_the_filter_then_passes_it(quota, options, owner, would_run):
    world = cluster(group("small", 0, 1), group("borrower"), group("web", 8), **{"queue": True} | options)
    world.add("web", 4, gpu=1, on="n2", owner=owner)
    victims = world.add("web", 4, gpu=1, on="n1", owner=owner)[:2]
    [pod] = world.add(quota, gpu=2, priority=SYSTEM_CRITICAL_PRIORITY)
    review = world.manager.review_preemption(pod, {"n1": [each.uid for each in victims]})
    assert review.vetoed == ({} if would_run else {"n1": Veto.IN_VAIN})

    for each in victims:
        world.terminate(each)
    pod = world.put(replace(pod, nominated_node="n1"))
    world.add("web", 2 if owner else 0, gpu=1, owner=owner)
    world.advance(30)
    assert world.manager.reserve(pod, world.now).fits == would_run


def test_a_critical_pod_of_a_full_group_may_preempt_only_what_frees_its_quota():
    world = cluster(group("a", 4, 4), group("b", 4), backfill=True)
    own, others = world.add("a", 4, gpu=1, on="n1"), world.add("b", 4, gpu=1, on="n2")
    [pod] = world.add("a", gpu=2, priority=SYSTEM_CRITICAL_PRIORITY)
    assert accepted(world, pod, n1=own[:2], n2=others[:2]) == ["n1"]
