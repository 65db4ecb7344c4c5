"""How long a filter call waits for the two steps that cannot pause: scaling all mins, and moving a group's pods."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

from bench.large_cluster import PODS_A_NODE, LargeCluster, large_cluster
from bench.manifests import quota_object
from bench.probe import longest_wait, wait_row
from bench.size import Size
from bench.table import Row
from quota import ResourceList
from quota.elastic import QuotaSpec
from quota.objects.kinds import ELASTIC_QUOTAS

_LARGE = QuotaSpec("large", max=ResourceList(cpu=100_000, memory="100Ti"))


def stall_rows(folder: Path, size: Size) -> Iterator[Row]:
    count, moved = size.of(5000), -(-size.of(10_000) // PODS_A_NODE)
    waits: dict[str, list[float]] = defaultdict(list)

    def quota_of(workload: int) -> str:
        return _LARGE.name if workload < moved else f"group-{workload}"

    with large_cluster(folder, [_spec(number) for number in range(count)], quota_of) as cluster:
        cluster.api.put(quota_object(_LARGE))
        waiting = [cluster.add_claimant(spec) for spec in cluster.specs[-3:]]
        scaled = f"with {count:,} scaled mins"
        disturbances: dict[str, Callable[[Any], None]] = {
            scaled: cluster.idle,
            f"{scaled}, during a metrics scrape": cluster.scrape,
            f"{scaled}, during a page load": cluster.load_page,
            f"{scaled}, during explanations": partial(_explain, waiting),
            f"{scaled}, while {moved * PODS_A_NODE:,} pods change group": partial(_move, cluster),
        }
        with cluster.server() as server:
            for _ in range(size.runs):
                waits[""].append(longest_wait(server.extender_port, count, partial(cluster.idle, server)))
                for name, disturbance in disturbances.items():
                    waits[name].append(
                        longest_wait(
                            server.extender_port, count, partial(disturbance, server), moves_pool=True
                        )
                    )
    for name in disturbances:
        yield wait_row(name, median(waits[name]), median(waits[""]))


def _spec(number: int) -> QuotaSpec:
    """No two mins are the same, and they add up to more than the nodes have of each resource."""
    least = ResourceList(
        cpu=f"{(30 if number % 5 else 90) * 1000 + number}m", memory=f"{300 * 1024 + number}Mi"
    )
    return QuotaSpec(f"group-{number}", min=least, max=ResourceList(cpu=100 + number % 64, memory="512Gi"))


def _explain(pods: list[str], server: Any) -> None:
    for pod in pods:
        if not (done := server.run("explain", pod)).stdout:
            raise RuntimeError(done.stderr)


def _move(cluster: LargeCluster, server: Any) -> None:
    """The large group is deleted, which sends its pods to the default group, and is then made again."""
    cluster.api.delete(ELASTIC_QUOTAS, "quotas", _LARGE.name)
    server.wait_until(lambda: server.figure(_LARGE.name, "used") is None, "the pods to leave")
    cluster.api.put(quota_object(_LARGE))
    server.wait_until(lambda: server.figure(_LARGE.name, "used"), "the pods to come back")
