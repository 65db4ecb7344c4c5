"""Pods bound a second by a real kube-scheduler, with fairweir and without."""

from __future__ import annotations

import asyncio
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack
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
    setups = (("empty", 0), ("fairweir", 0), ("none", 0), ("fairweir", refused))
    runs = [[_rate(folder, size, *setup) for setup in setups] for _ in range(size.runs)]
    empty, ours, none, crowded = map(median, zip(*runs, strict=True))
    what, against = (
        f"kube-scheduler, {size.of(2000):,} pods on {size.of(200)} nodes",
        "pods/s, empty extender",
    )
    yield Row(what, ours, "pods/s", empty, against, ("≥", 0.9))
    yield Row(f"The same, with {refused} refused pods waiting", crowded, "pods/s", empty, against)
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
        elif extender == "empty":
            url = "http://" + stack.enter_context(baseline(folder, "extender"))[1]
        return asyncio.run(_watch_bindings(cluster, url, count, stack))


async def _watch_bindings(cluster: Any, url: str | None, count: int, stack: ExitStack) -> float:
    """From the first binding to the last. The watch is of metadata, and its events are counted, not decoded."""
    client = await ApiClient.connect(cluster.kubeconfig)
    params = {
        "watch": "true",
        "fieldSelector": "spec.nodeName!=,metadata.name!=filler",
        "resourceVersion": "0",
    }
    bound, first = 0, None
    try:
        async with (
            asyncio.timeout(600),
            client.stream(path_of(PODS), params, accept=_METADATA_ONLY, silence=120) as chunks,
        ):
            starting = asyncio.create_task(
                asyncio.to_thread(lambda: stack.callback(cluster.start_scheduler(url).kill))
            )
            async for chunk in chunks:
                first = first or time.monotonic()
                bound += chunk.count(b'{"type":"ADDED"')
                if bound >= count:
                    rate = count / (time.monotonic() - first)
                    await starting
                    return rate
        raise RuntimeError(f"the watch ended after {bound} of {count} bindings")
    finally:
        await client.close()
