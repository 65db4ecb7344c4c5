from contextlib import AsyncExitStack

import pytest
from aiohttp.test_utils import TestClient, TestServer
from prometheus_client.parser import text_string_to_metric_families

from quota import ResourceList
from quota.elastic import QuotaPod, QuotaSpec
from quota.elastic.engine import Engine
from server.service.settings import Settings
from server.service.state import State
from server.web.app import web_app
from tests.support.browser import browser  # noqa: F401
from tests.support.page import page  # noqa: F401


class Site:
    """The web app on a real socket, in the test's own loop so that the test can reach its state."""

    def __init__(self, state, client):
        self.state, self.manager, self.client = state, state.engine, client

    def add(self, uid, quota, *, bound=True, priority=0, **requests):
        pod = QuotaPod(
            uid,
            namespace="work",
            name=uid,
            quota=quota,
            requests=ResourceList(requests),
            node_name="node" if bound else "",
            priority=priority,
        )
        self.manager.apply_pod(pod)
        return pod

    async def text(self, path, params=None):
        async with self.client.get(path, params=params) as reply:
            assert reply.status == 200, await reply.text()
            return await reply.text()

    async def view(self, **params):
        async with self.client.get("/page-data", params=params) as reply:
            assert reply.status == 200, await reply.text()
            return await reply.json()

    async def samples(self):
        families = text_string_to_metric_families(await self.text("/metrics"))
        return [sample for family in families for sample in family.samples]

    async def scrape(self):
        """Each value, by its name without the prefix and then its labels' values in the order of their names."""
        return {
            (each.name.removeprefix("fairweir_"), *dict(sorted(each.labels.items())).values()): each.value
            for each in await self.samples()
        }


@pytest.fixture
async def open_site():
    async with AsyncExitStack() as stack:

        async def start(state=None, page=True, **settings):
            state = state or State(Settings(**settings), Engine())
            return Site(
                state, await stack.enter_async_context(TestClient(TestServer(web_app(state, page=page))))
            )

        yield start


@pytest.fixture
async def site(open_site):
    """Ten CPUs. `vision` borrows what `speech` lends, and `serving` waits for what it is guaranteed."""
    site = await open_site()
    site.manager.set_capacity(ResourceList(cpu=10, memory="8Gi"))
    site.manager.apply_quotas(
        [
            QuotaSpec("research", is_parent=True, min={"cpu": 6}, max={"cpu": 10, "memory": "4Gi"}),
            QuotaSpec("vision", parent="research", min={"cpu": 3}, max={"cpu": 9}, namespaces=("cameras",)),
            QuotaSpec("speech", parent="research", min={"cpu": 3}, max={"cpu": 9}),
            QuotaSpec("serving", min={"cpu": 4}, max={"cpu": 4}),
        ]
    )
    site.add("train", "vision", cpu="7500m", memory="1Gi")
    site.add("api", "serving", bound=False, cpu=4)
    return site
