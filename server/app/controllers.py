"""Which controllers run, for which settings."""

from __future__ import annotations

from collections.abc import Coroutine
from typing import Any

from server.cluster.cache import ClusterCache
from server.controllers.events import Events
from server.controllers.gang_warnings import GangWarnings
from server.controllers.holds import expire_holds
from server.controllers.job_tracking import disown_victims, restore_job_tracking
from server.controllers.leader import Leader
from server.controllers.loop import control
from server.controllers.queue_runner import QueueRunner
from server.controllers.reclaim import Evictor, PlanReporter
from server.controllers.status import StatusWriter
from server.controllers.waker import Waker
from server.controllers.warnings import SpecWarnings
from server.feeds.devices import DeviceFeed
from server.feeds.nodes import NodeFeed
from server.feeds.pods import PodFeed
from server.feeds.quotas import QuotaFeed
from server.gates.reasons import Reasons
from server.gates.releaser import Releaser
from server.gates.scope import Scope
from server.gates.strays import Strays
from server.service.checks.listers import follow_counted_kinds
from server.service.settings import ReclaimMode
from server.service.state import Cluster, State


def controllers(state: State) -> list[Coroutine[Any, Any, None]]:
    """Call it before the cache starts, since it also connects the cache to the engine."""
    settings, running = state.settings, [expire_holds(state)]
    if settings.reclaim is not ReclaimMode.OFF and not settings.evicts:
        running.append(control(state, PlanReporter(state).round, shortest=0.5, longest_rest=10))
    if state.cluster is None:
        return [*running, QueueRunner(state).run()] if settings.options.queue else running
    client, cache = state.cluster.client, state.cluster.cache
    events = Events(state, client)
    scope = Scope(state, cache)
    running += [
        *feeds(state, cache, scope),
        events.run(),
        *_admitting(state, state.cluster, events, scope),
        control(state, SpecWarnings(state, events).round, shortest=0.5),
        control(state, GangWarnings(state, events).round, shortest=1),
        follow_counted_kinds(state),
    ]
    evictor = Evictor(state, state.cluster, events)
    if not settings.shadow:
        shield = state.cluster.job_shield
        running += [restore_job_tracking(state, shield), disown_victims(state, shield)]
        running.append(control(state, evictor.take_back, shortest=0.25))
    if settings.lease:
        running.append(Leader(state, state.cluster, settings.lease).run())
    if settings.write_status and not settings.shadow:
        running.append(control(state, StatusWriter(state, client).round, shortest=3, longest_rest=10))
    if settings.evicts:
        running.append(control(state, evictor.round, shortest=0.25, longest_rest=5))
    return running


def feeds(state: State, cache: ClusterCache, scope: Scope) -> list[Coroutine[Any, Any, None]]:
    """They connect the cache to the engine, and write nothing to the cluster."""
    nodes, pods = NodeFeed(state, cache), PodFeed(state, cache, scope)
    devices = DeviceFeed(state, cache, nodes, pods.feed_again)
    return [
        QuotaFeed(state, cache).run(),
        pods.volumes.run(),
        pods.daemons.run(),
        pods.gangs.run(),
        pods.jobs.run(),
        devices.run(),
        devices.narrow(),
    ]


def _admitting(
    state: State, cluster: Cluster, events: Events, scope: Scope
) -> list[Coroutine[Any, Any, None]]:
    """The queue's pass, and what consumes its turns."""
    if not state.settings.options.gates:
        return [QueueRunner(state, events, Waker(state, cluster.client).wake_due).run()]
    strays = Strays(state, cluster, scope).run()
    if state.settings.shadow:
        return [QueueRunner(state, events).run(), strays]
    releaser = Releaser(state, cluster, events)
    reasons = control(state, Reasons(state, cluster).round, shortest=0.1)
    return [QueueRunner(state, events, releaser.release_soon).run(), releaser.run(), reasons, strays]
