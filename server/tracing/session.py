"""One recording. It only reads the cluster, as a server does, so that groups, gangs and devices are the same."""

from __future__ import annotations

import asyncio
import math
import signal
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Any

from quota.elastic import DEFAULT, Options
from quota.elastic.engine import Engine, PodView
from quota.objects import Pod
from quota.objects.kinds import FLAVORS, GROUP_KINDS, NODES, PODS, Kind
from server.app.controllers import feeds
from server.app.process import in_background
from server.app.watched import REQUIRED_KINDS, UNFINISHED_PODS, optional_kinds
from server.cluster.cache import ClusterCache
from server.cluster.client import ApiClient
from server.files.trace_writer import TraceWriter
from server.gates.scope import Scope
from server.service import clock
from server.service.settings import Settings
from server.service.slices import run_sliced
from server.service.state import Cluster, State, UnavailableError
from server.tracing.recorder import Recorder

_TICK = 0.5
_TIME_TO_LOAD = 300.0
_TIME_TO_CONNECT = 15.0


@asynccontextmanager
async def reading(client: ApiClient, namespace: str, gang_kinds: frozenset[str]) -> AsyncIterator[State]:
    """Raises `UnavailableError`. For one namespace, it needs no right but to list and watch the pods there."""
    settings = Settings(options=Options(in_cluster=True), gang_kinds=gang_kinds, resource_quotas=False)
    kinds = [*REQUIRED_KINDS, *optional_kinds(settings)]
    required = [PODS] if namespace else REQUIRED_KINDS
    cache = ClusterCache(
        client, required, optional=kinds, field_selectors=UNFINISHED_PODS, namespace=namespace
    )
    state = State(settings, Engine(settings.options, now=clock.now()), Cluster(client, cache))
    try:
        async with in_background(feeds(state, cache, Scope(state, cache))):
            cache.start()
            await _wait_loaded(state, cache, kinds, namespace)
            yield state
    finally:
        await cache.stop()


async def _wait_loaded(state: State, cache: ClusterCache, kinds: list[Kind[Any]], namespace: str) -> None:
    began = clock.now()
    while True:
        silent = [
            each.resource for each in kinds if cache.age(each) == math.inf and not cache.why_withheld(each)
        ]
        if not (reason := state.unready() or (silent and f"{silent[0]} have not been listed")):
            return
        if forbidden := _forbidden(cache, namespace):
            raise UnavailableError(forbidden)
        if clock.now() > began + (_TIME_TO_LOAD if len(silent) < len(kinds) else _TIME_TO_CONNECT):
            raise UnavailableError(reason)
        await asyncio.sleep(0.05)


def _forbidden(cache: ClusterCache, namespace: str) -> str:
    if namespace:
        return (
            f"you may not list and watch the pods of namespace {namespace}"
            if cache.is_forbidden(PODS)
            else ""
        )
    missing = [each.resource for each in (PODS, NODES) if cache.is_forbidden(each)]
    if all(map(cache.is_forbidden, GROUP_KINDS)):
        missing.append("quotas")
    hint = "to record one namespace, give --namespace"
    return f"you may not list and watch the cluster's {' and '.join(missing)}; {hint}" if missing else ""


async def record(
    state: State, writer: TraceWriter, namespace: str, seconds: float, on_start: Callable[[], None]
) -> Recorder:
    """Until the time is up, the file is full or a signal comes."""
    engine, stop = state.engine, asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is not signal.SIG_IGN:
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
    recorder, ends = Recorder(engine.view, partial(_group_of, state, namespace)), clock.now() + seconds

    def on_pod(old: Pod | None, new: Pod | None) -> None:
        if pod := new or old:
            recorder.follow(pod.metadata.uid, clock.now())

    recorder.begin(clock.now())
    if state.cluster:
        state.cluster.cache.subscribe(PODS, on_pod)
    on_start()
    while not (stop.is_set() or writer.is_full) and (left := ends - clock.now()) > 0:
        with suppress(TimeoutError):
            async with asyncio.timeout(min(_TICK, left)):
                await stop.wait()
        writer.add(recorder.take())
        # The engine forgets the gangs and the places of pods that have gone only when it is asked to.
        await run_sliced(engine.advance(clock.now()))
        await run_sliced(engine.review_gangs())
    recorder.stop(clock.now())
    writer.add(recorder.take())
    return recorder


def knows_flavors(state: State) -> bool:
    return not (state.cluster and any(map(state.cluster.cache.is_forbidden, (FLAVORS, NODES))))


def _group_of(state: State, namespace: str, view: PodView) -> str:
    """Where the quotas cannot be read: the group that the pod names, or else one named after its namespace."""
    is_blind = namespace and state.cluster and any(map(state.cluster.cache.is_forbidden, GROUP_KINDS))
    return (view.pod.quota or namespace) if is_blind and view.group == DEFAULT else view.group
