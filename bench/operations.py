"""A server's own cache, feeds and engine on a scripted cluster, and the operations whose growth is measured.

No controller runs, so that each figure is one operation's.
"""

from __future__ import annotations

import asyncio
import itertools
import tempfile
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path

import msgspec

from bench.large_cluster import PODS_A_NODE, LargeCluster, large_cluster
from bench.manifests import quota_object
from quota import ResourceList
from quota.elastic import Options, QuotaPod, QuotaSpec
from quota.elastic.engine import Change, readers
from quota.objects import ElasticQuota
from quota.objects.decode import decode
from quota.objects.kinds import DISRUPTION_BUDGETS, ELASTIC_QUOTAS, NODES, PODS
from quota.steps import finish
from server.app.serve import cluster_state
from server.feeds.nodes import NodeFeed
from server.feeds.pods import PodFeed
from server.feeds.quotas import QuotaFeed
from server.gates.scope import Scope
from server.service import clock
from server.service.explain import explain_named
from server.service.scheduling import Scheduling
from server.service.settings import ReclaimMode, Settings
from server.service.state import State
from server.service.what_if import WhatIf
from server.web.metrics import Metrics
from tests.support.realistic_pods import millicores

_PARENTS = 10
_OF_A_PARENT = ((10, "16Gi"), (200, "512Gi"))
"""Its min and its max, for each child."""
_SMALL = ResourceList(cpu="100m", memory="64Mi")
_LARGE = ResourceList(cpu=2, memory="1Gi")


@asynccontextmanager
async def cluster_of(folder: Path, pods: int) -> AsyncIterator[Operations]:
    """A node and a group for each 30 pods. The groups have ten parents, and the nodes are nine tenths full."""
    specs, own_folder = _specs(pods // PODS_A_NODE), Path(tempfile.mkdtemp(dir=folder))
    with large_cluster(own_folder, specs[_PARENTS:], parents=specs[:_PARENTS], percent_full=90) as cluster:
        options = Options(in_cluster=True, queue=True, backfill=True)
        settings = Settings(
            options=options, kubeconfig=cluster.api.kubeconfig, resource_quotas=False, reclaim=ReclaimMode.ON
        )
        async with cluster_state(settings) as state:
            yield Operations(state, cluster)


def _specs(count: int) -> list[QuotaSpec]:
    """One group in ten is at its max, and one in fifty has a guarantee that it does not use yet."""
    groups = []
    for number in range(count):
        least = 100 if number % 50 == 5 else 5
        most = "200" if number % 10 else f"{PODS_A_NODE * millicores(number)}m"
        limits = [ResourceList(cpu=cpu, memory=memory) for cpu, memory in ((least, "16Gi"), (most, "512Gi"))]
        parent = f"parent-{number * _PARENTS // count}"
        groups.append(QuotaSpec(f"group-{number}", parent=parent, min=limits[0], max=limits[1]))
    guarantee, ceiling = (
        ResourceList(cpu=cpu, memory=memory) * max(20, count // _PARENTS) for cpu, memory in _OF_A_PARENT
    )
    return [
        *(QuotaSpec(f"parent-{n}", is_parent=True, min=guarantee, max=ceiling) for n in range(_PARENTS)),
        *groups,
    ]


class Operations:
    def __init__(self, state: State, cluster: LargeCluster) -> None:
        assert state.cluster is not None
        self._state, self._engine, self._cache = state, state.engine, state.cluster.cache
        self._api, self._groups, self._list_pods = cluster.api, cluster.specs, cluster.list_pods
        self._scheduling, self._numbers = Scheduling(state), itertools.count()

    async def start(self) -> None:
        QuotaFeed(self._state, self._cache)
        NodeFeed(self._state, self._cache)
        PodFeed(self._state, self._cache, Scope(self._state, self._cache))
        self._cache.start()
        await _until(lambda: not self._state.unready() and self._cache.served(DISRUPTION_BUDGETS))
        self.settle()

    async def relist(self) -> None:
        api, lists = self._api, len(self._api.calls(PODS, "list"))
        api.compact(PODS, self._list_pods)
        await _until(lambda: len(api.calls(PODS, "list")) > lists and api.calls(PODS)[-1].verb == "watch")

    async def add_backlog(self) -> None:
        """A tenth as many pods as run, all unlike, wait in the full groups: half of them in the first."""
        full = self._groups[::10]
        for number in range(3 * len(self._groups)):
            group = full[0 if number % 2 else number // 2 % len(full)]
            self._engine.apply_pod(
                self._pod(f"waiting-{number}", group, ResourceList(cpu=1, memory=2**30 + number))
            )
        for group in self._groups[5::50]:
            self._engine.apply_pod(self._pod(f"claimant-{group.name}", group, ResourceList(cpu=8)))
        finish(self._engine.start_in_order())

    async def pod_cycle(self) -> None:
        pod = self._new_pod(_LARGE)
        self._engine.apply_pod(pod)
        self.settle()
        if self._scheduling.reserve(pod).fits:
            self._engine.post_bind(pod.uid, f"node-{next(self._numbers) % len(self._groups)}")
            self.settle()
        self._engine.delete_pod(pod.uid)
        self.settle()

    async def filter_call(self) -> None:
        pod = self._new_pod(_SMALL)
        self._scheduling.reserve(pod)
        self._scheduling.kept_nodes(pod)
        self._scheduling.unreserve(pod.uid)

    async def hurried_filter_call(self) -> None:
        """A pod has just come and gone, and the pass has yet to follow that."""
        self._engine.apply_pod(pod := self._new_pod(_SMALL))
        self._engine.delete_pod(pod.uid)
        await self.filter_call()

    async def edit_quota(self) -> None:
        spec = self._groups[next(self._numbers) % len(self._groups)]
        manifest = quota_object(replace(spec, min=ResourceList(cpu=4, memory="16Gi")))
        manifest["metadata"]["uid"] = f"uid-quotas-{spec.name}"
        self._engine.quota_objects.put(ELASTIC_QUOTAS, decode(manifest, ElasticQuota))
        finish(self._engine.quota_objects.review())
        self.settle()

    async def cordon_node(self) -> None:
        name = f"node-{next(self._numbers) % len(self._groups)}"
        record = self._cache.store(NODES).get("", name)
        assert record is not None
        node = readers.node_from_object(record, 0)
        for each in (msgspec.structs.replace(node, in_service=False), node):
            self._engine.put_node(name, each)
            self.settle()

    async def reclaim(self) -> None:
        round_ = self._engine.reclaim_round()
        while finish(round_.next_plan()):
            pass

    async def scrape(self) -> None:
        async for _ in await Metrics(self._state).scrape():
            pass

    async def explain(self) -> None:
        await explain_named(self._state, "waiting", f"waiting-{next(self._numbers) % len(self._groups) | 1}")

    async def what_if(self) -> None:
        """All the groups that have pods, with one group in fifty lowered to less than it uses."""
        low = ResourceList(cpu=5, memory="16Gi")
        specs = [
            replace(each, min=low, max=low) if n % 50 == 1 else each for n, each in enumerate(self._groups)
        ]
        forecast = await WhatIf(self._state).forecast(Change(tuple(specs)), 100)
        if isinstance(forecast, list) or not forecast.evicted.total:
            raise RuntimeError(f"the forecast evicts nothing: {forecast}")

    def _new_pod(self, requests: ResourceList) -> QuotaPod:
        number = next(self._numbers)
        return self._pod(f"new-{number}", self._groups[number * 7919 % len(self._groups)], requests)

    def _pod(self, name: str, group: QuotaSpec, requests: ResourceList) -> QuotaPod:
        return QuotaPod(
            name, namespace="waiting", name=name, quota=group.name, requests=requests, created=clock.now()
        )

    def settle(self) -> None:
        while not self._engine.is_queue_settled:
            finish(self._engine.run_queue())


async def _until(condition: Callable[[], object]) -> None:
    async with asyncio.timeout(600):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0.05)
