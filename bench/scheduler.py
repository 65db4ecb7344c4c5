"""Pods bound a second by a real kube-scheduler, with fairweir and without."""

from __future__ import annotations

import asyncio
import operator
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, aclosing
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

from bench.processes import baseline, cpu_seconds, sidecar
from bench.real_cluster import bindings, new_cluster, team_pod
from bench.size import Size
from bench.table import Row
from quota.objects.kinds import PODS
from server.cluster.client import ApiClient, path_of


class _Run(NamedTuple):
    rate: float
    extender_cpu: float
    """Microseconds a pod."""


def scheduler_rows(folder: Path, size: Size) -> Iterator[Row]:
    """In a cluster fairweir always enforces the queue, so every pod here has had to be given its turn."""
    refused = size.of(500)
    setups = (("empty", 0), ("fairweir", 0), ("watching", 0), ("none", 0), ("fairweir", refused))
    runs = [[_run(folder, size, *setup) for setup in setups] for _ in range(2 * size.runs - 1)]
    empty, ours, watching, none, crowded = (
        _Run(*map(median, zip(*each, strict=True))) for each in zip(*runs, strict=True)
    )
    what = f"kube-scheduler, {size.of(2000):,} pods on {size.of(200)} nodes"
    against = empty.rate, "pods/s, empty extender"
    yield Row(what, ours.rate, "pods/s", *against, ("≥", 0.95))
    yield Row(f"The same, with {refused} refused pods waiting", crowded.rate, "pods/s", *against, ("≥", 0.9))
    yield Row("The same, with an empty extender that watches pods", watching.rate, "pods/s", *against)
    yield Row("The same, with no extender", none.rate, "pods/s", *against)
    cpu = ours.extender_cpu, "µs", empty.extender_cpu, "µs, empty extender"
    yield Row("The extender's CPU a pod, with no refused pods", *cpu)


def _run(folder: Path, size: Size, extender: str, refused: int) -> _Run:
    """On a new control plane, with all pods queued before the scheduler starts."""
    folder, count = Path(tempfile.mkdtemp(dir=folder)), size.of(2000)
    with ExitStack() as stack:
        cluster = new_cluster(stack, folder, size)
        cluster.create(cluster.quota("full", max={"cpu": "1"}))
        cluster.create(cluster.pod("filler", quota="full", nodeName=cluster.unique("node-0")))
        for number in range(refused):
            cluster.create(cluster.pod(f"refused-{number}", quota="full"))
        for number in range(count):
            cluster.create(team_pod(cluster, number))
        process = url = None
        if extender == "fairweir":
            process = stack.enter_context(sidecar(folder, f"--kubeconfig={cluster.kubeconfig}"))
            url = process.extender_url
        elif extender != "none":
            watch = [str(cluster.kubeconfig)] if extender == "watching" else []
            process, address = stack.enter_context(baseline(folder, "extender", *watch))
            url = f"http://{address}"
        return asyncio.run(_watch_bindings(cluster, process, url, count, stack))


async def _watch_bindings(cluster: Any, extender: Any, url: str | None, count: int, stack: ExitStack) -> _Run:
    """From the first binding to the last."""

    def clocks() -> tuple[float, float]:
        return time.monotonic(), cpu_seconds(extender) if extender else 0.0

    client = await ApiClient.connect(cluster.kubeconfig)
    version = cluster.request("GET", path_of(PODS), limit=1)["metadata"]["resourceVersion"]
    starting = asyncio.create_task(
        asyncio.to_thread(lambda: stack.callback(cluster.start_scheduler(url).kill))
    )
    bound, first = 0, None
    async with asyncio.timeout(600), aclosing(bindings(client, version)) as steps:
        async for more in steps:
            first, bound = first or clocks(), bound + more
            if bound >= count:
                break
    assert first
    seconds, cpu = map(operator.sub, clocks(), first)
    await starting
    await client.close()
    return _Run(count / seconds, 1e6 * cpu / count)
