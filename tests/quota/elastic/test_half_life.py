"""With a half-life, groups that have borrowed less lately get spare capacity first."""

import random
from dataclasses import replace

import pytest

from quota import ResourceList
from quota.elastic import Budget, Options, QuotaPod, QuotaSpec
from quota.elastic.engine import Engine
from quota.steps import finish
from tests.support.inside import state_of, turns
from tests.support.reclaim_world import World, group, node

HOUR, DAY = 3600, 86400


def world_of(*specs, gpus=8, half_life=DAY, **options):
    return World(*specs, nodes=[node("node", gpu=gpus)], queue=True, half_life=half_life, **options)


def wait(world, hours):
    world.advance(world.now + hours * HOUR)
    world.expire(world.now)


def borrow(world, hours, **gpus):
    pods = [pod for name, count in gpus.items() for pod in world.add(name, gpu=count, on="node")]
    wait(world, hours)
    for pod in pods:
        world.delete(pod)


def runtimes(world, *names):
    return [world.manager.get_quota(name).runtime.amounts["gpu"] for name in names]


def with_turns(world, *names):
    return [sum(uid.startswith(name) for uid in turns(world.manager)) for name in names]


@pytest.mark.parametrize("backfill", [False, True])
def test_equal_histories_get_equal_parts_of_a_burst_between_two_samples(backfill):
    world = world_of(group("a"), group("b"), backfill=backfill)
    borrow(world, 5, a=4, b=4)
    world.add("a", 40, gpu=1)
    world.add("b", 40, gpu=1)
    world.schedule()
    assert [len(world.running(name)) for name in "ab"] == [4, 4]


def test_so_they_do_of_a_burst_that_can_only_backfill():
    world = world_of(
        group("a", shared_weight={"gpu": 0, "cpu": 1}),
        group("b", shared_weight={"gpu": 0, "cpu": 1}),
        backfill=True,
    )
    borrow(world, 5, a=4, b=4)
    world.add("a", 40, gpu=1)
    assert with_turns(world, "a", "b") == [8, 0]
    world.add("b", 40, gpu=1)
    assert (runtimes(world, "a", "b"), with_turns(world, "a", "b")) == ([0, 0], [4, 4])


def test_small_steps_add_up_under_a_long_half_life():
    world = world_of(group("a"), half_life=30 * DAY)
    world.add("a", gpu=1, on="node")
    seen = []
    for hours in [0.05 / HOUR] * 2000 + [24] * 3 + [0.05 / HOUR] * 2000:
        wait(world, hours)
        seen.append(world.manager.usage.find("a", "gpu").recent)
    assert seen == sorted(set(seen))
    assert seen[-1] == pytest.approx(
        sum(0.5 ** (age / 30 / DAY) for age in range(round(world.now))), rel=1e-5
    )
    assert world.manager.usage.counted("a")["gpu"] == (0, pytest.approx(3 * DAY + 200))


def test_history_lowers_a_weight_but_not_to_zero_and_fades():
    world = world_of(group("a", max_=1000), group("b", max_=1000), gpus=650)
    borrow(world, 1000, a=650)
    for name in "ab":
        world.add(name, 2, gpu=400)
    assert runtimes(world, "a", "b") == [10, 640]
    assert world.manager.get_quota("a").shared_weight == ResourceList(gpu=1000)
    wait(world, 24 * 16)
    assert runtimes(world, "a", "b") == [325, 325]


def test_use_within_the_min_is_not_held_against_a_group_and_history_goes_by_weight():
    world = world_of(
        group("a", 4, shared_weight={"gpu": 3}), group("b", 0, shared_weight={"gpu": 1}), gpus=12
    )
    borrow(world, 50, a=4 + 6, b=2)
    for name in "ab":
        world.add(name, 12, gpu=1)
    assert runtimes(world, "a", "b") == [10, 2]


def test_history_evicts_only_what_the_written_weights_would():
    world = world_of(group("a"), group("b"))
    world.add("a", 8, gpu=1, on="node")
    wait(world, 24)
    world.add("b", 8, gpu=1)
    world.settle(until=world.now + 100)
    assert (runtimes(world, "a", "b"), len(world.evicted)) == ([0, 8], 4)
    world.delete(world.running("a")[0])
    world.settle(until=world.now + 100)
    assert [len(world.running(name)) for name in "ab"] == [3, 5]


def test_a_min_of_devices_keeps_the_cpu_that_goes_with_it():
    engine = Engine(Options(half_life=DAY))
    engine.set_capacity(ResourceList({"a.io/gpu": 8, "cpu": 64}))
    ceiling = {"a.io/gpu": 8, "cpu": 64}
    engine.apply_quotas([QuotaSpec("ml", min={"a.io/gpu": 8}, max=ceiling), QuotaSpec("web", max=ceiling)])
    train = QuotaPod("train", quota="ml", requests=ResourceList({"a.io/gpu": 8, "cpu": 32}))
    engine.reserve(train)
    finish(engine.advance(DAY))
    engine.unreserve("train")
    engine.apply_pod(QuotaPod("web", quota="web", requests=ResourceList(cpu=64)))
    assert engine.pre_filter(train).fits


@pytest.mark.parametrize("seed", range(20))
def test_neither_history_nor_a_budget_touches_a_guarantee(seed):
    """Beside an engine that has neither, whose runtimes are also those of the weights as they are written."""
    chance = random.Random(seed)
    specs = [group(name, 8, chance.randint(8, 30), is_parent=True) for name in "pq"]
    specs += [
        group(top + str(n), chance.randint(0, 4), chance.randint(4, 30), parent=top)
        for top in "pq"
        for n in (1, 2)
    ]
    specs += [group(f"small{n}", 0, 9) for n in range(chance.choice([0, 20]))]
    budgets = [Budget("Week", {"gpu": 30}), None, None] if seed % 2 else [None]
    plain, timed = Engine(Options(queue=True)), Engine(Options(queue=True, half_life=DAY))
    plain.apply_quotas(specs)
    timed.apply_quotas([replace(each, budget=chance.choice(budgets)) for each in specs])
    leaves = [each.name for each in specs if not each.is_parent]
    for step in range(60):
        pod = QuotaPod(
            str(chance.randrange(16)),
            quota=chance.choice(leaves[: chance.choice([4, 99])]),
            requests=ResourceList(gpu=chance.randint(1, 5)),
            node_name=chance.choice(["", "node"]),
        )
        for engine in (plain, timed):
            engine.set_capacity(ResourceList(gpu=24 if step % 20 < 15 else 12))
            engine.delete_pod(pod.uid)
            engine.apply_pod(pod)
            finish(engine.advance(step * 4 * HOUR))
        for name in leaves:
            account, without = (state_of(each).groups[name].accounts["gpu"] for each in (timed, plain))
            guaranteed = min(account.request, account.effective_min(scale=True), without.runtime())
            assert account.runtime() >= guaranteed
            assert seed % 2 or account.stated_runtimes({})[-1] == without.runtime()
            probe = QuotaPod("probe", quota=name, requests=ResourceList(gpu=1))
            if account.min_covers(1, scale=True):
                assert timed.check_alone(probe).reason.value != "over_budget"
