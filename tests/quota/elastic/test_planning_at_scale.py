"""Planning shares the loop with every filter call: it must pause often, and survive whatever happens meanwhile."""

import random
import tracemalloc

import pytest
from msgspec.structs import replace

from quota import ResourceList
from quota.elastic import DEFAULT, GroupQuotaManager, QuotaPod, QuotaSpec
from quota.steps import finish
from tests.support.calls import calls_between_pauses
from tests.support.inside import queue_of, round_steps
from tests.support.reclaim_world import World, group, node

MOST_CALLS = 25_000
"""Python function calls between two pauses: under 10 ms."""


def full_cluster(groups=1000):
    """50,000 pods fill 5,000 nodes. Half the groups run them all, and so borrow the other half's mins."""
    specs = [group(f"g{n}", 50_000 // groups, 50_000) for n in range(groups)]
    world = World(*specs, nodes=[node(f"n{n}", gpu=10) for n in range(5000)], backfill=True)
    requests = ResourceList(gpu=1)
    for n in range(50_000):
        world.put(
            QuotaPod(
                f"p{n}", quota=f"g{n % (groups // 2)}", requests=requests, node_name=f"n{n // 10}", created=n
            )
        )
    return world


def test_planning_on_a_large_cluster_pauses_often():
    world = full_cluster()
    for n in range(1000):
        world.add(f"g{n % 500}", gpu=60)
        world.add(f"g{n % 500}", gpu=1)
    world.add("g999", gpu=10, schedulable=False)
    counts, plans = calls_between_pauses(round_steps(world.manager, 0))
    assert plans == []
    assert sum(counts) < 150 * len(world.waiting()), "a quiet round must not look at running pods"

    for pod in world.waiting():
        world.delete(pod)
    for n in range(1000):
        world.add(f"g{500 + n % 500}", gpu=10 if n % 10 == 0 else 2)
    for n in range(0, 50_000, 10):
        world.terminate(world.pods[f"p{n}"])
    counts, plans = calls_between_pauses(round_steps(world.manager, 0, allowance=300))
    assert max(counts) < MOST_CALLS
    assert sum(bool(plan.victims) for plan in plans) > 20
    for plan in plans:
        world.carry_out(plan)
    assert max(calls_between_pauses(queue_of(world.manager).run())[0]) < MOST_CALLS


def disturb(world, rng):
    manager, inner, name = world.manager, world.state, f"g{rng.randrange(6)}"
    pod, place, roll = rng.choice(list(world.pods.values())), f"n{rng.randrange(8)}", rng.random()
    if roll < 0.25:
        world.delete(pod)
        world.add(name, gpu=rng.randint(1, 3), on=rng.choice([place, ""]))
    elif roll < 0.35:
        world.terminate(pod)
    elif roll < 0.5:
        world.put(
            replace(
                pod, quota=rng.choice([name, DEFAULT]), requests=ResourceList(gpu=2, cpu=rng.randrange(2))
            )
        )
    elif roll < 0.65:
        world.put(replace(pod, node_name=pod.node_name or place))
    elif roll < 0.8:
        manager.reserve(pod) if rng.random() < 0.6 else manager.unreserve(pod.uid)
    elif roll < 0.96:
        inner.put_node(place, rng.choice([None, node(place, gpu=6), node(place, gpu=6, in_service=False)]))
    elif roll < 0.98:
        inner.put_quota(
            group(name, 2, rng.choice([3, 99]), rng.choice(["gpu", "cpu"]), parent=rng.choice(["", "p", "x"]))
        )
    elif (name := rng.choice([name, "p"])) in inner.groups:
        inner.remove_quota(name)


@pytest.mark.parametrize("batch", range(2))
def test_plans_hold_when_they_are_made_although_the_state_changes_at_any_pause(batch):
    evictions = 0
    for seed in range(batch * 100, batch * 100 + 100):
        rng = random.Random(seed)
        specs = [
            group(f"g{n}", 6, rng.choice([12, 99, 99]), parent="p" * (n % 2), allow_lent_resource=n != 5)
            for n in range(6)
        ]
        world = World(
            group("p", 18, is_parent=True),
            *specs,
            nodes=[node(f"n{n}", gpu=6) for n in range(8)],
            backfill=True,
        )
        for n in range(48):
            world.add(f"g{rng.randrange(3)}", gpu=1, on=f"n{n // 6}", non_preemptible=rng.random() < 0.2)
        for _ in range(12):
            world.add(f"g{rng.randrange(6)}", gpu=rng.randint(1, 4), priority=rng.randrange(2))
        inner, chance = world.state, rng.choice([0.05, 0.3, 1])
        for steps in (
            round_steps(world.manager, 0),
            queue_of(world.manager).run(),
            round_steps(world.manager, 0),
        ):
            for plan in steps:
                if plan:
                    assert not plan.claimant or inner.is_waiting(inner.pods.infos[plan.claimant.uid])
                    assert not plan.claimant or inner.nodes.nodes[plan.node].in_service
                    for victim in plan.victims:
                        info = inner.pods.infos[victim.pod.uid]
                        assert (info.pod, info.group) == (victim.pod, victim.group)
                        assert info.pod.terminates_at is None and inner.groups[info.group].shares
                    world.carry_out(plan)
                if rng.random() < chance:
                    disturb(world, rng)
        evictions += len(world.evicted)
        finish(queue_of(world.manager).run())
        world.expire(1e9)
        queue_of(world.manager).start_over()
        assert (inner.reservations.needing_runtime, inner.reservations.quota.used) == ({}, {})
    assert evictions > 100


@pytest.mark.parametrize(
    "order", [list.sort, list.reverse, random.Random(0).shuffle], ids=["as is", "reversed", "shuffled"]
)
def test_loading_takes_work_in_proportion_to_the_cluster(order):
    def work(size):
        world, requests = World(nodes=[node("first", gpu=0)]), ResourceList(gpu=1)
        inner = world.state
        events = [(inner.put_quota, group(f"p{n}", is_parent=True)) for n in range(size // 10)]
        events += [(inner.put_quota, group(f"g{n}", parent=f"p{n // 10}")) for n in range(size)]
        events += [(inner.put_node, f"n{n}", node(f"n{n}", gpu=size - n)) for n in range(size)]
        events += [
            (world.put, QuotaPod(str(n), quota=f"g{n % size}", requests=requests)) for n in range(5 * size)
        ]
        order(indexes := list(range(len(events))))
        return sum(calls_between_pauses(events[n][0](*events[n][1:]) for n in indexes)[0])

    assert work(200) < 5.5 * work(50)


def test_a_pod_costs_little_memory_and_none_once_it_has_gone():
    manager, requests = GroupQuotaManager(), ResourceList(gpu=1)
    manager.apply_quotas(QuotaSpec(f"g{n}", max=requests) for n in range(100))

    def churn(wave):
        uids = [f"{wave}-{n:034}" for n in range(5000)]
        for n, uid in enumerate(uids):
            manager.apply_pod(QuotaPod(uid, quota=f"g{n % 100}", requests=requests, node_name=f"n{n % 200}"))
        peak = tracemalloc.get_traced_memory()[0]
        for uid in uids:
            manager.delete_pod(uid)
        return peak

    tracemalloc.start()
    try:
        peaks = [churn(wave) for wave in range(4)]
    finally:
        tracemalloc.stop()
    assert peaks[0] < 700 * 5000
    assert peaks[3] < peaks[1] * 1.15
