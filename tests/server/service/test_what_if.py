"""A forecast is what applying the change then does, less what would have happened anyway."""

import asyncio
import gc
import random
import time
from collections import Counter

import pytest

from quota import ResourceList
from quota.elastic import ROOT, Options, QuotaPod, QuotaSpec
from quota.elastic.predict import forecast as forecasting
from quota.elastic.sharing.account import Account
from quota.elastic.specs.change import Change
from quota.elastic.state.quota_state import QuotaState
from quota.steps import finish
from server.service.settings import ReclaimMode
from server.service.what_if import WhatIf
from tests.support.generated_states import (
    RESOURCES,
    everything,
    generated_specs,
    generated_state,
)
from tests.support.inside import queue_of, reclaimer_of, state_of, turns
from tests.support.local_server import state_with

SEEDS = 60


def group(name, min=0, max=100, **fields):
    return QuotaSpec(name, min=ResourceList(cpu=min), max=ResourceList(cpu=max), **fields)


def add(state, quota, count, node="", **fields):
    for _ in range(count):
        number = len(state_of(state.engine).pods.infos)
        pod = QuotaPod(
            f"{quota}{number}",
            quota=quota,
            requests=ResourceList(cpu=1),
            node_name=node,
            created=number,
            **fields,
        )
        state.engine.apply_pod(pod)


def uids(fates):
    return {fate.pod.uid for fate in fates.first}


async def forecast(state, *specs, most=100, **change):
    return await WhatIf(state).forecast(Change(specs, **change), most)


def a_holds_all_and_b_waits(**settings):
    state = state_with(group("a", 10), group("b", 0), cpu=10, **settings)
    add(state, "a", 10, "n")
    add(state, "b", 3)
    return state


async def test_a_moved_guarantee_evicts_the_youngest_for_the_pods_that_it_covers():
    state = a_holds_all_and_b_waits(reclaim=ReclaimMode.ON)
    result = await forecast(state, group("a", 8), group("b", 2))
    assert [(each.group, each.before, each.after) for each in result.runtimes.first] == [
        ("a", 10_000, 8000),
        ("b", 0, 2000),
    ]
    assert (uids(result.started), uids(result.evicted)) == ({"b10", "b11"}, {"a8", "a9"})
    assert not result.over_limit.total


async def test_with_reclaim_off_the_group_is_left_over_its_runtime():
    result = await forecast(a_holds_all_and_b_waits(), group("a", 8), group("b", 2))
    assert (result.started.total, result.evicted.total) == (0, 0)
    assert [(each.group, each.excess) for each in result.over_limit.first] == [("a", 2000)]


async def test_what_would_happen_anyway_is_left_out():
    state = state_with(group("a", 0, 2), group("b", 0, 1))
    add(state, "a", 1, "n")
    add(state, "a", 1, "n", terminates_at=time.time() + 500)
    add(state, "a", 2)
    add(state, "b", 1)
    result = await forecast(state, group("a", 0, 3), group("b", 0, 0))
    assert (uids(result.started), uids(result.held_back), uids(result.stranded)) == ({"a3"}, {"b4"}, {"b4"})


async def test_long_lists_are_capped_and_keep_their_totals():
    state = state_with(group("a", 0, 0))
    add(state, "a", 9)
    result = await forecast(state, group("a", 0, 7), most=2)
    assert (uids(result.started), result.started.total) == ({"a0", "a1"}, 7)


@pytest.mark.parametrize(
    ("specs", "deleted", "wanted"),
    [
        ([group("team", 9, parent="org")], [], "org: min.cpu: the mins of org's children add up to 9"),
        ([], ["org"], "org: delete: it has children: team"),
        ([], ["nobody"], "nobody: delete: there is no such group"),
        ([], [ROOT], f"{ROOT}: delete: it is built in"),
        ([group("team", 1, parent="org")], ["org"], "team: parent: parent org does not exist"),
        ([group("team", 1, parent="org", namespace="other")], [], "team: name: an ElasticQuota in namespace"),
    ],
)
async def test_an_invalid_change_is_refused_with_its_cause(specs, deleted, wanted):
    state = state_with(
        group("org", 8, is_parent=True), group("team", parent="org"), options=Options(in_cluster=True)
    )
    errors = await forecast(state, *specs, deleted=frozenset(deleted), is_of_objects=True)
    assert str(errors[0].error()).startswith(f"group {wanted}")


async def test_a_group_that_is_invalid_already_does_not_block_other_changes():
    state = state_with(group("a"), options=Options(in_cluster=True))
    state_of(state.engine).put_quota(orphan := group("orphan", parent="gone"))
    result = await forecast(state, orphan, capacity=ResourceList(cpu=7))
    assert [(each.group, each.after) for each in result.runtimes.first] == [(ROOT, 7000)]


async def test_copies_exist_one_at_a_time_and_need_no_collector_even_if_a_caller_gives_up(monkeypatch):
    state, alive = a_holds_all_and_b_waits(reclaim=ReclaimMode.ON), []

    def accounts():
        return sum(type(each) is Account for each in gc.get_objects())

    def counting_first(options):
        alive.append(accounts())
        return QuotaState(options)

    monkeypatch.setattr(forecasting, "QuotaState", counting_first)
    service, change = WhatIf(state), Change((group("a", 8), group("b", 2)))
    gc.disable()
    try:
        before = accounts()
        impatient, patient = (asyncio.create_task(service.forecast(change, 10)) for _ in range(2))
        while not alive:  # noqa: ASYNC110
            await asyncio.sleep(0)
        impatient.cancel()
        assert (await patient).evicted.total == 2
        assert [*alive, accounts()] == [before] * 5
    finally:
        gc.enable()


def runtimes(manager):
    summaries = map(manager.get_quota, manager.quota_names())
    return {(each.name, name): amount for each in summaries for name, amount in each.runtime.amounts.items()}


def run_on(state):
    """A plain scheduler and evictor, on the live state. Returns who started and who was evicted."""
    engine, inner = state.engine, state_of(state.engine)
    reclaimer, ran = reclaimer_of(engine), {uid for uid, info in inner.pods.infos.items() if info.is_assigned}
    reclaimer.after = 0
    while True:
        while ready := turns(engine):
            uid, node = next(iter(ready.items()))
            queue_of(engine).start_over()
            assert engine.reserve(inner.pods.infos[uid].pod).fits
            engine.post_bind(uid, node or "n")
        round_ = engine.reclaim_round()
        while state.settings.reclaim is ReclaimMode.ON and (plan := finish(round_.next_plan())):
            engine.commit(plan)
        if not (victims := reclaimer.evicted & inner.pods.infos.keys()):
            runs = {uid for uid, info in inner.pods.infos.items() if info.is_assigned}
            return runs - ran, ran - runs
        for uid in victims:
            engine.delete_pod(uid)


async def test_a_forecast_equals_what_applying_the_change_then_does():
    seen = Counter()
    for seed in range(SEEDS):
        rng, state = random.Random(-seed - 1), generated_state(seed)
        deleted = frozenset(rng.sample(["a", "p22"], rng.choice([0, 0, 1])))
        specs = tuple(spec for spec in generated_specs(rng) if spec.name not in deleted)
        capacity = ResourceList({each: rng.randint(8, 30) for each in RESOURCES}) if seed % 3 == 0 else None
        before, old = everything(state), runtimes(state.engine)
        result = await forecast(state, *specs, deleted=deleted, capacity=capacity)
        assert everything(state) == before, seed

        for name in deleted:
            state.engine.delete_quota(name)
        state.engine.apply_quotas(specs)
        if capacity:
            state.engine.set_capacity(capacity)
        new = runtimes(state.engine)
        assert {(each.group, each.resource): (each.before, each.after) for each in result.runtimes.first} == {
            key: (old.get(key), new.get(key)) for key in old | new if old.get(key) != new.get(key)
        }, seed
        (started, evicted), (starts_anyway, evicted_anyway) = run_on(state), run_on(generated_state(seed))
        wanted = {
            "started": started - starts_anyway,
            "evicted": evicted - evicted_anyway,
            "held_back": starts_anyway - started,
            "spared": evicted_anyway - evicted,
        }
        assert {name: uids(getattr(result, name)) for name in wanted} == wanted, seed
        seen.update(name for name, pods in wanted.items() if pods)
    assert len(seen) == 4
