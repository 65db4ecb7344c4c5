"""Pods that change group leave the engine as it would be had they always been there."""

import random

import pytest

from quota import ResourceList
from quota.elastic import Gang, Lifetime, Options, QuotaPod, QuotaSpec
from quota.elastic.engine import Engine, NodeInfo
from quota.steps import finish

GPU = "nvidia.com/gpu"
MAX = ResourceList({"cpu": 500, GPU: 500})


def engine_with(specs, pods, nodes=4, gpus=64):
    engine = Engine(Options(in_cluster=True, queue=True), reclaim_after=0, evicts=True)
    for name in (f"node-{number}" for number in range(nodes)):
        engine.put_node(
            name, NodeInfo(name=name, allocatable=ResourceList({"cpu": 99, GPU: gpus, "pods": 99}))
        )
    engine.apply_quotas(specs)
    for pod in pods:
        engine.apply_pod(pod)
    return engine


def untidy_pods(rng):
    for number in range(120):
        kind = random.Random(rng.randrange(12))
        node = f"node-{number % 4}" if rng.random() < 0.85 else ""
        yield QuotaPod(
            f"pod-{number}",
            namespace=kind.choice(["x", "y"]),
            quota=kind.choice(["", "", "a", "b"]),
            requests=ResourceList({"cpu": 1, GPU: kind.choice([0, 1])}),
            priority=kind.choice([0, 5]),
            non_preemptible=kind.random() < 0.2,
            evictable=kind.random() < 0.8,
            ends_by_itself=kind.random() < 0.5,
            gang=Gang(f"gang-{number % 3}", 2) if kind.random() < 0.3 else None,
            lifetime=Lifetime(expected_duration=60 + number) if kind.random() < 0.3 else None,
            node_name=node,
            terminates_at=30.0 if node and rng.random() < 0.1 else None,
        )


def totals(engine):
    finish(engine.run_queue())
    state = engine._state
    groups = {
        name: (
            (summary := engine.get_quota(name)).used,
            summary.request,
            summary.non_preemptible_used,
            {uid: info.group for uid, info in group.pods.items()},
            group.service_use,
            group.daemon_use,
            group.preemptible_priorities,
        )
        for name, group in state.groups.items()
    }
    return groups, state.pods.endings.by_group, {key: gang.groups for key, gang in state.gangs.by_key.items()}


@pytest.mark.parametrize("seed", range(10))
def test_every_total_follows_the_pods(seed):
    pods = list(untidy_pods(random.Random(seed)))
    a, b = QuotaSpec("a", max=MAX, namespaces=("x", "y")), QuotaSpec("b", max=MAX)
    engine = engine_with([a, b], pods)
    a, b = QuotaSpec("a", max=MAX, namespaces=("y",)), QuotaSpec("b", max=MAX, namespaces=("x",))
    engine.apply_quotas([a, b])
    assert totals(engine) == totals(engine_with([a, b], pods))
    engine.delete_quota("a")
    assert totals(engine) == totals(engine_with([b], pods))
    for pod in pods:
        engine.delete_pod(pod.uid)
    assert totals(engine) == totals(engine_with([b], []))


def test_a_pod_that_waits_at_its_groups_max_starts_when_the_running_replicas_move_out():
    one = ResourceList({GPU: 1})
    running = [QuotaPod(f"x-{n}", namespace="x", requests=one, node_name="node-0") for n in range(4)]
    waiting = QuotaPod("waiting", namespace="y", requests=ResourceList({GPU: 4}))
    engine = engine_with([QuotaSpec("a", max=one * 4, namespaces=("x", "y"))], [*running, waiting])
    assert finish(engine.start_in_order()) == []
    engine.apply_quotas(
        [QuotaSpec("a", max=one * 4, namespaces=("y",)), QuotaSpec("b", max=MAX, namespaces=("x",))]
    )
    assert [each.pod.uid for each in finish(engine.start_in_order())] == ["waiting"]


def test_the_queue_is_told_once_of_many_replicas(monkeypatch):
    pods = [
        QuotaPod(f"x-{n}", namespace="x", requests=ResourceList(cpu=1), node_name=f"node-{n % 4}")
        for n in range(200)
    ]
    engine, told = engine_with([], pods), []
    monkeypatch.setattr(engine._queue, "pod_changed", lambda info, *_: told.append(info))
    engine.apply_quota(QuotaSpec("a", max=MAX, namespaces=("x",)))
    assert (len(told), engine.get_quota("a").used) == (1, ResourceList(cpu=200))
