"""Pods and nodes, from the cache into the engine."""

from __future__ import annotations

import asyncio
import time

from quota.elastic import pod_from_object
from quota.elastic.specs.readers import UNREADY_GRACE, node_from_object, node_unready_since
from quota.objects import Node, Pod
from quota.objects.kinds import NODES, PODS
from server.cluster.cache import ClusterCache
from server.service.state import State


class PodFeed:
    def __init__(self, state: State, cache: ClusterCache) -> None:
        self._state, self._manager, self._infos = state, state.manager, state.books.pods.infos
        self._schedulers = state.settings.scheduler_names
        cache.subscribe(PODS, self._on_pod)

    def _on_pod(self, old: Pod | None, new: Pod | None) -> None:
        if new is None or new.finished:
            if gone := new or old:
                self._manager.delete_pod(gone.metadata.uid)
            return
        pod = pod_from_object(new, self._schedulers)
        info = self._infos.get(pod.uid)
        if info is None or info.applied != pod:
            self._manager.apply_pod(pod)
        if old is None and not pod.node_name and pod.schedulable and not self._state.settings.shadow:
            scheduled = new.status.condition("PodScheduled")
            # An earlier process may have refused it, and the scheduler will not ask again by itself.
            if scheduled and scheduled.reason == "Unschedulable":
                self._state.parked.setdefault(pod.uid, time.monotonic())


class NodeFeed:
    def __init__(self, state: State, cache: ClusterCache) -> None:
        self._books, self._selector = state.books, state.settings.node_selector
        self._timers: dict[str, asyncio.TimerHandle] = {}
        """For nodes that are not ready, until they stop adding to the capacity."""
        cache.subscribe(NODES, self._on_node)

    def _on_node(self, old: Node | None, new: Node | None) -> None:
        if old and (timer := self._timers.pop(old.metadata.name, None)):
            timer.cancel()
        if new is None:
            if old:
                self._books.put_node(old.metadata.name, None)
            return
        name, now = new.metadata.name, time.time()
        selected = self._selector is None or self._selector.matches(new.metadata.labels)
        node = node_from_object(new, now, selected)
        self._books.put_node(name, node)
        if node.in_service and (since := node_unready_since(new)) is not None:
            delay = since + UNREADY_GRACE - now
            self._timers[name] = asyncio.get_running_loop().call_later(delay, self._on_node, new, new)
