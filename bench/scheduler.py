"""Pods bound a second by a real kube-scheduler, with fairweir and without."""

from __future__ import annotations

import asyncio
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, aclosing
from pathlib import Path
from statistics import median
from typing import Any

from bench.processes import baseline, sidecar
from bench.real_cluster import bindings, new_cluster, team_pod
from bench.size import Size
from bench.table import Row
from quota.objects.kinds import PODS
from server.cluster.client import ApiClient, path_of


def scheduler_rows(folder: Path, size: Size) -> Iterator[Row]:
    refused = size.of(500)
    setups = (("empty", 0), ("fairweir", 0), ("watching", 0), ("none", 0), ("fairweir", refused))
    runs = [[_rate(folder, size, *setup) for setup in setups] for _ in range(2 * size.runs - 1)]
    empty, ours, watching, none, crowded = map(median, zip(*runs, strict=True))
    what, against = (
        f"kube-scheduler, {size.of(2000):,} pods on {size.of(200)} nodes",
        "pods/s, empty extender",
    )
    yield Row(what, ours, "pods/s", empty, against, ("≥", 0.9))
    yield Row(f"The same, with {refused} refused pods waiting", crowded, "pods/s", empty, against)
    yield Row("The same, with an empty extender that watches pods", watching, "pods/s", empty, against)
    yield Row("The same, with no extender", none, "pods/s", empty, against)


def _rate(folder: Path, size: Size, extender: str, refused: int) -> float:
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
        url = None
        if extender == "fairweir":
            url = stack.enter_context(sidecar(folder, f"--kubeconfig={cluster.kubeconfig}")).extender_url
        elif extender != "none":
            watch = [str(cluster.kubeconfig)] if extender == "watching" else []
            url = "http://" + stack.enter_context(baseline(folder, "extender", *watch))[1]
        return asyncio.run(_watch_bindings(cluster, url, count, stack))


async def _watch_bindings(cluster: Any, url: str | None, count: int, stack: ExitStack) -> float:
    """From the first binding to the last."""
    client = await ApiClient.connect(cluster.kubeconfig)
    version = cluster.request("GET", path_of(PODS), limit=1)["metadata"]["resourceVersion"]
    starting = asyncio.create_task(
        asyncio.to_thread(lambda: stack.callback(cluster.start_scheduler(url).kill))
    )
    bound, first = 0, None
    async with asyncio.timeout(600), aclosing(bindings(client, version)) as steps:
        async for more in steps:
            first, bound = first or time.monotonic(), bound + more
            if bound >= count:
                break
    rate = count / (time.monotonic() - (first or 0))
    await starting
    await client.close()
    return rate
