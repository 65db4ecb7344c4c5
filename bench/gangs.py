"""A large gang in a large cluster: how long its plan takes, and how long a filter call waits meanwhile."""

from __future__ import annotations

import json
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from typing import Any

from bench.load import GPU
from bench.manifests import pod_object, quota_object
from bench.probe import longest_wait
from bench.processes import sidecar
from bench.size import Size
from bench.table import Row
from quota import ResourceList
from quota.elastic import Gang, Options, QuotaPod, QuotaSpec
from quota.elastic.engine import Engine, NodeInfo
from quota.objects.kinds import PODS
from quota.objects.meta import Labels
from quota.steps import finish
from tests.support.scripted_api import ScriptedApi

_NODE = ResourceList({GPU: 8, "cpu": 96, "memory": "1Ti", "pods": 110})
_MEMBER = ResourceList({GPU: 8, "cpu": 64, "memory": "512Gi"})
_BORROWER = ResourceList({GPU: 4, "cpu": 16, "memory": "64Gi"})
_GROUPS, _ZONES = 50, 3
_UNSCHEDULABLE = {"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]}


def gang_rows(folder: Path, size: Size) -> Iterator[Row]:
    members, nodes = size.of(512), size.of(5000)
    few = max(1, members // 10)
    for name, is_full in (("admitted", False), ("given room by reclaim", True)):
        runs = [[_plan(count, nodes, is_full) for count in (members, few)] for _ in range(size.runs)]
        large, small = map(median, zip(*runs, strict=True))
        yield Row(
            f"A gang of {members} is {name}, on {nodes:,} nodes",
            large,
            "ms",
            small,
            f"ms, of {few}",
            ("≤", 15),
        )
        runs = [_waits(folder, members, nodes, is_full) for _ in range(size.runs)]
        disturbed, idle = map(median, zip(*runs, strict=True))
        yield Row("Longest filter call meanwhile", disturbed, "ms", idle, "ms, undisturbed", ("≤", 50), True)


def _specs(nodes: int) -> list[QuotaSpec]:
    most = _NODE.mask([GPU, "cpu", "memory"]) * nodes
    others = [QuotaSpec(f"group-{number}", max=most) for number in range(_GROUPS)]
    return [QuotaSpec("training", min=_MEMBER * (nodes // 4), max=most), *others]


def _running(nodes: int, is_full: bool) -> list[QuotaPod]:
    """Two pods fill a node. Unless the cluster is full, each second node has one, and the others none."""
    hosts = [number // 2 for number in range(2 * nodes)] if is_full else range(0, nodes, 2)
    return [
        QuotaPod(
            f"pod-{n}",
            namespace="work",
            name=f"pod-{n}",
            quota=f"group-{n % _GROUPS}",
            requests=_BORROWER,
            node_name=f"node-{host}",
            created=n,
        )
        for n, host in enumerate(hosts)
    ]


def _members(count: int) -> list[QuotaPod]:
    gang = Gang("train", count, "zone")
    return [
        QuotaPod(
            f"member-{n}", namespace="work", name=f"member-{n}", quota="training", requests=_MEMBER, gang=gang
        )
        for n in range(count)
    ]


def _plan(members: int, nodes: int, is_full: bool) -> float:
    """Milliseconds of CPU, from the first member's arrival until all have a turn or a nomination."""
    engine = Engine(Options(in_cluster=True, queue=True, backfill=True), reclaim_after=0)
    engine.apply_quotas(_specs(nodes))
    for number in range(nodes):
        engine.put_node(name := f"node-{number}", NodeInfo(name, _NODE, Labels(zone=str(number % _ZONES))))
    for pod in _running(nodes, is_full):
        engine.apply_pod(pod)
    finish(engine.run_queue())
    pods, start = _members(members), time.process_time()
    for pod in pods:
        engine.apply_pod(pod)
    while not engine.is_queue_settled:
        finish(engine.run_queue())
    if is_full and (plan := finish(engine.reclaim_round().next_plan())):
        engine.commit(plan)
    elapsed = time.process_time() - start
    if engine.view.reservation_counts().total() != members:
        raise RuntimeError("the gang was not planned")
    return elapsed * 1000


def _waits(folder: Path, members: int, nodes: int, is_full: bool) -> list[float]:
    """From a real server: during the gang's arrival and plan, and with nothing going on."""
    with ScriptedApi(folder) as api:
        for spec in _specs(nodes):
            api.put(quota_object(spec))
        for number in range(nodes):
            metadata = {"name": f"node-{number}", "labels": {"zone": str(number % _ZONES)}}
            api.put(
                {
                    "apiVersion": "v1",
                    "kind": "Node",
                    "metadata": metadata,
                    "status": {"allocatable": _NODE.to_strings()},
                }
            )
        running = _running(nodes, is_full)

        def render(number: int, version: int) -> bytes:
            pod = pod_object(running[number])
            pod["metadata"]["resourceVersion"] = str(version)
            return json.dumps(pod).encode()

        api.load(PODS, [(pod.namespace, pod.name) for pod in running], render)
        flags = ("--backfill", "--reclaim=on", "--reclaim-after=0s", "--hold-time=1s")
        with sidecar(folder, f"--kubeconfig={api.kubeconfig}", *flags) as server:
            server.wait_until(lambda: server.logged("ready"), "the log line")
            time.sleep(nodes / 2000)
            idle = longest_wait(server.extender_port, _GROUPS, lambda: time.sleep(nodes / 2000))
            return [longest_wait(server.extender_port, _GROUPS, lambda: _submit(api, server, members)), idle]


def _submit(api: Any, server: Any, members: int) -> None:
    """Returns once the plan is being carried out. The members have been refused, so they are woken."""
    declared = {"gang": "train", "gang-size": str(members), "gang-topology": "zone"}
    for pod in map(pod_object, _members(members)):
        pod["metadata"]["annotations"] = {f"fairweir.io/{key}": text for key, text in declared.items()}
        api.put(pod | {"status": _UNSCHEDULABLE})

    def is_planned() -> bool:
        paths = [call.path for verb in ("PATCH", "POST") for call in api.calls(verb=verb)]
        return sum("/pods/member-" in path or path.endswith("/eviction") for path in paths) >= members

    server.wait_until(is_planned, "the wake-ups or the evictions")
