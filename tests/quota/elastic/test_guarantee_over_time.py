"""Neither history nor a budget keeps a pod within its guarantee from starting, whatever else it asks for."""

import random
from dataclasses import replace

import pytest

from quota import ResourceList
from quota.elastic import Budget, Options, QuotaPod, QuotaSpec
from quota.elastic.engine import Engine
from quota.steps import finish
from tests.support.inside import turns
from tests.support.reclaim_world import World, node

DAY, GPU = 86400, "nvidia.com/gpu"
POOL = {"cpu": 100, "memory": 1000, GPU: 16}


def add(world, group, count, requests, on=""):
    pod = QuotaPod("", quota=group, requests=ResourceList(requests), node_name=on)
    return [world.create(pod) for _ in range(count)]


def after_a_day_of(requests, least, cause, **options):
    """Group a has run 8 such pods, which have just ended. With a parent, it is that which pays for them."""
    budget = Budget("Month", {"cpu": 1, "memory": 1}) if "budget" in cause else None
    specs = [QuotaSpec("a", min=least, max=POOL, budget=budget), QuotaSpec("b", max=POOL)]
    if "parent" in cause:
        own = least if "own" in cause else {}
        specs[:1] = [
            replace(specs[0], name="p", is_parent=True),
            QuotaSpec("a", parent="p", min=own, max=POOL),
        ]
    half_life = DAY if "history" in cause else None
    world = World(*specs, nodes=[node("node", **POOL)], queue=True, half_life=half_life, **options)
    pods = add(world, "a", 8, requests, on="node")
    world.advance(DAY)
    world.expire(DAY)
    for pod in pods:
        world.delete(pod)
    return world


@pytest.mark.parametrize("is_taken", [False, True], ids=["idle", "reclaimed"])
@pytest.mark.parametrize(
    "cause",
    [
        "history",
        "budget",
        "history and budget",
        "parent's history",
        "parent's budget",
        "parent's budget, own min",
    ],
)
@pytest.mark.parametrize(
    ("least", "requests", "rival"),
    [
        ({GPU: 8}, {GPU: 1, "cpu": 5}, {"cpu": 5}),
        ({GPU: 8, "cpu": 1}, {GPU: 1, "cpu": 5}, {"cpu": 5}),
        ({"cpu": 40}, {"cpu": 5, "memory": 50}, {"memory": 50}),
    ],
)
def test_a_guarantee_has_what_goes_with_it(least, requests, rival, cause, is_taken):
    world = after_a_day_of(requests, least, cause)
    add(world, "b", 20, rival, on="node" if is_taken else "")
    add(world, "a", 8, requests)
    world.settle(until=DAY + 600)
    assert (len(world.running("a")), len(world.evicted)) == (8, 8 * is_taken)


def test_what_history_gives_to_another_groups_guaranteed_pods_comes_second():
    requests = {"cpu": 5, "memory": 50}
    world = after_a_day_of(requests, {"cpu": 40}, "history")
    world.manager.apply_quota(QuotaSpec("b", min={"cpu": 50}, max=POOL))
    add(world, "b", 9, {"cpu": 5, "memory": 100})
    assert len(turns(world.manager)) == 9
    add(world, "a", 8, requests)
    world.settle(until=DAY + 600)
    assert ([len(world.running(name)) for name in "ab"], world.evicted) == ([8, 6], [])


@pytest.mark.parametrize("backfill", [False, True])
def test_a_budget_still_bars_what_is_beyond_the_guarantee(backfill):
    world = after_a_day_of({GPU: 1, "cpu": 5}, {GPU: 8}, "budget", backfill=backfill)
    add(world, "a", 3, {"cpu": 1})
    add(world, "a", 12, {GPU: 1, "cpu": 1})
    world.settle(until=DAY + 600)
    assert [GPU in pod.requests for pod in world.running("a")] == [True] * 8


def test_a_guaranteed_pod_is_woken_when_only_its_written_share_grows():
    world = after_a_day_of({GPU: 1, "cpu": 5}, {GPU: 8}, "budget")
    rival = add(world, "b", 1, {"cpu": 60})[0]
    add(world, "a", 1, {GPU: 1, "cpu": 60})
    world.expire(DAY)
    world.unplaceable.add(rival.uid)
    assert not world.schedule()
    world.delete(rival)
    assert world.schedule() == 1


@pytest.mark.parametrize("seed", range(16))
def test_a_guaranteed_pod_fits_wherever_it_would_with_neither(seed):
    chance = random.Random(seed)
    shapes = [{GPU: 2}, {GPU: 3, "cpu": 1}, {"cpu": 15}, {"cpu": 10, GPU: 0}, {"memory": 100, "cpu": 10}]
    specs = [
        QuotaSpec(name, min={GPU: 6, "cpu": 30, "memory": 200}, max=POOL, is_parent=True) for name in "pq"
    ]
    parents = {"a": "p", "b": "p", "c": "q", "d": "q"}
    specs += [
        QuotaSpec(name, parent=parent, min=chance.choice(shapes), max=POOL)
        for name, parent in parents.items()
    ]
    specs.append(QuotaSpec("e", min=chance.choice(shapes), max=POOL))
    budgets = [None, *(Budget("Month", {resource: 20}) for resource in POOL if seed % 3)]
    plain, timed = (
        Engine(Options(queue=True)),
        Engine(Options(queue=True, half_life=DAY if seed % 4 else None)),
    )
    for engine in (plain, timed):
        engine.set_capacity(ResourceList(POOL))
        engine.apply_quotas(
            specs if engine is plain else [replace(it, budget=chance.choice(budgets)) for it in specs]
        )

    def some_pod(uid, group, node=""):
        sizes = {GPU: chance.randint(0, 2), "cpu": chance.randint(1, 14), "memory": chance.randint(0, 200)}
        return QuotaPod(uid, quota=group, requests=ResourceList(sizes).without_zeros(), node_name=node)

    checked = 0
    for step in range(50):
        pod = some_pod(str(chance.randrange(18)), chance.choice("aabcdee"), chance.choice(["", "", "node"]))
        for engine in (plain, timed):
            engine.delete_pod(pod.uid)
            engine.apply_pod(pod)
            finish(engine.advance(step * DAY / 6))
        for spec in specs[2:]:
            probe, used = some_pod("probe", spec.name), plain.get_quota(spec.name).used.amounts
            asked, least = probe.requests.amounts, spec.min.amounts
            named = {GPU} & least.keys() & asked.keys() or least.keys() & asked.keys()
            is_guaranteed = named and all(used.get(each, 0) + asked[each] <= least[each] for each in named)
            if is_guaranteed and plain.check_alone(probe).fits:
                checked += 1
                assert timed.check_alone(probe).fits
    assert checked > 10
