"""A scripted API server with a node and a group for each 30 pods, and what can disturb a server that watches it."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from bench.manifests import pod_object, quota_object, write_objects
from bench.processes import sidecar
from quota import ResourceList
from quota.elastic import QuotaPod, QuotaSpec
from quota.objects.kinds import PODS
from tests.support.realistic_pods import load_pods, millicores
from tests.support.scripted_api import ScriptedApi
from tests.support.sidecar import http

PODS_A_NODE = 30
_FLAGS = ("--reclaim=dry-run", "--reclaim-after=0s", "--hold-time=1s")


@dataclass(frozen=True)
class LargeCluster:
    folder: Path
    api: Any
    specs: list[QuotaSpec]
    list_pods: Callable[[], object]

    @contextmanager
    def server(self) -> Iterator[Any]:
        with sidecar(self.folder, f"--kubeconfig={self.api.kubeconfig}", *_FLAGS) as server:
            server.wait_until(lambda: server.logged("ready"), "the log line")
            yield server

    def idle(self, _: Any) -> None:
        time.sleep(len(self.specs) / 1000)

    def relist(self, server: Any) -> None:
        """Every pod has a new version, so that each must be decoded again."""
        api, lists = self.api, len(self.api.calls(PODS, "list"))
        api.compact(PODS, self.list_pods)
        server.wait_until(lambda: len(api.calls(PODS, "list")) > lists, "the relist to begin")
        server.wait_until(lambda: api.calls(PODS)[-1].verb == "watch", "the relist to end")

    def scrape(self, server: Any) -> None:
        _fetch(server, "/metrics")

    def load_page(self, server: Any) -> None:
        _fetch(server, "/", "/page-data")

    def add_claimant(self, spec: QuotaSpec) -> str:
        """Returns its namespace and name."""
        name = f"claimant-{spec.name}"
        pod = QuotaPod(name, namespace="waiting", name=name, quota=spec.name, requests=ResourceList(cpu=12))
        self.api.put(pod_object(pod))
        return pod.key

    def reclaim(self, server: Any) -> None:
        for spec in self.specs[::5]:
            self.add_claimant(spec)
        server.wait_until(lambda: server.logged("would evict"), "a plan")
        planned, deadline = 0, time.monotonic() + 60
        while (
            planned != (planned := server.log.read_bytes().count(b"would evict"))
            and time.monotonic() < deadline
        ):
            time.sleep(2)

    def what_if(self, server: Any) -> None:
        lowered = [replace(spec, max=spec.min) for spec in self.specs[1::50]]
        change = write_objects(self.folder / "change.json", map(quota_object, lowered))
        if (done := server.run("what-if", "-f", change)).returncode:
            raise RuntimeError(done.stderr)


@contextmanager
def large_cluster(
    folder: Path,
    specs: list[QuotaSpec],
    quota_of: Callable[[int], str] = "group-{}".format,
    parents: Sequence[QuotaSpec] = (),
    percent_full: int = 100,
) -> Iterator[LargeCluster]:
    """`parents` have no pods. `quota_of` gives the group of each workload of 30 pods."""
    count = len(specs)
    node_cpu = sum(map(millicores, range(count))) * PODS_A_NODE * 100 // max(1, percent_full * count)
    status = {"allocatable": {"cpu": f"{node_cpu}m", "memory": "256Gi", "pods": "110"}}
    with ScriptedApi(folder) as api:
        for spec in (*parents, *specs):
            api.put(quota_object(spec))
        for number in range(count):
            api.put(
                {"apiVersion": "v1", "kind": "Node", "metadata": {"name": f"node-{number}"}, "status": status}
            )

        def list_pods() -> None:
            load_pods(api, count * PODS_A_NODE, replicas=PODS_A_NODE, nodes=count, quota_of=quota_of)

        list_pods()
        yield LargeCluster(folder, api, specs, list_pods)


def _fetch(server: Any, *paths: str) -> None:
    for path in paths * 3:
        if (status := http(server.http_url + path)[0]) != 200:
            raise RuntimeError(f"{path}: {status}")
