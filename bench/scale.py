"""The largest cluster, from a scripted API server: memory, start-up, and how long a filter call can wait."""

from __future__ import annotations

import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from datetime import datetime
from itertools import islice
from pathlib import Path
from statistics import median
from typing import Any

from bench.manifests import pod_object, quota_object, write_objects
from bench.probe import filter_calls, longest_wait
from bench.processes import resident_bytes, sidecar
from bench.size import Size
from bench.table import Row
from quota import ResourceList
from quota.elastic import QuotaPod, QuotaSpec
from quota.objects.kinds import PODS
from tests.support.realistic_pods import load_pods, millicores
from tests.support.scripted_api import ScriptedApi
from tests.support.sidecar import http

_PODS_A_NODE = 30
_FLAGS = ("--reclaim=dry-run", "--reclaim-after=0s", "--hold-time=1s")


def scale_rows(folder: Path, size: Size) -> Iterator[Row]:
    large, small = size.of(150_000), size.of(15_000)
    figures: dict[tuple[int, str], list[float]] = defaultdict(list)
    for _ in range(size.runs):
        for pods in (0, small, large):
            for name, value in _measure(folder, pods, size, disturb=pods == large):
                figures[pods, name].append(value)
    of = {key: median(values) for key, values in figures.items()}
    per_pod = {pods: (of[pods, "memory"] - of[0, "memory"]) / pods for pods in (small, large)}
    yield Row(
        f"Memory a pod, of {large:,}, with its share of nodes and groups",
        per_pod[large],
        "B",
        target=("≤", 2000),
    )
    yield Row(
        "Memory of the whole process",
        of[large, "memory"] / 1e6,
        "MB",
        of[0, "memory"] / 1e6,
        "MB, empty cluster",
    )
    yield Row(
        "Time until ready", of[large, "ready"], "s", of[large, "lists"], "s, download and decode", ("≤", 2)
    )
    for pods, name in of:
        if name.startswith("during"):
            yield Row(
                f"Longest filter call {name}",
                of[pods, name],
                "ms",
                of[pods, "idle"],
                "ms, undisturbed",
                ("≤", 50),
                True,
            )
    against = f"with {small:,}"
    yield Row(
        f"Median filter call, with {large:,} pods",
        of[large, "call"],
        "µs",
        of[small, "call"],
        f"µs, {against}",
        ("≤", 1.1),
    )
    yield Row(
        f"Memory a pod, with {large:,} pods", per_pod[large], "B", per_pod[small], f"B, {against}", ("≤", 1.1)
    )


def _measure(folder: Path, pods: int, size: Size, disturb: bool) -> Iterator[tuple[str, float]]:
    """A node and a group for each 30 pods. The nodes are full, and most groups borrow."""
    count = pods // _PODS_A_NODE
    specs = [_spec(number) for number in range(count)]
    node_cpu = sum(map(millicores, range(count))) * _PODS_A_NODE // max(1, count)
    with ScriptedApi(folder) as api:
        for number, spec in enumerate(specs):
            api.put(quota_object(spec))
            status = {"allocatable": {"cpu": f"{node_cpu}m", "memory": "256Gi", "pods": "110"}}
            api.put(
                {"apiVersion": "v1", "kind": "Node", "metadata": {"name": f"node-{number}"}, "status": status}
            )

        def list_pods() -> None:
            load_pods(
                api, pods, replicas=_PODS_A_NODE, nodes=count, quota_of=lambda workload: f"group-{workload}"
            )

        list_pods()
        if disturb:
            yield (
                "lists",
                float(
                    subprocess.check_output(
                        [sys.executable, "-m", "bench.baselines", "lists", api.endpoint["server"]]
                    )
                ),
            )
        with sidecar(folder, f"--kubeconfig={api.kubeconfig}", *_FLAGS) as server:
            server.wait_until(lambda: server.logged("ready"), "the log line")
            began, ready = (
                datetime.fromisoformat(server.logged(event)[0]["time"]) for event in ("listening", "ready")
            )
            yield "ready", (ready - began).total_seconds()
            yield "memory", resident_bytes(server)
            if not pods:
                return
            yield "call", median(islice(filter_calls(server.extender_port, count), size.of(10_000))) * 1e6
            for name, disturbance in _disturbances(folder, api, server, specs, list_pods) if disturb else ():
                yield name, longest_wait(server.extender_port, count, disturbance)


def _spec(number: int) -> QuotaSpec:
    """One group in five has a guarantee that it does not use yet."""
    least = ResourceList(cpu=10 if number % 5 else 90, memory="16Gi")
    return QuotaSpec(f"group-{number}", min=least, max=ResourceList(cpu=100 + number % 64, memory="512Gi"))


def _disturbances(
    folder: Path, api: Any, server: Any, specs: list[QuotaSpec], list_pods: Callable[[], None]
) -> Iterator[tuple[str, Callable[[], object]]]:
    def relist() -> None:
        """Every pod has a new version, so that each must be decoded again."""
        lists = len(api.calls(PODS, "list"))
        api.compact(PODS, list_pods)
        server.wait_until(lambda: len(api.calls(PODS, "list")) > lists, "the relist to begin")
        server.wait_until(lambda: api.calls(PODS)[-1].verb == "watch", "the relist to end")

    def fetch(*paths: str) -> None:
        for path in paths * 3:
            if (status := http(server.http_url + path)[0]) != 200:
                raise RuntimeError(f"{path}: {status}")

    def reclaim() -> None:
        for spec in specs[::5]:
            name = f"claimant-{spec.name}"
            api.put(
                pod_object(
                    QuotaPod(
                        name, namespace="waiting", name=name, quota=spec.name, requests=ResourceList(cpu=12)
                    )
                )
            )
        server.wait_until(lambda: server.logged("would evict"), "a plan")
        planned, deadline = 0, time.monotonic() + 60
        while (
            planned != (planned := server.log.read_bytes().count(b"would evict"))
            and time.monotonic() < deadline
        ):
            time.sleep(2)

    def what_if() -> None:
        lowered = [replace(spec, max=spec.min) for spec in specs[1::50]]
        done = server.run("what-if", "-f", write_objects(folder / "change.json", map(quota_object, lowered)))
        if done.returncode:
            raise RuntimeError(done.stderr)

    yield "idle", lambda: time.sleep(len(specs) / 1000)
    yield "during a relist", relist
    yield "during a metrics scrape", lambda: fetch("/metrics")
    yield "during what-if", what_if
    yield f"during reclaim plans for {len(specs[::5]):,} pods", reclaim
    yield "during a page load", lambda: fetch("/", "/page-data")
