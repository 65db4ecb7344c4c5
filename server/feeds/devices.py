"""DRA's objects, from the cache into the inventory of devices, and from there into pods and nodes."""

from __future__ import annotations

import asyncio
import logging
import time
from collections.abc import Callable
from typing import Any

from quota.devices.advice import about_resource
from quota.objects import Object, Pod
from quota.objects.kinds import CLAIM_TEMPLATES, DEVICE_CLASSES, PODS, RESOURCE_CLAIMS, RESOURCE_SLICES, Kind
from server.cluster.cache import ClusterCache
from server.controllers.loop import rest_since, wait_at_most
from server.feeds.nodes import NodeFeed
from server.feeds.served import why_unlisted
from server.service.slices import run_sliced, sliced
from server.service.state import State

log = logging.getLogger(__name__)

DEVICE_KINDS: tuple[Kind[Any], ...] = (DEVICE_CLASSES, RESOURCE_SLICES, RESOURCE_CLAIMS, CLAIM_TEMPLATES)
_TICK = 0.1


class DeviceFeed:
    """Make it after the feed of pods, so that it hears of a pod's end just after the engine has."""

    def __init__(
        self, state: State, cache: ClusterCache, nodes: NodeFeed, feed_again: Callable[[Pod], None]
    ) -> None:
        self._state, self._inventory, self._cache = state, state.devices, cache
        self._nodes, self._feed_again = nodes, feed_again
        self._changed = asyncio.Event()
        self._totals = self._inventory.supply.totals
        self._told: set[tuple[str, str]] = set()
        state.devices_loading = "the devices have not been counted yet"
        self._follow_rights()
        for kind in DEVICE_KINDS:
            cache.subscribe(kind, self._on_change)
        cache.subscribe(PODS, self._pass_charges_on)

    async def run(self) -> None:
        while True:
            self._changed.clear()
            start, awaited = time.thread_time(), self._awaited()
            self._follow_rights()
            await run_sliced(self._inventory.catch_up())
            await self._feed_nodes()
            await self._feed_pods()
            if self._state.devices_loading:
                self._state.devices_loading = awaited
            if not awaited:
                self._warn()
            await asyncio.sleep(rest_since(start))
            await wait_at_most(self._changed, _TICK)

    async def narrow(self) -> None:
        """Apart from `run`, so that tenants' selectors never hold up the count."""
        while True:
            start = time.thread_time()
            self._inventory.stale.update(await run_sliced(self._inventory.narrowing.catch_up()))
            await asyncio.sleep(max(_TICK, rest_since(start)))

    def _awaited(self) -> str | None:
        """The API server has yet to list some kind, or to refuse to."""
        cache = self._cache
        silent = (each for each in DEVICE_KINDS if not (cache.served(each) or cache.why_withheld(each)))
        return next((why_unlisted(cache, each) for each in silent), None)

    def _on_change(self, old: Object | None, new: Object | None) -> None:
        self._inventory.put(old, new)
        self._changed.set()
        self._pass_charges_on(old, new)

    def _pass_charges_on(self, _old: object, _new: object) -> None:
        while self._inventory.urgent:
            self._feed(self._inventory.urgent.pop())

    def _follow_rights(self) -> None:
        cache, inventory = self._cache, self._inventory
        inventory.obstacle = why_unlisted(cache, DEVICE_CLASSES) or why_unlisted(cache, RESOURCE_CLAIMS)
        is_absent = cache.why_withheld(DEVICE_CLASSES) and not cache.is_forbidden(DEVICE_CLASSES)
        inventory.named.set_classes_hidden(not (cache.served(DEVICE_CLASSES) or is_absent))
        # The slices that were last seen are better than none.
        inventory.supply.set_obstacle("" if inventory.supply.pools else why_unlisted(cache, RESOURCE_SLICES))

    async def _feed_nodes(self) -> None:
        old, new = self._totals, self._inventory.supply.totals
        if old is new:
            return
        self._totals, all_change = new, old.largest.keys() != new.largest.keys()
        async for name in sliced(list(self._nodes.records)):
            if all_change or old.on_nodes.get(name) != new.on_nodes.get(name):
                self._nodes.feed_again(name)
        self._state.changed.set()

    async def _feed_pods(self) -> None:
        inventory = self._inventory
        async for uid in sliced([*inventory.urgent, *inventory.stale]):
            inventory.stale.discard(uid)
            inventory.urgent.add(uid)
            self._pass_charges_on(None, None)

    def _feed(self, uid: str) -> None:
        if claimant := self._inventory.claimants.get(uid):
            self._feed_again(claimant.record)
            self._state.changed.set()

    def _warn(self) -> None:
        inventory, stated = self._inventory, self._state.engine.view.stated_capacity
        found = {
            (resource, each)
            for resource in inventory.named.resources()
            for each in about_resource(inventory, resource, stated)
        }
        for resource, detail in sorted(found - self._told):
            log.warning(
                "doubtful quota on devices", extra={"fields": {"resource": resource, "detail": detail}}
            )
        self._told = found
