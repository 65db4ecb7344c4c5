"""A prediction says what adding and reserving the pods one by one would do, and leaves the state alone."""

import random

import pytest
from msgspec.structs import replace

from quota import ResourceList as R
from quota.elastic import Options, QuotaPod, QuotaSpec, Reason
from quota.elastic.engine import Engine
from quota.elastic.model.node import NodeInfo
from quota.elastic.predict.batches import Replicas
from quota.objects.rollout import Rollout
from quota.steps import finish
from tests.support.inside import state_of


def pod(uid, group, cpu=1, **fields):
    return QuotaPod(uid, quota=group, requests=R({"cpu": cpu, "memory": 1}), **fields)


def world(seed):
    pick = random.Random(seed)
    manager = Engine(Options(guarantee_usage=seed % 4 == 0))
    manager.set_capacity(R({"cpu": 30}))
    specs = [QuotaSpec("org", is_parent=True, min=R({"cpu": 12}), max=R({"cpu": 24}))]
    for name, parent in (("a", "org"), ("b", "org"), ("c", "")):
        limits = {"min": R({"cpu": pick.randint(0, 6)}), "max": R({"cpu": pick.randint(6, 24)})}
        specs.append(QuotaSpec(name, parent=parent, allow_lent_resource=pick.random() < 0.7, **limits))
    manager.apply_quotas(specs)
    for number in range(8):
        manager.apply_pod(
            pod(f"old-{number}", pick.choice("abc"), pick.randint(1, 4), node_name=pick.choice(["", "n"]))
        )
    batches = [
        Replicas(
            pod(
                f"new-{number}",
                pick.choice(["a", "b", "c", ""]),
                pick.randint(1, 3),
                non_preemptible=pick.random() < 0.2,
            ),
            pick.randint(1, 9),
        )
        for number in range(4)
    ]
    return manager, batches


def snapshot(manager):
    inner = state_of(manager)
    summaries = [manager.get_quota(name, include_pods=True) for name in manager.quota_names()]
    accounts = [sorted(group.accounts) for group in (*inner.groups.values(), *inner.tree.roots.values())]
    return summaries, accounts, list(inner.pods.infos), inner.version


def one_by_one(manager, batches):
    replicas = [[replace(each.pod, uid=f"{each.pod.uid}-{n}") for n in range(each.count)] for each in batches]
    for pods in replicas:
        for each in pods:
            manager.apply_pod(each)
    pool = state_of(manager).tree.roots[""].accounts["cpu"]
    return [
        sum(
            pool.used + each.requests.amounts["cpu"] <= pool.capacity and manager.reserve(each).fits
            for each in pods
        )
        for pods in replicas
    ]


@pytest.mark.parametrize("first_seed", range(0, 200, 50))
def test_it_agrees_with_real_pods_and_is_unseen_at_every_pause(first_seed):
    for seed in range(first_seed, first_seed + 50):
        manager, batches = world(seed)
        before = snapshot(manager)
        for _ in manager.predict_starts(batches):
            assert snapshot(manager) == before
        starts = finish(manager.predict_starts(batches))
        assert snapshot(manager) == before
        assert [start.count for start in starts] == one_by_one(manager, batches), seed


def on_nodes(*sizes):
    engine = Engine()
    for number, size in enumerate(sizes):
        engine.put_node(f"n{number}", NodeInfo(f"n{number}", R({"memory": 1000, **size})))
    return engine


def test_room_that_is_split_among_nodes_is_of_no_use_to_a_large_pod():
    engine = on_nodes({"cpu": 5}, {"cpu": 5}, {"cpu": 5, "pods": 1})
    starts = finish(engine.predict_starts([Replicas(pod("large", "", 3), 5), Replicas(pod("small", ""), 9)]))
    assert [(start.count, start.refusal) for start in starts] == [(3, None), (4, None)]


def test_the_work_does_not_grow_with_the_replicas():
    engine, batches = on_nodes({"cpu": 1}), [Replicas(QuotaPod("empty"), 2_000_000_000)]
    assert sum(1 for _ in engine.predict_starts(batches)) < 10
    assert finish(engine.predict_starts(batches))[0].count == 2_000_000_000


def test_a_pod_that_names_its_node_or_another_scheduler_asks_no_quota_but_uses_it():
    manager = Engine()
    manager.set_capacity(R({"cpu": 30}))
    manager.apply_quota(QuotaSpec("a", max=R({"cpu": 2})))
    pods = pod("pinned", "a", node_name="n"), pod("foreign", "a", schedulable=False), pod("plain", "a")
    starts = finish(manager.predict_starts([Replicas(each, 3) for each in pods]))
    assert [start.count for start in starts] == [3, 3, 0]
    assert starts[2].refusal.reason is Reason.OVER_MAX


def test_a_group_may_be_deleted_at_any_pause():
    for pause in range(8):
        manager, batches = world(1)
        untouched, _ = world(1)
        for count, _ in enumerate(manager.predict_starts([Replicas(pod("x", "c"), 5), *batches])):
            if count == pause:
                manager.delete_quota("c")
        untouched.delete_quota("c")
        assert snapshot(manager) == snapshot(untouched)


def full_group(seed=0, most=6, node_cpu=100):
    """Three pods of 2 CPUs run in group a."""
    engine = Engine(Options(queue=seed % 2 == 0))
    engine.put_node("n", NodeInfo("n", R({"cpu": node_cpu, "memory": 1000, "pods": 100})))
    engine.apply_quota(QuotaSpec("a", max=R({"cpu": most})))
    for uid in "xyz":
        engine.apply_pod(pod(uid, "a", 2, node_name="n"))
    return engine


def rolled_out_for_real(engine, new, rollout):
    """What the Deployment controller and a scheduler do, one pod at a time."""
    old, started = list("xyz"), 0
    while started < rollout.replicas:
        while old and len(old) + started > rollout.replicas - rollout.max_unavailable:
            engine.delete_pod(old.pop())
        engine.apply_pod(replace(new, uid=f"new-{started}"))
        finish(engine.start_in_order())
        if not engine.view.pods[f"new-{started}"].pod.node_name:
            break
        started += 1
    return started


def test_a_rollout_gets_as_far_as_a_real_one_and_is_unseen_at_every_pause():
    ends = set()
    for seed in range(200):
        pick = random.Random(seed)
        engine = full_group(seed, pick.randint(6, 14), pick.randint(6, 14))
        new, unavailable = pod("new", "a", pick.randint(1, 4)), pick.randint(0, 2)
        rollout = Rollout(pick.randint(2, 5), pick.randint(0 if unavailable else 1, 2), unavailable)
        batches, before = [Replicas(new, rollout.replicas, rollout, "xyz")], snapshot(engine)
        for _ in engine.predict_starts(batches):
            assert snapshot(engine) == before
        (start,) = finish(engine.predict_starts(batches))
        assert start.count == rolled_out_for_real(engine, new, rollout), seed
        ends.add((start.count > 0, start.count == rollout.replicas))
    assert len(ends) == 3


@pytest.mark.parametrize(("waiting", "started"), [(["surge"], 3), (["surge", "another"], 0)])
def test_the_place_of_a_waiting_pod_that_leaves_goes_to_the_next_in_line(waiting, started):
    engine = full_group()
    for created, uid in enumerate(waiting):
        engine.apply_pod(pod(uid, "a", 2, created=created))
    finish(engine.run_queue())
    before = snapshot(engine), engine.view.reservation_counts()
    batch = Replicas(pod("new", "a", 2), 3, Rollout(3, 0, 1), replaced="yz", leaving=["surge", "x"])
    assert finish(engine.predict_starts([batch]))[0].count == started
    assert (snapshot(engine), engine.view.reservation_counts()) == before


@pytest.mark.parametrize("limits", [{"most": 6}, {"most": 100, "node_cpu": 6}])
def test_a_pod_that_really_leaves_meanwhile_frees_its_room_once(limits):
    for pause in range(4):
        engine = full_group(**limits)
        steps = engine.predict_starts([Replicas(pod("new", "a", 2), 3, leaving=["x"])])
        for _ in range(pause):
            next(steps)
        engine.delete_pod("x")
        assert finish(steps)[0].count == 1
