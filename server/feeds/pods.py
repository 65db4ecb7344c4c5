"""Pods, from the cache into the engine."""

from __future__ import annotations

from quota.elastic import pod_from_object
from quota.objects import Pod
from quota.objects.kinds import PODS
from server.cluster.cache import ClusterCache
from server.service.state import State


class PodFeed:
    def __init__(self, state: State, cache: ClusterCache) -> None:
        self._engine, self._pods, self._changed = state.engine, state.engine.view.pods, state.changed
        self._schedulers, self._shadow = state.settings.scheduler_names, state.settings.shadow
        cache.subscribe(PODS, self._on_pod)

    def _on_pod(self, old: Pod | None, new: Pod | None) -> None:
        if new is None or new.finished:
            if gone := new or old:
                self._engine.delete_pod(gone.metadata.uid)
                self._changed.set()
            return
        pod = pod_from_object(new, self._schedulers)
        known = self._pods.get(pod.uid)
        if known is None or known.applied != pod:
            self._engine.apply_pod(pod)
        if not pod.node_name and pod.schedulable and not self._shadow:
            scheduled = new.status.condition("PodScheduled")
            if scheduled and scheduled.reason == "Unschedulable":
                self._engine.note_unschedulable(pod.uid, at_first_sight=old is None)
