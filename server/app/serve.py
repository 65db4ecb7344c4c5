"""`fairweir serve`, from its settings to its sockets."""

from __future__ import annotations

import asyncio
import gc
import logging
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from quota.elastic.engine import Engine
from quota.objects.pod_sets.table import workload_kind
from server.app.api import serving_api
from server.app.controllers import controllers
from server.app.grpc_listener import GrpcListener
from server.app.listeners import Listeners, serving_http, serving_verbs
from server.app.process import in_background
from server.app.tls import Certificates
from server.app.watched import cluster_cache
from server.app.webhook import keeping_certificate, serving_webhooks
from server.cluster.client import ApiClient
from server.extender.backends import LocalBackend
from server.files.advice import advise
from server.files.manifests import read_manifests
from server.files.state import load_with_devices
from server.rpc.services import Services
from server.service import clock
from server.service.checks.stored import kind_key
from server.service.scheduling import Scheduling
from server.service.settings import Settings
from server.service.state import Cluster, State
from server.usage.keeper import UsageKeeper
from server.web.app import web_app

log = logging.getLogger(__name__)

_USUAL_START = 3.0
"""Seconds for which not being ready yet is not worth a warning."""


def standalone_state(settings: Settings) -> State:
    documents = read_manifests(settings.files)
    engine, devices = load_with_devices(
        documents,
        settings.options,
        settings.capacity,
        settings.reclaim_after,
        clock.now(),
        settings.gang_reader,
    )
    for warning in advise(documents, engine):
        log.warning("doubtful manifest", extra={"fields": {"detail": warning}})
    workloads = {
        (kind_key(it.api_version, it.kind), it.metadata.namespace or "default", it.metadata.name): each.json
        for each in documents
        if (it := each.object).kind == "PodGroup" or (it.kind != "Pod" and workload_kind(it))
    }
    state = State(
        settings,
        engine,
        objects=[document.object for document in documents],
        workloads=workloads,
        devices=devices,
    )
    if documents and not engine.view.has_capacity:
        log.warning("there is no capacity to share: give --capacity or Node objects, or call SetCapacity")
    return state


@asynccontextmanager
async def cluster_state(settings: Settings) -> AsyncIterator[State]:
    client = await ApiClient.connect(settings.kubeconfig)
    cache = cluster_cache(settings, client)
    engine = Engine(
        settings.options, settings.reclaim_after, clock.now(), settings.orphan_grace, settings.evicts
    )
    if settings.capacity is not None:
        engine.set_capacity(settings.capacity)
    try:
        yield State(settings, engine, Cluster(client, cache))
    finally:
        await cache.stop()
        await client.close()


@asynccontextmanager
async def serving(
    state: State, listeners: Listeners, tls: Certificates | None = None
) -> AsyncIterator[Listeners]:
    """Yields the addresses in use. On leaving, it fails its probes, lets calls in flight finish, and stops."""
    grpc_listener = GrpcListener()
    services, usage = Services(grpc_listener.handlers, state), UsageKeeper(state)
    services.report_health()
    jobs = [
        *controllers(state),
        usage.count(),
        usage.keep(),
        services.keep_health_current(),
        _announce(state),
        *([tls.follow()] if tls else ()),
    ]
    backend, shadow = LocalBackend(Scheduling(state)), state.settings.shadow
    async with in_background(jobs), AsyncExitStack() as stack:
        enter = stack.enter_async_context
        # It is first, so that no probe passes before it has said that it lacks a certificate.
        keeper = await enter(keeping_certificate(state)) if listeners.webhook or listeners.api else None
        bound = Listeners(
            webhook=await enter(serving_webhooks(state, keeper, listeners.webhook))
            if keeper and listeners.webhook
            else None,
            http=listeners.http and await enter(serving_http(web_app(state, page=True), listeners.http)),
            metrics=listeners.metrics
            and await enter(serving_http(web_app(state, page=False), listeners.metrics)),
            grpc=await enter(grpc_listener.serving(listeners.grpc, tls)),
            extender=listeners.extender
            and await enter(
                serving_verbs(backend, shadow, listeners.extender, tls, state.settings.gang_reader)
            ),
            # It is last, so that it is withdrawn before the others take their time to drain.
            api=await enter(serving_api(state, keeper, listeners.api)) if keeper and listeners.api else None,
        )
        if state.cluster:
            state.cluster.cache.start()
        log.info("listening", extra={"fields": {name: str(at) for name, at in vars(bound).items() if at}})
        try:
            yield bound
        finally:
            state.draining = True
            services.report_health()
            await usage.write_last()


async def _announce(state: State) -> None:
    """Log each change of readiness, and of the reason for its lack."""
    told: str | None = ""
    quiet_until = time.monotonic() + _USUAL_START
    while True:
        reason = state.unready()
        if reason is None and told is not None:
            # What is loaded by now lives long. Left to the collector, it would be walked again and again.
            gc.freeze()
            view = state.engine.view
            log.info("ready", extra={"fields": {"groups": len(view.groups) - 2, "pods": len(view.pods)}})
            told, quiet_until = None, 0.0
        elif reason != told and time.monotonic() >= quiet_until:
            log.warning("not ready", extra={"fields": {"detail": reason}})
            told, quiet_until = reason, time.monotonic() + _USUAL_START
        await asyncio.sleep(0.1)
