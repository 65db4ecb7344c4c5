"""`fairweir serve`, from its settings to its sockets."""

from __future__ import annotations

import asyncio
import gc
import logging
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from quota.elastic import GroupQuotaManager
from server.app.controllers import controllers
from server.app.listeners import Listeners, grpc_server, serving_grpc, serving_http
from server.app.watched import cluster_cache
from server.cluster.client import ApiClient
from server.extender.backends import LocalBackend
from server.extender.verbs import extender_app
from server.files.advice import advise
from server.files.manifests import read_manifests
from server.files.state import load
from server.rpc.services import Services
from server.service.scheduling import Scheduling
from server.service.settings import Settings
from server.service.state import Cluster, State
from server.web.app import web_app

log = logging.getLogger(__name__)


def standalone_state(settings: Settings) -> State:
    documents = read_manifests(settings.files)
    manager = load(documents, settings.options, settings.capacity)
    for warning in advise(documents, manager):
        log.warning("doubtful manifest", extra={"fields": {"detail": warning}})
    state = State(settings, manager, objects=[document.object for document in documents])
    if documents and settings.capacity is None and not state.books.nodes.nodes:
        log.warning("there is no capacity to share: give --capacity or Node objects, or call SetCapacity")
    return state


@asynccontextmanager
async def cluster_state(settings: Settings) -> AsyncIterator[State]:
    client = await ApiClient.connect(settings.kubeconfig)
    cache = cluster_cache(settings, client)
    manager = GroupQuotaManager(settings.options)
    if settings.capacity is not None:
        manager.set_capacity(settings.capacity)
    try:
        yield State(settings, manager, Cluster(client, cache))
    finally:
        await cache.stop()
        await client.close()


@asynccontextmanager
async def serving(state: State, listeners: Listeners) -> AsyncIterator[Listeners]:
    """Yields the addresses in use. On leaving, it fails its probes, lets calls in flight finish, and stops."""
    server = grpc_server()
    services = Services(server, state)
    await services.report_health()
    tasks = [
        asyncio.create_task(each)
        for each in (*controllers(state), services.keep_health_current(), _announce(state))
    ]
    extender = extender_app(LocalBackend(Scheduling(state)), state.settings.shadow)
    try:
        async with AsyncExitStack() as stack:
            enter = stack.enter_async_context
            bound = Listeners(
                http=listeners.http and await enter(serving_http(web_app(state, page=True), listeners.http)),
                metrics=listeners.metrics
                and await enter(serving_http(web_app(state, page=False), listeners.metrics)),
                grpc=await enter(serving_grpc(server, listeners.grpc)),
                extender=listeners.extender and await enter(serving_http(extender, listeners.extender)),
            )
            if state.cluster:
                state.cluster.cache.start()
            log.info("listening", extra={"fields": {name: str(at) for name, at in vars(bound).items() if at}})
            try:
                yield bound
            finally:
                state.draining = True
                await services.report_health()
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


async def _announce(state: State) -> None:
    """Log each change of readiness."""
    ready = False
    while True:
        reason = state.unready()
        if reason is None and not ready:
            # What is loaded by now lives long. Left to the collector, it would be walked again and again.
            gc.freeze()
            log.info(
                "ready",
                extra={
                    "fields": {"groups": len(state.books.groups) - 2, "pods": len(state.books.pods.infos)}
                },
            )
        elif reason and ready:
            log.warning("not ready", extra={"fields": {"detail": reason}})
        ready = reason is None
        await asyncio.sleep(0.1)
