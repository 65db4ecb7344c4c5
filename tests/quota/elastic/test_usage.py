"""Usage is the integral of use, by day, split at the effective min."""

import random
from collections import Counter
from contextlib import suppress
from datetime import date
from itertools import islice

import pytest

from quota import ResourceList
from quota.elastic import DEFAULT, Flavor, Options, QuotaError, QuotaPod, QuotaSpec
from quota.elastic.engine import Engine, NodeInfo, StoredDay
from quota.steps import finish

GPU, HOUR, DAY = "nvidia.com/gpu", 3600, 86400
MARCH = 1772323200
"""Midnight before 1 March 2026."""


def engine_with(*specs, gpus=16, **options):
    engine = Engine(Options(**options), now=MARCH)
    engine.set_capacity(ResourceList({GPU: gpus, "cpu": 100}))
    engine.apply_quotas(specs)
    return engine


def team(name, least=0, **more):
    return QuotaSpec(name, min={GPU: least}, max={GPU: 16}, **more)


def run(engine, uid, group, gpus=1, node="node", started=None, **more):
    requests = ResourceList({GPU: gpus, **more})
    engine.apply_pod(QuotaPod(uid, quota=group, requests=requests, node_name=node, started=started))


def until(engine, hours):
    finish(engine.advance(MARCH + hours * HOUR))


def hours(engine, group, resource=GPU):
    rows = [each for each in engine.usage.daily(group) if each.resource == resource]
    return pytest.approx((sum(each.owned for each in rows), sum(each.borrowed for each in rows)))


def test_use_is_owned_up_to_the_min_and_each_day_has_its_part():
    engine = engine_with(team("a", 4))
    until(engine, 22)
    run(engine, "train", "a", 6)
    run(engine, "waits", "a", 16, node="")
    until(engine, 25)
    engine.delete_pod("train")
    until(engine, 100)
    assert engine.usage.daily("a") == [(date(2026, 3, 1), GPU, 8, 4, 12), (date(2026, 3, 2), GPU, 4, 2, 6)]
    assert engine.usage.daily("a", since=date(2026, 3, 2)) == [(date(2026, 3, 2), GPU, 4, 2, 6)]
    assert engine.usage.counted("a") == {GPU: (12 * HOUR, 6 * HOUR)}


def test_it_equals_a_sum_over_the_pods_lifetimes():
    chance, names = random.Random(1), ["a", "b", DEFAULT]
    engine = engine_with(team("p", 6, is_parent=True), team("a", 4, parent="p"), team("b", 2, parent="p"))
    now, running, expected = 0.0, {}, Counter()
    for number in range(1500):
        step = chance.choice([0, 0.001, 1, 400]) / HOUR
        for group, gpus in running.values():
            expected[group] += gpus * step
        until(engine, now := now + step)
        uid = chance.choice([*running, str(number), str(number)])
        if uid in running and chance.random() < 0.7:
            engine.delete_pod(uid)
            del running[uid]
        else:
            running[uid] = chance.choice(names), chance.randint(1, 4)
            run(engine, uid, *running[uid])
    expected["p"] = expected["a"] + expected["b"]
    for group, total in expected.items():
        assert sum(each.owned + each.borrowed for each in engine.usage.daily(group)) == pytest.approx(total)


def test_a_held_pod_counts_until_its_hold_ends():
    engine = engine_with(team("a", 4))
    engine.reserve(QuotaPod("held", quota="a", requests=ResourceList({GPU: 2})))
    until(engine, 1)
    engine.unreserve("held")
    until(engine, 2)
    assert hours(engine, "a") == (2, 0)


def test_the_split_follows_the_effective_min_of_a_group_whose_pods_do_not_change():
    engine = engine_with(team("a", 8), team("b", 8))
    run(engine, "train", "a", 8)
    until(engine, 1)
    engine.set_capacity(ResourceList({GPU: 8}))
    until(engine, 2)
    assert hours(engine, "a") == (8 + 4, 4)
    engine.apply_quota(team("b", 0))
    until(engine, 3)
    assert hours(engine, "a") == (8 + 4 + 8, 4)


def test_a_parent_has_its_childrens_use_of_what_no_group_counts_but_not_of_made_up_names():
    engine = engine_with(team("p", is_parent=True), team("q", is_parent=True), team("a", parent="p"))
    run(engine, "train", "a", cpu="1500m", made_up=1)
    until(engine, 2)
    engine.apply_quota(team("a", parent="q"))
    until(engine, 3)
    assert [hours(engine, name, "cpu") for name in "apq"] == [(0, 4.5), (0, 3), (0, 1.5)]
    assert [hours(engine, name) for name in "apq"] == [(0, 3), (0, 2), (0, 1)]
    assert engine.usage.counted("a").keys() == {GPU, "cpu"}


def test_the_flavors_add_up_to_the_plain_resource():
    engine = Engine(now=MARCH)
    engine.set_flavors([Flavor(name, node_labels={"model": name}) for name in ("a100", "h100")])
    for name in ("a100", "h100"):
        engine.put_node(name, NodeInfo(name, ResourceList({GPU: 8}), labels={"model": name}))
    engine.apply_quota(QuotaSpec("a", min={GPU: 8, f"{GPU}@h100": 2}, max={GPU: 16}))
    run(engine, "new", "a", 6, node="h100")
    run(engine, "old", "a", 8, node="a100")
    until(engine, 1)
    assert [hours(engine, "a", GPU + each) for each in ("", "@h100", "@a100")] == [(8, 6), (4, 2), (4, 4)]


def test_a_deleted_group_keeps_its_days_until_they_are_64_days_old():
    engine = engine_with(team("a"), team("b"))
    run(engine, "short", "a")
    run(engine, "long", "b")
    until(engine, 1)
    engine.delete_quota("a")
    until(engine, 63 * 24 + 1)
    assert (hours(engine, "a"), hours(engine, DEFAULT)) == ((0, 1), (0, 63 * 24))
    until(engine, 64 * 24 + 1)
    assert engine.usage.groups() == ["b", DEFAULT]
    until(engine, 5000 * 24 + 1)
    assert hours(engine, "b") == (0, 63 * 24 + 1)
    assert len(engine.usage.by_group["b"][GPU].days) == 64


def test_a_time_that_nobody_saw_is_counted_for_the_pods_that_still_run():
    engine = engine_with(team("p", 4, is_parent=True), team("a", 4, parent="p"))
    run(engine, "old", "a", 3, started=MARCH - 9 * HOUR)
    run(engine, "new", "a", 2, started=MARCH - HOUR)
    run(engine, "waits", "a", 16, node="", started=MARCH - 9 * HOUR)
    bound = engine.bound_pods()
    run(engine, "later", "a", started=MARCH - 1)
    finish(engine.add_unseen_usage(MARCH - 2 * HOUR, MARCH, bound))
    assert engine.usage.daily("a") == [(date(2026, 2, 28), GPU, 3 + 4, 1, 8)]
    assert engine.usage.daily("p") == [(date(2026, 2, 28), GPU, 3 + 4, 1, 0)]
    assert engine.usage.unseen == {MARCH // DAY - 1: 2 * HOUR}
    assert engine.usage.counted("a") == {GPU: (0, 0)}


def test_only_the_latest_deleted_groups_are_kept_even_if_a_store_has_more(monkeypatch):
    monkeypatch.setattr("quota.elastic.usage.ledger._MOST_LEFT_OVER", 2)
    engine = engine_with(*map(team, "abcd"))
    for hour, name in enumerate("abcd", 1):
        run(engine, "pod", name)
        until(engine, hour)
    engine.delete_pod("pod")
    for name in "bcd":
        engine.delete_quota(name)
    finish(engine.usage.add_day(MARCH // DAY, {"z": {GPU: (1, 1)}}))
    until(engine, 5)
    assert engine.usage.groups() == ["a", "c", "d"]
    assert engine.usage.trimmed == {MARCH // DAY}


def test_a_resource_that_has_gone_leaves_the_counter_and_stays_in_the_days():
    engine = engine_with(team("a"))
    run(engine, "train", "a", cpu=2)
    until(engine, 1)
    engine.delete_pod("train")
    assert engine.counted_usage("a").keys() == {GPU, "cpu"}
    engine.set_capacity(ResourceList({GPU: 16}))
    assert (engine.counted_usage("a").keys(), hours(engine, "a", "cpu")) == ({GPU}, (0, 2))


def test_a_made_up_resource_is_not_counted_though_a_max_names_it():
    engine = engine_with(QuotaSpec("a", max={GPU: 1, "made.up/x": 1}))
    run(engine, "train", "a", **{"made.up/x": 1})
    until(engine, 1)
    assert [each.resource for each in engine.usage.daily("a")] == [GPU]


@pytest.mark.parametrize("seed", range(5))
def test_direct_hours_add_up_to_the_clusters_however_groups_move_or_go(seed):
    chance, engine, total, running = random.Random(seed), engine_with(), 0, {}
    for hour in range(1, 80):
        name = chance.choice("abcde")
        if chance.random() < 0.5:
            parent = (
                {"parent": chance.choice("abcd"[: "abcde".index(name)])} if name > "a" and hour % 3 else {}
            )
            with suppress(QuotaError):
                engine.apply_quota(team(name, is_parent=True, is_quota_group=True, **parent))
        elif chance.random() < 0.3:
            with suppress(QuotaError):
                engine.delete_quota(name)
        else:
            uid, gpus = str(chance.randrange(6)), chance.randint(1, 4)
            running[uid] = gpus
            run(engine, uid, name, gpus, cpu=gpus)
        until(engine, hour)
        total += sum(running.values())
    rows = [row for name in engine.usage.groups() for row in engine.usage.daily(name)]
    assert sum(row.owned + row.borrowed for row in rows) > 2 * total
    for resource in (GPU, "cpu"):
        assert sum(row.direct for row in rows if row.resource == resource) == pytest.approx(total)


@pytest.mark.parametrize("pauses", [1, 4, 6])
def test_a_count_that_is_given_up_loses_no_change(pauses):
    names = [f"team-{number}" for number in range(100)]
    engine = engine_with(*map(team, names))
    for name in names:
        run(engine, name, name)
    until(engine, 1)
    for name in names:
        engine.delete_pod(name)
    steps = engine.count_usage(MARCH + HOUR)
    assert len(list(islice(steps, pauses))) == pauses
    until(engine, 10)
    steps.close()
    assert all(hours(engine, name) == (0, 1) for name in names)


@pytest.mark.parametrize(
    ("at", "stored", "more", "expected"),
    [
        (10, 8, {}, 8),
        (9, 8, {}, 8 + 8),
        (9, 72, {}, 80),
        (10, 99, {}, 99),
        (10, None, {}, 0),
        (10, None, {"is_trimmed": True}, 80),
    ],
)
def test_what_is_stored_is_true_up_to_its_time(at, stored, more, expected):
    """This replica has seen 8 GPUs in use for ten hours."""
    engine = engine_with(team("a"), half_life=1000 * DAY)
    run(engine, "train", "a", 8)
    until(engine, 10)
    totals, recent = (
        {"a": {GPU: it}} if stored else {} for it in ((0, (stored or 0) * HOUR), (stored or 0) * HOUR)
    )
    for _ in range(2):
        finish(engine.agree_on_usage(StoredDay(MARCH // DAY, MARCH + at * HOUR, totals, recent, **more)))
        assert hours(engine, "a") == (0, expected)
        assert engine.usage.find("a", GPU).recent == pytest.approx(expected * HOUR, rel=0.001)
