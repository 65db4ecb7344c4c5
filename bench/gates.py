"""Gate mode against the same control plane with no quota: pods bound a second, and API writes a pod."""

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

from prometheus_client.parser import text_string_to_metric_families

from bench.processes import cpu_seconds
from bench.real_cluster import bindings, new_cluster, team_pod
from bench.size import Size
from bench.table import Row
from quota.objects.kinds import ELASTIC_QUOTAS, NAMESPACES, PODS
from server.cluster.client import METADATA_ONLY, ApiClient, path_of
from tests.support.observe import refusals
from tests.support.waiting import wait_until
from tests.support.webhooks import MUTATING, Replica, register

_CREATORS = 16
_WRITES = {"POST", "PUT", "PATCH", "APPLY", "DELETE"}


class _Run(NamedTuple):
    rate: float
    writes: float
    """A pod, like the next two."""
    own_cpu_ms: float
    others_cpu_ms: float


def gate_rows(folder: Path, size: Size) -> Iterator[Row]:
    setups = ("no quota", "room", "backlog")
    runs = [[_run(folder, size, setup) for setup in setups] for _ in range(size.runs)]
    base, room, backlog = (_Run(*map(median, zip(*each, strict=True))) for each in zip(*runs, strict=True))
    what, rate = f"Gate mode, {size.of(2000):,} pods on {size.of(200)} nodes", (base.rate, "pods/s, no quota")
    writes, cpu = (
        (base.writes, "in all, no quota"),
        (base.others_cpu_ms, "ms, the control plane's with no quota"),
    )
    yield Row(what, room.rate, "pods/s", *rate, ("≥", 0.6))
    yield Row(
        "More API writes a pod", room.writes - base.writes, "writes", *writes, ("≤", 1.1), absolute=True
    )
    yield Row("The control plane's CPU a pod", room.others_cpu_ms, "ms", *cpu)
    yield Row("fairweir's CPU a pod", room.own_cpu_ms, "ms", *cpu)
    yield Row("Gate mode, a backlog of as many once quota is raised", backlog.rate, "pods/s", *rate)
    yield Row("More API writes a pod that waited", backlog.writes - base.writes, "writes", *writes)


def _run(folder: Path, size: Size, setup: str) -> _Run:
    """On a new control plane."""
    folder, count = Path(tempfile.mkdtemp(dir=folder)), size.of(2000)
    with ExitStack() as stack:
        cluster = new_cluster(stack, folder, size)
        stack.callback((scheduler := cluster.start_scheduler()).kill)
        own = [] if setup == "no quota" else [_enforce(stack, folder, cluster)]
        if setup == "backlog":
            _set_max(cluster, "10", "1Mi")

        def cpu_ms() -> list[float]:
            others = [scheduler, *cluster.control_plane.daemons]
            return [1000 * sum(map(cpu_seconds, each)) / count for each in (own, others)]

        writes, cpu = _writes(cluster), cpu_ms()
        seconds = asyncio.run(_bind(cluster, count, setup == "backlog"))
        spent = list(map(operator.sub, cpu_ms(), cpu))
        return _Run(count / seconds, (_writes(cluster) - writes) / count, *spent)


def _enforce(stack: ExitStack, folder: Path, cluster: Any) -> Any:
    cluster.patch(
        cluster.manifest(NAMESPACES, cluster.namespace), {"metadata": {"labels": {"gated": cluster.name}}}
    )
    flags = "--gates", f"--gate-namespaces=gated={cluster.name}", f"--elect={cluster.namespace}/fairweir"
    replica = Replica(cluster, folder, *flags, "--resource-quotas")
    stack.callback(replica.kill)
    register(cluster, stack, MUTATING, replica)
    replica.wait_ready()

    def is_gated() -> bool:
        probe = cluster.create(cluster.pod("probe"), dryRun="All", ignore=[500])
        return bool(probe and probe["spec"].get("schedulingGates"))

    wait_until(lambda: is_gated() and "\nfairweir_active 1" in replica.get("/metrics"))
    return replica


def _set_max(cluster: Any, cpu: str, memory: str) -> None:
    for quota in cluster.list(ELASTIC_QUOTAS):
        cluster.patch(quota, {"spec": {"max": {"cpu": cpu, "memory": memory}}})


async def _bind(cluster: Any, count: int, as_backlog: bool) -> float:
    """Seconds to the last binding: from the first creation or, for a backlog, from the raising of the quotas."""
    client, numbers = await ApiClient.connect(cluster.kubeconfig), iter(range(count))
    version = cluster.request("GET", path_of(PODS), limit=1)["metadata"]["resourceVersion"]

    async def create() -> None:
        for number in numbers:
            pod = team_pod(cluster, number)
            await client.request("POST", path_of(PODS, cluster.namespace), pod, accept=METADATA_ONLY)

    start, bound = time.monotonic(), 0
    creating = asyncio.gather(*(create() for _ in range(_CREATORS)))
    if as_backlog:
        await creating
        wait_until(lambda: len(refusals(cluster)), equals=count, timeout=600)
        start = time.monotonic()
        _set_max(cluster, "200", "1Ti")
    async with asyncio.timeout(600), aclosing(bindings(client, version)) as steps:
        async for more in steps:
            if (bound := bound + more) >= count:
                break
    seconds = time.monotonic() - start
    await creating
    await client.close()
    return seconds


def _writes(cluster: Any) -> float:
    """As the API server counts them: of every kind and client, the failed ones too."""
    lines = cluster.kubectl("get", "--raw", "/metrics").splitlines()
    text = "\n".join(line for line in lines if line.startswith("apiserver_request_total"))
    samples = (sample for family in text_string_to_metric_families(text) for sample in family.samples)
    return sum(each.value for each in samples if each.labels["verb"] in _WRITES)
