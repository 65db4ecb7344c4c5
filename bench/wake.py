"""From a freed slot to the wake-up of the pod whose turn it is, with a short queue and a long one."""

from __future__ import annotations

import json
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from typing import Any

from bench.load import GPU
from bench.manifests import pod_object, quota_object
from bench.processes import cpu_seconds, sidecar
from bench.size import Size
from bench.table import Row
from quota import ResourceList
from quota.elastic import QuotaPod, QuotaSpec
from quota.objects.kinds import PODS
from tests.support.scripted_api import ScriptedApi

_FLAGS = ("--backfill", "--reclaim=on")
_GPUS_A_NODE = 8
_RACKS = 5
_PAUSE = 0.3
"""Seconds between a binding and the next freed slot."""
_UNSCHEDULABLE = {"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]}


def wake_rows(folder: Path, size: Size) -> Iterator[Row]:
    short, long = size.of(5_000), size.of(50_000)
    for name, are_distinct in (("alike", False), ("all distinct", True)):
        runs = [
            [_Cluster(size, are_distinct).measure(folder, waiting) for waiting in (short, long)]
            for _ in range(size.runs)
        ]
        for field, what, target in ((0, "Freed slot to wake-up", ("≤", 2.0)), (1, "Server CPU a slot", None)):
            few, many = (median(run[which][field] for run in runs) for which in (0, 1))
            yield Row(f"{what}, {long:,} waiting, {name}", many, "ms", few, f"ms, with {short:,}", target)


class _Cluster:
    """Its nodes are full of 1-GPU pods, every group is at its runtime, and all have more waiting."""

    def __init__(self, size: Size, are_distinct: bool) -> None:
        self._nodes, self._groups, self._slots = size.of(1000), size.of(400), max(3, size.of(40))
        self._are_distinct = are_distinct

    def measure(self, folder: Path, waiting: int) -> tuple[float, float]:
        """In milliseconds: the median wait, and the server's mean CPU time from one freed slot to the next."""
        running = self._nodes * _GPUS_A_NODE
        with ScriptedApi(folder) as api:
            self._fill(api, running, waiting)
            with sidecar(folder, f"--kubeconfig={api.kubeconfig}", *_FLAGS) as server:
                # A slot that is freed during the first pass may wake two pods, and only one is ever bound here.
                _wait_for_rest(server)
                self._free_slot(api, server, 0)
                before = cpu_seconds(server)
                waits = [self._free_slot(api, server, n * 7919 % running) for n in range(1, self._slots + 1)]
                return median(waits) * 1000, (cpu_seconds(server) - before) * 1000 / self._slots

    def _fill(self, api: Any, running: int, waiting: int) -> None:
        for number in range(self._groups):
            least, most = ResourceList({GPU: running // self._groups // 2}), ResourceList({GPU: running})
            api.put(quota_object(QuotaSpec(f"group-{number}", min=least, max=most)))
        for number in range(self._nodes):
            metadata = {"name": f"node-{number}", "labels": {"rack": str(number % _RACKS)}}
            status = {"allocatable": {GPU: str(_GPUS_A_NODE), "memory": "1Ti", "pods": "110"}}
            api.put({"apiVersion": "v1", "kind": "Node", "metadata": metadata, "status": status})

        def render(number: int, version: int) -> bytes:
            pod = self._pod(number, f"node-{number // _GPUS_A_NODE}" if number < running else "")
            pod["metadata"]["resourceVersion"] = str(version)
            return json.dumps(pod).encode()

        api.load(PODS, [("work", f"pod-{number}") for number in range(running + waiting)], render)

    def _pod(self, number: int, node: str) -> dict[str, Any]:
        """Distinct pods differ in their memory and in their node affinity, which also rules out one rack."""
        name, memory = f"pod-{number}", 2**30 + (number * 7919 % 100_003) * 1024 * self._are_distinct
        requests = ResourceList({GPU: 1, "memory": memory})
        quota = f"group-{number % self._groups}"
        pod = pod_object(
            QuotaPod(name, namespace="work", name=name, quota=quota, requests=requests, node_name=node)
        )
        pod["metadata"]["creationTimestamp"] = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(1e9 + number))
        if self._are_distinct and not node:
            avoided = [str((number + number // self._groups) % _RACKS), name]
            terms = [{"matchExpressions": [{"key": "rack", "operator": "NotIn", "values": avoided}]}]
            required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}
            pod["spec"]["affinity"] = {"nodeAffinity": required}
        return pod if node else pod | {"status": _UNSCHEDULABLE}

    def _free_slot(self, api: Any, server: Any, number: int) -> float:
        """End a pod, wait for a wake-up, and bind the woken pod in its place. Returns the seconds waited."""
        seen, start = len(api.calls(verb="PATCH")), time.monotonic()
        api.delete(PODS, "work", f"pod-{number}")

        def wake_ups() -> list[Any]:
            return [call for call in api.calls(verb="PATCH")[seen:] if "/pods/" in call.path]

        server.wait_until(wake_ups, "a wake-up")
        call = wake_ups()[0]
        api.put(self._pod(int(call.path.rpartition("-")[2]), f"node-{number // _GPUS_A_NODE}"))
        time.sleep(_PAUSE)
        return float(call.at - start)


def _wait_for_rest(server: Any) -> None:
    """Until the work of starting is done, such as writing every group's status; for a minute at most."""
    for _ in range(60):
        before = cpu_seconds(server)
        time.sleep(1)
        if cpu_seconds(server) - before < 0.05:
            return
