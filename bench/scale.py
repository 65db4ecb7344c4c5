"""The largest cluster, from a scripted API server: memory, start-up, and how long a filter call can wait."""

from __future__ import annotations

import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime
from functools import partial
from itertools import islice
from pathlib import Path
from statistics import median

from bench.large_cluster import PODS_A_NODE, large_cluster
from bench.probe import filter_calls, longest_wait, wait_row
from bench.processes import resident_bytes
from bench.size import Size
from bench.table import Row
from quota import ResourceList
from quota.elastic import QuotaSpec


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
            yield wait_row(name, of[pods, name], of[pods, "idle"])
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
    count = pods // PODS_A_NODE
    with large_cluster(folder, [_spec(number) for number in range(count)]) as cluster:
        if disturb:
            command = [sys.executable, "-m", "bench.baselines", "lists", cluster.api.endpoint["server"]]
            yield "lists", float(subprocess.check_output(command))
        with cluster.server() as server:
            began, ready = (
                datetime.fromisoformat(server.logged(event)[0]["time"]) for event in ("listening", "ready")
            )
            yield "ready", (ready - began).total_seconds()
            yield "memory", resident_bytes(server)
            if not pods:
                return
            yield "call", median(islice(filter_calls(server.extender_port, count), size.of(10_000))) * 1e6
            disturbances = {
                "idle": cluster.idle,
                "during a relist": cluster.relist,
                "during a metrics scrape": cluster.scrape,
                "during what-if": cluster.what_if,
                f"during reclaim plans for {len(cluster.specs[::5]):,} pods": cluster.reclaim,
                "during a page load": cluster.load_page,
            }
            for name, disturbance in disturbances.items() if disturb else ():
                yield name, longest_wait(server.extender_port, count, partial(disturbance, server))


def _spec(number: int) -> QuotaSpec:
    """Most groups borrow. One in five has a guarantee that it does not use yet."""
    least = ResourceList(cpu=10 if number % 5 else 90, memory="16Gi")
    return QuotaSpec(f"group-{number}", min=least, max=ResourceList(cpu=100 + number % 64, memory="512Gi"))
