"""Pods bound a second by a real kube-scheduler, with fairweir and without."""

from __future__ import annotations

import asyncio
import json
import tempfile
import time
from collections.abc import AsyncGenerator, Iterator
from contextlib import ExitStack, aclosing
from pathlib import Path
from statistics import median
from typing import Any

from bench.processes import baseline, sidecar
from bench.size import Size
from bench.table import Row
from quota.objects.kinds import PODS
from server.cluster.client import ApiClient, path_of
from tests.support.cluster import Cluster
from tests.support.control_plane import ControlPlane

_GROUPS = 20
_METADATA_ONLY = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1"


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
        cluster = Cluster(stack.enter_context(ControlPlane(folder))).__enter__()
        for number in range(size.of(200)):
            cluster.add_node(f"node-{number}", {"cpu": "64", "pods": "110"})
        for number in range(_GROUPS):
            cluster.create(
                cluster.quota(f"team-{number}", min={"cpu": "10"}, max={"cpu": "200", "memory": "1Ti"})
            )
        cluster.create(cluster.quota("full", max={"cpu": "1"}))
        cluster.create(cluster.pod("filler", quota="full", nodeName=cluster.unique("node-0")))
        for number in range(refused):
            cluster.create(cluster.pod(f"refused-{number}", quota="full"))
        for number in range(count):
            cluster.create(
                cluster.pod(f"pod-{number}", {"cpu": "1", "memory": "1Gi"}, quota=f"team-{number % _GROUPS}")
            )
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
    async with asyncio.timeout(600), aclosing(_bindings(client, version)) as bindings:
        async for more in bindings:
            first, bound = first or time.monotonic(), bound + more
            if bound >= count:
                break
    rate = count / (time.monotonic() - (first or 0))
    await starting
    await client.close()
    return rate


async def _bindings(client: ApiClient, version: str) -> AsyncGenerator[int]:
    """How many pods have been bound since the last step. The events are of metadata, and are hardly read."""
    # A busy API server drops its watches.
    while True:
        params = {"watch": "true", "fieldSelector": "spec.nodeName!=", "resourceVersion": version}
        async with client.stream(path_of(PODS), params, accept=_METADATA_ONLY, silence=60) as chunks:
            rest = b""
            async for chunk in chunks:
                *lines, rest = (rest + chunk).split(b"\n")
                if lines:
                    version = json.loads(lines[-1])["object"]["metadata"]["resourceVersion"]
                    yield sum(line.startswith(b'{"type":"ADDED"') for line in lines)
