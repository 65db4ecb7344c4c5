from contextlib import AsyncExitStack

import pytest

from server.cluster.cache import ClusterCache
from server.cluster.client import ApiClient
from server.cluster.timing import Timings
from tests.support.scripted_api import ScriptedApi

QUICK = Timings(
    watch=0.1, probe=0.05, grace=30, poll=0.05, first_retry=0.02, longest_retry=0.2, catch_up=0.05
)


@pytest.fixture
def api(tmp_path):
    with ScriptedApi(tmp_path) as scripted:
        scripted.watch_seconds = QUICK.watch
        yield scripted


@pytest.fixture
async def exits():
    async with AsyncExitStack() as stack:
        yield stack


@pytest.fixture
def connect(exits):
    async def connect(kubeconfig):
        client = await ApiClient.connect(kubeconfig)
        exits.push_async_callback(client.close)
        return client

    return connect


@pytest.fixture
def start_cache(connect, exits):
    """Starts a cache that notes each change in `changes`, as ("add" | "update" | "delete", name)."""

    async def start(kubeconfig, *kinds, synced=True, timings=None, **options):
        quick = Timings(**vars(QUICK) | (timings or {}))
        cache = ClusterCache(await connect(kubeconfig), kinds, timings=quick, **options)
        exits.push_async_callback(cache.stop)
        cache.changes, cache.unreadable = [], []

        def note(old, new):
            verb = "add" if old is None else "delete" if new is None else "update"
            cache.changes.append((verb, (new or old).metadata.name))

        for kind in (*kinds, *options.get("optional", ())):
            cache.subscribe(kind, note)
            cache.subscribe_unreadable(
                kind, lambda obj, why: cache.unreadable.append((obj.metadata.name, why))
            )
        cache.start()
        if synced:
            await cache.wait_synced()
        return cache

    return start
