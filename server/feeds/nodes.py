"""Nodes, from the cache into the engine."""

from __future__ import annotations

import asyncio

from quota.elastic.engine import readers
from quota.objects import Node
from quota.objects.kinds import NODES
from server.cluster.cache import ClusterCache
from server.service import clock
from server.service.state import State


class NodeFeed:
    def __init__(self, state: State, cache: ClusterCache) -> None:
        self._engine, self._selector = state.engine, state.settings.node_selector
        self._timers: dict[str, asyncio.TimerHandle] = {}
        """For nodes that are not ready, until they stop adding to the capacity."""
        self._supply = state.devices.supply
        self.records: dict[str, Node] = {}
        cache.subscribe(NODES, self._on_node)

    def feed_again(self, name: str) -> None:
        if record := self.records.get(name):
            self._on_node(record, record)

    def _on_node(self, old: Node | None, new: Node | None) -> None:
        if old and (timer := self._timers.pop(old.metadata.name, None)):
            timer.cancel()
        if new is None:
            if old:
                self.records.pop(old.metadata.name, None)
                self._engine.put_node(old.metadata.name, None)
            return
        name, now = new.metadata.name, clock.now()
        selected = self._selector is None or self._selector.matches(new.metadata.labels)
        node = readers.node_from_object(new, now, selected)
        self.records[name] = new
        self._engine.put_node(name, self._supply.totals.applied_to(node))
        if node.in_service and (since := readers.node_unready_since(new)) is not None:
            delay = since + readers.UNREADY_GRACE - now
            self._timers[name] = asyncio.get_running_loop().call_later(delay, self._on_node, new, new)
