"""Pods, from the cache into the engine."""

from __future__ import annotations

from msgspec.structs import replace

from quota.elastic import pod_from_object
from quota.objects import Pod
from quota.objects.kinds import PODS
from server.cluster.cache import ClusterCache
from server.feeds.daemons import DaemonFeed
from server.feeds.gangs import GangFeed
from server.feeds.volumes import VolumeFeed
from server.service.state import State


class PodFeed:
    def __init__(self, state: State, cache: ClusterCache) -> None:
        self._engine, self._pods, self._changed = state.engine, state.engine.view.pods, state.changed
        self._schedulers, self._shadow = state.settings.scheduler_names, state.settings.shadow
        self._second, self._arrivals = 0.0, 0
        self._devices = state.devices
        self.volumes = VolumeFeed(cache, self.feed_again)
        self.daemons = DaemonFeed(cache, self.feed_again)
        self.gangs = GangFeed(cache, state.settings.gang_reader, self.feed_again)
        cache.subscribe(PODS, self._on_pod)

    def feed_again(self, record: Pod) -> None:
        self._on_pod(record, record)

    def _on_pod(self, old: Pod | None, new: Pod | None) -> None:
        if old:
            self.daemons.forget(old)
        if new is None or new.finished:
            self.gangs.follow(old, None)
            if gone := new or old:
                self._engine.delete_pod(gone.metadata.uid)
                self.volumes.forget(gone.metadata.uid)
                self._devices.forget(gone.metadata.uid)
                self._changed.set()
            return
        pod = pod_from_object(new, self._schedulers)
        if gang := self.gangs.follow(old, new):
            pod = replace(pod, gang=gang)
        if not pod.evictable and self.daemons.is_made_up(new):
            pod = replace(pod, evictable=True)
        if pod.has_claims:
            pod = self.volumes.applied_to(pod, new)
        known = self._pods.get(pod.uid)
        if known and known.applied:
            pod = replace(pod, created=known.applied.created)
        elif not pod.node_name:
            pod = replace(pod, created=self._in_order_of_arrival(pod.created))
        pod = self._devices.applied_to(pod, new)
        if known is None or known.applied != pod:
            self._engine.apply_pod(pod)
        scheduled = new.status.condition("PodScheduled") if pod.schedulable and not pod.node_name else None
        if scheduled and scheduled.reason == "Unschedulable":
            if old is None or old.status.condition("PodScheduled") != scheduled:
                self._engine.note_insufficient(pod, scheduled.message)
            if not self._shadow:
                self._engine.note_unschedulable(pod.uid, at_first_sight=old is None)

    def _in_order_of_arrival(self, created: float) -> float:
        """A creationTimestamp has whole seconds. The watch shows in which order the pods of one second came."""
        self._arrivals = self._arrivals + 1 if created == self._second else 0
        self._second = created
        return created + self._arrivals * 1e-6
