from contextlib import AsyncExitStack

import pytest

from quota.elastic import Options
from server.app.serve import cluster_state
from server.service.settings import Settings
from tests.support.local_server import local_server
from tests.support.sandbox_objects import SandboxObjects
from tests.support.scripted_api import ScriptedApi
from tests.support.waiting import eventually


@pytest.fixture
def make():
    return SandboxObjects("ml")


@pytest.fixture
def api(tmp_path, make):
    """A scripted API server with one node of 100 CPUs."""
    with ScriptedApi(tmp_path) as scripted:
        scripted.put(make.node("node"))
        yield scripted


@pytest.fixture
async def follow(api):
    """Starts a server that follows `api`."""
    async with AsyncExitStack() as stack:

        async def start(hold_time=30.0, reserve_after=600.0, ready=True, **settings):
            options = Options(in_cluster=True, queue=True, hold_time=hold_time, reserve_after=reserve_after)
            settings = Settings(options=options, kubeconfig=api.kubeconfig, resource_quotas=False, **settings)
            state = await stack.enter_async_context(cluster_state(settings))
            server = await stack.enter_async_context(local_server(state))
            if ready:
                await eventually(state.unready, equals=None)
            return server

        yield start
