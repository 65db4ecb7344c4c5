"""In gate mode a pod is released only into room that it will get, whichever nodes the scheduler picks."""

import random
from collections import Counter

import pytest
from msgspec.structs import replace

from quota import ResourceList
from quota.elastic import Flavor, Gang, QuotaPod, QuotaSpec
from quota.elastic.engine import Cause
from quota.elastic.model.placement import Placement
from quota.objects.meta import Labels, OwnerReference
from quota.objects.node import Taint
from tests.support.gang_world import nodes
from tests.support.gate_world import GateWorld
from tests.support.reclaim_world import group, node
from tests.support.untidy import FlavoredWorld, UntidyWorld

JOB = OwnerReference(kind="Job", name="job", uid="job", controller=True)


def uids(pods):
    return [pod.uid for pod in pods]


def why(world, pod):
    world.run_pass()
    return world.manager.why_gated(pod.uid).message


def test_pods_are_released_in_order_up_to_the_max_and_their_holds_never_expire():
    world = GateWorld(group("a", max_=3), nodes=nodes(2))
    old, urgent = world.add("a", 3, gpu=1), world.add("a", gpu=1, priority=10)
    assert world.release() == uids(urgent + old[:2])
    world.advance(world.now + 10**6)
    assert (world.manager.end_holds(world.now), world.release()) == ([], [])
    world.restart()
    assert (world.release(), why(world, old[2])) == ([], "quota group a would exceed its max for gpu (3)")
    world.delete(old[0])
    assert world.release() == uids(old[2:])


@pytest.mark.parametrize(("second_goes_to", "released"), [("n0", True), ("n1", False)])
def test_a_large_pod_stays_gated_until_the_small_ones_before_it_have_their_nodes(second_goes_to, released):
    world = GateWorld(group("a"), nodes=nodes(2))
    small, [large] = world.add("a", 2, gpu=4), world.add("a", gpu=8)
    assert world.release() == uids(small)
    world.place(small[0].uid, "n0")
    world.place(small[1].uid, second_goes_to)
    assert world.release() == [large.uid] * released


def test_unlike_pods_go_together_where_there_is_room_to_spare():
    world = GateWorld(group("a"), nodes=nodes(1, 16))
    assert [*uids(world.add("a", gpu=4)), *uids(world.add("a", gpu=8))] == world.release()


def test_a_pod_that_no_scheduler_takes_up_delays_others_only_briefly_and_keeps_its_room():
    world = GateWorld(group("a"), nodes=[*nodes(1), node("small", gpu=2)])
    [lost], [other] = world.add("a", gpu=8), world.add("a", gpu=1)
    assert world.release() == [lost.uid]
    world.wait(3)
    assert (world.release(), world.allowed(other.uid)) == ([other.uid], ["small"])


def test_a_namespace_whose_pods_no_scheduler_takes_up_delays_others_only_once():
    world = GateWorld(group("a"), group("b", 8), nodes=[node(f"n{it}", gpu=8, cpu=64) for it in range(9)])
    for number in range(1, 100):
        world.add("a", cpu=f"{number}m", namespace="stray")
    [pod] = world.add("b", gpu=1, cpu=1, created=1e9, priority=-1)
    world.release()
    world.wait(3)
    world.release()
    assert pod.uid in world.released


def test_a_pod_is_told_that_it_is_too_large_for_the_nodes_before_that_it_is_past_its_max():
    world = GateWorld(group("a", max_=16), nodes=nodes(2))
    world.add("a", gpu=8, on="n0")
    [pod] = world.add("a", gpu=9)
    assert why(world, pod).startswith("no node accepts this pod")


def test_a_release_that_is_refused_lets_the_next_pod_go():
    world = GateWorld(group("a", max_=1), nodes=nodes(1))
    first, second = world.add("a", 2, gpu=1)
    world.run_pass()
    world.manager.releases.take(1)
    world.manager.releases.held.give_back(first.uid, backs_off=True)
    assert world.release() == [second.uid]
    world.delete(second)
    assert "backs off" in why(world, first)
    world.wait(30)
    assert world.release() == [first.uid]


def test_a_pod_is_kept_off_the_nodes_of_a_more_specific_flavor_and_one_with_none_off_all():
    flavors = (
        Flavor("h", node_labels={"model": "h"}),
        Flavor("spot", node_labels={"model": "h", "spot": "yes"}),
    )
    machines = [
        node("h", {"model": "h"}, gpu=4),
        node("spot", {"model": "h", "spot": "yes"}, gpu=4),
        node("x", gpu=4),
    ]
    limits = ResourceList({"gpu": 12, "gpu@h": 1, "gpu@spot": 0})
    world = GateWorld(QuotaSpec("a", max=limits), nodes=machines, flavors=flavors)
    world.add("a", 2, gpu=1)
    assert [world.allowed(uid) for uid in world.release()] == [["h"], ["x"]]
    world.restart()
    assert world.manager.get_quota("a").used == ResourceList({"gpu": 2, "gpu@h": 1})


def test_a_gang_is_confined_to_its_domain_and_nominated_to_its_nodes():
    world = GateWorld(group("a"), nodes=[*nodes(1, prefix="x", zone="x"), *nodes(2, prefix="y", zone="y")])
    world.gang("a", "train", 2, gpu=8, topology="zone")
    [rival] = world.add("a", gpu=1)
    assert len(world.release()) == 3
    assert [(it.planned_node, it.confinement.node_selector) for it in world.released.values()] == [
        ("y0", {"zone": "y"}),
        ("y1", {"zone": "y"}),
        ("", {}),
    ]
    assert world.allowed(rival.uid) == ["x0"]


def test_a_higher_priority_of_the_same_group_is_served_by_reclaim():
    world = GateWorld(group("a"), nodes=nodes(1))
    [low] = world.add("a", gpu=8, on="n0")
    world.add("a", gpu=8, priority=10)
    assert world.release() == []
    world.reclaim()
    assert world.evicted == [low.uid]


def test_with_a_stated_capacity_quota_alone_decides_and_reclaim_keeps_to_it():
    world = GateWorld(group("a", 8), group("b"), nodes=nodes(1), stated={"gpu": 24})
    world.add("b", gpu=8, on="n0")
    borrowers = world.add("b", 3, gpu=8)
    assert world.release() == uids(borrowers[:2])
    for number, pod in enumerate(borrowers[:2]):
        name = f"new{number}"
        world.nodes[name] = node(name, gpu=8)
        world.manager.put_node(name, world.nodes[name])
        world.place(pod.uid)
    [owner] = world.add("a", gpu=8)
    assert world.release() == []
    world.reclaim()
    assert world.evicted == [borrowers[1].uid]
    world.delete(world.pods[borrowers[1].uid])
    assert world.release() == [owner.uid]


def test_a_flavor_with_a_capacity_takes_pods_and_gangs_before_it_has_a_node():
    flavors = (
        Flavor("a", node_labels={"model": "a"}),
        Flavor("h", node_labels={"model": "h"}, capacity={"gpu": 24}),
    )
    world = GateWorld(group("t"), nodes=nodes(1, model="a"), flavors=flavors)
    on_a = Placement(node_selector=Labels(model="a"))
    _, waiting = world.add("t", 2, gpu=8, placement=on_a)
    world.gang("t", "train", 2, gpu=8)
    world.add("t", 2, gpu=8)
    world.release()
    assert Counter(each.confinement.node_selector["model"] for each in world.released.values()) == {
        "a": 1,
        "h": 3,
    }
    assert waiting.uid not in world.released


def test_a_pod_is_not_sent_to_a_growing_flavor_whose_nodes_it_does_not_tolerate():
    flavors = (
        Flavor("a", node_labels={"model": "a"}, capacity={"gpu": 80}),
        Flavor("h", node_labels={"model": "h"}),
    )
    tainted = node("a", {"model": "a"}, (Taint(key="spot", effect="NoSchedule"),), gpu=8)
    world = GateWorld(group("t"), nodes=[tainted, node("h", {"model": "h"}, gpu=8)], flavors=flavors)
    world.add("t", 2, gpu=8)
    assert [world.allowed(uid) for uid in world.release()] == [["h"]]


def test_a_pod_that_only_a_node_outside_the_selector_accepts_is_released_once_there_is_one():
    world = GateWorld(group("a"), nodes=nodes(1))
    [pod] = world.add("a", cpu=1)
    assert why(world, pod).startswith("no node accepts this pod")
    world.manager.put_node("cpus", node("cpus", in_service=False, cpu=8))
    assert world.release() == [pod.uid]


def test_an_overdue_pod_is_evicted_only_if_it_will_be_replaced_and_its_like_let_others_go_first():
    world = GateWorld(group("a", max_=2), nodes=nodes(1), start_timeout=60)
    [bare], [stuck, _], [sound] = (
        world.add("a", gpu=1),
        world.add("a", 2, gpu=1, owner=JOB),
        world.add("a", gpu=1),
    )
    assert (world.release(), world.take_back()) == (uids([bare, stuck]), None)
    world.wait(60)
    plan = world.manager.plan_take_back()
    assert [(each.pod.uid, each.cause) for each in plan.victims] == [(stuck.uid, Cause.NOT_BOUND)]
    world.manager.commit(plan)
    world.delete(stuck)
    world.manager.releases.failures.note_gated(world.add("a", gpu=1, owner=JOB, priority=10)[0].uid)
    assert (world.release(), world.take_back()) == ([sound.uid], None)


def lose_its_room(guarantee=8, taken=3, reclaim=True, **fields):
    """A pod is released, and one that never had a gate is bound to the only node first."""
    world = GateWorld(group("a", guarantee), group("b"), nodes=nodes(1))
    world.manager._state.evicts = reclaim
    [pod] = world.add("a", gpu=6, **{"owner": JOB, **fields})
    assert world.release() == [pod.uid]
    [other] = world.add("b", gpu=taken, on="n0")
    world.manager.releases.held.note_unschedulable(pod.uid)
    world.wait(10)
    return world, pod, other


def test_a_guaranteed_pod_whose_room_was_taken_is_replaced_soon_and_reclaim_serves_the_replacement():
    world, pod, other = lose_its_room()
    plan = world.manager.plan_take_back()
    assert [(each.pod.uid, each.cause) for each in plan.victims] == [(pod.uid, Cause.NOT_BOUND)]
    world.manager.commit(plan)
    world.delete(pod)
    world.manager.releases.failures.note_gated(world.add("a", gpu=6, owner=JOB)[0].uid)
    world.wait(30)
    assert [each.pod.uid for plan in world.plan() for each in plan.victims] == [other.uid]


@pytest.mark.parametrize(
    "but", [{"guarantee": 4}, {"taken": 2}, {"reclaim": False}, {"owner": None}], ids=str
)
def test_any_other_unschedulable_pod_keeps_its_place_until_the_start_timeout(but):
    world, _, _ = lose_its_room(**but)
    for _ in range(58):
        assert world.manager.plan_take_back() is None
        world.wait(10)
    world.wait(10)
    assert (world.manager.plan_take_back() is None) == ("owner" in but)


@pytest.mark.parametrize("idle_elsewhere", [False, True])
def test_a_bare_pod_that_never_binds_goes_for_a_guarantee_before_any_that_runs(idle_elsewhere):
    """With GPUs idle on a node that neither can use, the borrower is within its runtime."""
    tainted = node("x", gpu=8, taints=(Taint(key="other", effect="NoSchedule"),))
    world = GateWorld(group("a"), group("b", 4), nodes=nodes(1) + [tainted] * idle_elsewhere)
    world.add("a", 4, gpu=1, on="n0")
    [stuck] = world.add("a", gpu=4)
    assert world.release() == [stuck.uid]
    world.wait(5)
    owed = world.add("b", 2, gpu=2)
    assert world.release() == []
    plans = world.plan()
    assert [[each.pod.uid for each in plan.victims] for plan in plans] == [[stuck.uid], []]
    for plan in plans:
        world.manager.commit(plan)
    assert (world.plan(), world.release()) == ([], [])
    world.delete(stuck)
    assert world.release() == uids(owed)


def test_a_pod_that_is_slow_to_bind_is_not_evicted_in_vain():
    world = GateWorld(group("a"), group("b", 8), nodes=nodes(1))
    world.add("a", gpu=4, on="n0", evictable=False)
    world.add("a", gpu=4)
    world.release()
    world.wait(5)
    world.add("b", gpu=8)
    assert world.plan() == []


@pytest.mark.parametrize("bound", [0, 1])
def test_a_gang_that_is_slow_to_bind_is_reclaimed_whole(bound):
    world = GateWorld(group("a"), group("b", 8), nodes=nodes(2))
    members = world.gang("a", "train", 2, gpu=8)
    for uid in world.release()[:bound]:
        world.place(uid)
    world.wait(5)
    world.add("b", gpu=8)
    assert sorted(each.pod.uid for plan in world.plan() for each in plan.victims) == uids(members)


def test_a_pod_that_never_binds_keeps_what_its_group_is_guaranteed_but_not_from_a_higher_priority():
    world = GateWorld(group("a", 8), group("b"), nodes=nodes(1))
    [stuck] = world.add("a", gpu=8)
    assert world.release() == [stuck.uid]
    world.wait(5)
    world.add("b", gpu=1, priority=10)
    assert world.plan() == []
    world.add("a", gpu=8, priority=10)
    assert [each.pod.uid for plan in world.plan() for each in plan.victims] == [stuck.uid]


@pytest.mark.parametrize(("name", "evictions"), [("example.com/misspelt", 0), ("example.com/memory", 1)])
def test_a_resource_that_no_node_lists_is_evicted_for_only_if_a_bound_pod_has_it(name, evictions):
    world = GateWorld(group("a"), group("b", 8), nodes=nodes(1))
    [running], [owed] = world.add("a", gpu=8, on="n0"), world.add("b", gpu=8)
    for pod, more in ((running, "example.com/memory"), (owed, name)):
        world.manager.apply_pod(replace(pod, requests=pod.requests + ResourceList({more: 1})))
    assert len(world.plan()) == evictions


def test_one_namespaces_report_of_a_missing_resource_ends_with_its_pods():
    world = GateWorld(group("a"), group("b"), nodes=nodes(2))
    requests = ResourceList({"gpu": 1, "example.com/memory": 1})
    bad = world.create(QuotaPod("", namespace="a", quota="a", requests=requests))
    world.release()
    world.manager.note_insufficient(bad, "0/2 nodes are available: 2 Insufficient example.com/memory.")
    good = world.create(QuotaPod("", namespace="b", quota="b", requests=requests))
    world.wait(60)
    assert world.release() + world.release() == []
    world.delete(bad)
    world.wait(30)
    assert world.release() + world.release() == [good.uid]


def test_each_replacement_of_a_pod_that_never_binds_waits_twice_as_long():
    world, waits = GateWorld(group("a"), nodes=nodes(1), start_timeout=60), []
    for _ in range(4):
        [pod], since = world.add("a", gpu=1, owner=JOB), world.now
        world.manager.releases.failures.note_gated(pod.uid)
        while not world.release():
            world.wait(10)
        waits.append(world.now - since)
        world.wait(60)
        world.manager.commit(world.manager.plan_take_back())
        world.delete(pod)
    assert waits == [0, 30, 60, 120]


def test_at_its_stated_capacity_a_cluster_clears_a_node_for_a_guarantee():
    world = GateWorld(group("a", 8), group("b"), nodes=nodes(2), stated={"gpu": 16})
    world.add("b", gpu=1, on="n0")
    world.add("b", gpu=1, on="n1")
    world.add("a", gpu=8)
    assert (world.release(), [len(plan.victims) for plan in world.plan()]) == ([], [1])


def test_in_a_growing_cluster_nothing_is_evicted_for_a_pod_that_is_larger_than_its_nodes():
    world = GateWorld(group("a", 16), group("b"), nodes=nodes(2), stated={"gpu": 24})
    world.add("b", gpu=8, on="n0")
    world.add("b", gpu=8, on="n1")
    world.add("a", gpu=16)
    assert (world.release(), world.plan()) == ([], [])


def test_in_a_growing_cluster_a_gang_still_keeps_to_one_domain():
    machines = [*nodes(1, prefix="x", zone="x"), *nodes(2, prefix="z", zone="z")]
    world = GateWorld(group("a"), nodes=machines, stated={"gpu": 64})
    world.gang("a", "train", 2, gpu=8, topology="zone")
    assert [world.allowed(uid) for uid in world.release()] == [["z0"], ["z1"]]


def test_a_gang_with_an_overdue_member_is_taken_back_whole():
    world = GateWorld(group("a"), nodes=nodes(2), start_timeout=60)
    members = world.gang("a", "train", 2, gpu=8, owner=JOB)
    world.place(world.release()[0])
    world.wait(60)
    plan = world.manager.plan_take_back()
    assert sorted((it.pod.uid, it.cause) for it in plan.victims) == [
        (uid, Cause.PARTIAL_GANG) for uid in uids(members)
    ]


@pytest.mark.parametrize("kind", [UntidyWorld, FlavoredWorld])
def test_in_untidy_clusters_no_released_pod_is_stranded_and_none_that_could_start_stays_gated(kind):
    assert sum(play(kind, seed) for seed in range(60)) > 300


@pytest.mark.parametrize("kind", [UntidyWorld, FlavoredWorld])
def test_in_untidy_clusters_pods_that_never_bind_are_evicted_only_for_pods_that_are_then_released(kind):
    assert sum(play_with_stuck_pods(kind, seed) for seed in range(40)) > 10


def play_with_stuck_pods(kind, seed):
    """Returns how many unbound pods were evicted."""
    rng, count = random.Random(seed), 0
    world = random_world(kind, rng, seed)
    for step in range(20):
        add_random_workload(world, kind, rng, step)
        for uid in world.release():
            if rng.random() < 0.5 and world.allowed(uid):
                world.place(uid)
        world.wait(5)
        world.release()
        if plan := next((each for each in world.plan() if each.claimant), None):
            world.manager.commit(plan)
            count += sum(not each.pod.node_name for each in plan.victims)
            for victim in plan.victims:
                world.delete(world.pods[victim.pod.uid])
            for _ in range(3):
                world.wait(5)
                world.release()
            assert plan.claimant.uid in world.released, seed
    return count


def add_random_workload(world, kind, rng, step):
    pod = kind.random_pod(rng)
    gang = Gang(f"gang-{step}", 3) if rng.random() < 0.2 else None
    for _ in range(3 if gang else rng.choice([1, 1, 3])):
        world.create(replace(pod, gang=gang))


def random_world(kind, rng, seed):
    machines = [kind.random_node(rng, f"n{number}") for number in range(rng.randint(2, 6))]
    return GateWorld(
        *kind.random_specs(rng),
        nodes=[replace(each, in_service=True) for each in machines],
        seed=seed,
        flavors=kind.given_flavors,
        backfill=rng.random() < 0.5,
        reserve_after=rng.choice([0, 600]),
    )


def play(kind, seed):
    """Returns how many pods were released."""
    rng, count = random.Random(seed), 0
    world = random_world(kind, rng, seed)
    for step in range(80):
        roll, running = rng.random(), [pod for pod in world.pods.values() if pod.node_name]
        if roll < 0.3:
            add_random_workload(world, kind, rng, step)
        elif roll < 0.42 and running:
            pod = rng.choice(running)
            for each in world.members(pod.gang.name) if pod.gang else [pod]:
                world.delete(each)
        elif roll < 0.7 and world.released:
            world.place(rng.choice(list(world.released)))
        else:
            count += len(world.release())
        for name in world.specs:
            summary = world.manager.get_quota(name)
            assert all(
                summary.used.amounts.get(it, 0) <= most for it, most in world.specs[name].max.amounts.items()
            )
    bound = world.start()
    assert all(bound.get(pod.gang.name, 0) in (0, 3) for pod in world.pods.values() if pod.gang), seed
    assert all(world.manager.why_gated(pod.uid) for pod in world.waiting()), seed
    return count
