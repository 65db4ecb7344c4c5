"""Pods, from the cache into the engine."""

from __future__ import annotations

from msgspec.structs import replace

from quota.elastic import QuotaPod, pod_from_object
from quota.elastic.engine import PodView
from quota.objects import Pod
from quota.objects.kinds import PODS
from quota.objects.pod import PodCondition
from server.cluster.cache import ClusterCache
from server.feeds.daemons import DaemonFeed
from server.feeds.gangs import GangFeed
from server.feeds.jobs import JobFeed
from server.feeds.volumes import VolumeFeed
from server.gates.marks import as_gated, released_on
from server.gates.scope import Scope
from server.service.scheduling import Scheduling
from server.service.state import State

_SAME_START = 5.0
"""Seconds. A kubelet takes a pod on about when it is bound, and so little is not worth one more update of every pod."""


class PodFeed:
    def __init__(self, state: State, cache: ClusterCache, scope: Scope) -> None:
        self._engine, self._pods, self._changed = state.engine, state.engine.view.pods, state.changed
        settings = state.settings
        self._shadow, self._journal, self._scheduling = settings.shadow, state.journal, Scheduling(state)
        self._schedulers = None if settings.shadow else settings.scheduler_names
        self._releases = state.engine.releases if settings.options.gates and not settings.shadow else None
        self._left_out = scope.left_out
        self._second, self._arrivals = 0.0, 0
        self._devices = state.devices
        self.volumes = VolumeFeed(cache, self.feed_again)
        self.daemons = DaemonFeed(cache, self.feed_again)
        self.jobs = JobFeed(cache, self.feed_again)
        self.gangs = GangFeed(cache, settings.gang_reader, self.feed_again)
        if self._releases is not None:
            scope.on_change.append(self.feed_again)
        cache.subscribe(PODS, self._on_pod)

    def feed_again(self, record: Pod) -> None:
        self._on_pod(record, record)

    def _on_pod(self, old: Pod | None, new: Pod | None) -> None:
        if old:
            self.daemons.forget(old)
        if new is None or new.finished:
            self.gangs.follow(old, None)
            if gone := new or old:
                self._engine.releases.held.forget(gone.metadata.uid)
                self._engine.delete_pod(gone.metadata.uid)
                self.volumes.forget(gone.metadata.uid)
                self._devices.forget(gone.metadata.uid)
                self._changed.set()
            return
        known = self._pods.get(new.metadata.uid)
        pod = self._read(old, new, known)
        if self._shadow and known and pod.node_name and not known.is_assigned:
            self._report(known.pod)
        is_released = self._releases is not None and self._follow_release(pod, new)
        if not is_released:
            self._apply(pod, known)
        if scheduled := pod.schedulable and not pod.node_name and _unschedulable(new):
            if old is None or old.status.condition("PodScheduled") != scheduled:
                self._engine.note_insufficient(pod, scheduled.message)
            if is_released:
                self._engine.releases.held.note_unschedulable(pod.uid)
            elif not self._shadow:
                self._engine.note_unschedulable(pod.uid, at_first_sight=old is None)

    def _apply(self, pod: QuotaPod, known: PodView | None) -> None:
        if known is None or known.applied != pod:
            self._engine.apply_pod(pod)
        if self._releases is not None and known is None and pod.schedulable and not pod.node_name:
            self._releases.failures.note_gated(pod.uid)
            self._changed.set()

    def _read(self, old: Pod | None, new: Pod, known: PodView | None) -> QuotaPod:
        pod = self.jobs.applied_to(pod_from_object(new, self._schedulers))
        if gang := self.gangs.follow(old, new):
            pod = replace(pod, gang=gang)
        if not pod.evictable and self.daemons.is_made_up(new):
            pod = replace(pod, evictable=True)
        if self._releases is not None:
            pod = as_gated(pod, new, is_enforced=pod.namespace not in self._left_out)
        if pod.has_claims:
            pod = self.volumes.applied_to(pod, new)
        if known and (applied := known.applied):
            is_same = pod.started is None or abs(pod.started - (known.started or 0)) < _SAME_START
            # A bound pod gives up its place within its second. A restarted server could not know that place, and
            # would choose other victims.
            created = pod.created if pod.node_name else applied.created
            pod = replace(pod, created=created, started=applied.started if is_same else pod.started)
        elif not pod.node_name:
            pod = replace(pod, created=self._in_order_of_arrival(pod.created))
        elif pod.started is None and known is None:
            pod = replace(pod, started=pod.created)
        return self._devices.applied_to(pod, new)

    def _follow_release(self, pod: QuotaPod, record: Pod) -> bool:
        """Returns whether the pod is released and may yet be bound, and so has been applied."""
        held, flavor = self._engine.releases.held, released_on(record)
        if pod.node_name:
            held.forget(pod.uid, is_bound=True)
        elif pod.terminates_at is not None or pod.namespace in self._left_out:
            held.forget(pod.uid)
            self._engine.unreserve(pod.uid)
        elif flavor is not None:
            held.apply(pod, flavor, record.status.nominated_node_name)
            return True
        return False

    def _report(self, pod: QuotaPod) -> None:
        """In shadow mode, a pod whose scheduler has not asked is judged as it binds."""
        if pod.evictable and not self._journal.has_refused(pod.uid):
            self._scheduling.pre_filter(pod)

    def _in_order_of_arrival(self, created: float) -> float:
        """A creationTimestamp has whole seconds. The watch shows in which order the pods of one second came."""
        self._arrivals = self._arrivals + 1 if created == self._second else 0
        self._second = created
        return created + self._arrivals * 1e-6


def _unschedulable(pod: Pod) -> PodCondition | None:
    scheduled = pod.status.condition("PodScheduled")
    return scheduled if scheduled and scheduled.reason == "Unschedulable" else None
