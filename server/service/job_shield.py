"""Keeps a pod that is evicted or preempted from counting against its Job's `backoffLimit`.

The Job controller counts only pods that have its finalizer, so that is taken off just before the pod goes. The same
write leaves an annotation, by which this or any later process puts the finalizer back if the pod stays after all.

A `FailJob` rule looks at every pod that the Job owns, with or without the finalizer. A pod that such a rule may match
therefore loses its owner too, but only once it is terminating, since the Job would adopt it again before that.
"""

from __future__ import annotations

import asyncio
import time
from weakref import WeakValueDictionary

from quota.elastic import QuotaPod
from quota.objects import ObjectError, Pod
from quota.objects.decode import decode
from quota.objects.kinds import JOBS, PODS
from quota.objects.meta import ObjectMeta
from quota.objects.workloads import PodFailurePolicy
from server.cluster.cache import ClusterCache
from server.cluster.client import MERGE_PATCH, ApiClient, ApiError, path_of

FINALIZER = "batch.kubernetes.io/job-tracking"
ANNOTATION = "fairweir.io/job-tracking-removed"
_FORMAT = "v1"
"""The annotation's value. One that is not known is a later release's, and is left alone."""
_TIME_TO_GO = 10.0
"""Seconds from when a pod is seen with the annotation until it is taken to be staying."""
_ATTEMPTS = 3


class JobShield:
    def __init__(self, client: ApiClient, cache: ClusterCache) -> None:
        self._client, self._cache = client, cache
        self._marked: dict[str, Pod] = {}
        self._due: dict[str, float] = {}
        """By UID, on the monotonic clock: when the finalizer is put back."""
        self._writing = WeakValueDictionary[str, asyncio.Lock]()
        """By UID, so that a slow write cannot put the finalizer back after a later one has taken it off."""
        self._leaving: dict[str, Pod] = {}
        """By UID: the marked pods that are terminating, and have yet to be looked at."""
        self.has_leaving = asyncio.Event()
        cache.subscribe(PODS, self._on_pod)

    def is_needed(self, pod: QuotaPod) -> bool:
        record = self._record(pod)
        if record is None or not _is_of_a_job(record) or record.metadata.deletion_timestamp:
            return False
        if self._policy(record).ignores_disruptions:
            return False
        return FINALIZER in record.metadata.finalizers or pod.uid in self._marked

    async def protect(self, pod: QuotaPod, timeout: float) -> None:
        """The caller then has about `timeout` seconds more to make the pod go. Raises `ApiError`."""
        if (record := self._record(pod)) and self.is_needed(pod):
            self._due[pod.uid] = time.monotonic() + 2 * timeout + _TIME_TO_GO
            await self._write(record, is_tracked=False, timeout=timeout)

    def stays(self, pod: QuotaPod) -> None:
        """The pod's eviction was refused."""
        if pod.uid in self._due:
            self._due[pod.uid] = 0.0

    async def restore_due(self) -> list[tuple[str, ApiError]]:
        """Put the finalizer back on the pods that have stayed. Returns those on which that failed."""
        failed = []
        for uid, record in list(self._marked.items()):
            if self._due.get(uid, 0.0) <= time.monotonic():
                self._due[uid] = time.monotonic() + _TIME_TO_GO
                try:
                    await self._write(record, is_tracked=True, timeout=_TIME_TO_GO)
                except ApiError as error:
                    failed.append((record.metadata.key, error))
                await asyncio.sleep(0)
        return failed

    async def disown_leaving(self) -> list[tuple[str, ApiError]]:
        """Hide from their Jobs the victims whose end would fail them. Returns those on which that failed."""
        self.has_leaving.clear()
        leaving, self._leaving = self._leaving, {}
        victims = [each.metadata for each in leaving.values() if self._policy(each).may_fail_on_disruption]
        errors = await asyncio.gather(*map(self._disown, victims))
        return [(meta.key, error) for meta, error in zip(victims, errors, strict=True) if error]

    async def _disown(self, meta: ObjectMeta) -> ApiError | None:
        change = {"metadata": {"uid": meta.uid, "ownerReferences": None}}
        try:
            path = path_of(PODS, meta.namespace, meta.name)
            await self._client.request("PATCH", path, change, content_type=MERGE_PATCH, timeout=_TIME_TO_GO)
        except ApiError as error:
            return None if error.object_is_gone else error
        return None

    def _policy(self, record: Pod) -> PodFailurePolicy:
        meta, cache = record.metadata, self._cache
        owner = meta.controller
        job = cache.store(JOBS).get(meta.namespace, owner.name) if owner and cache.served(JOBS) else None
        return job.spec.pod_failure_policy if job else PodFailurePolicy()

    def _record(self, pod: QuotaPod) -> Pod | None:
        record = self._cache.store(PODS).get(pod.namespace, pod.name)
        return record if record and record.metadata.uid == pod.uid else None

    def _on_pod(self, old: Pod | None, new: Pod | None) -> None:
        if new and not new.metadata.deletion_timestamp:
            if _is_marked(new):
                self._marked[new.metadata.uid] = new
                self._due.setdefault(new.metadata.uid, time.monotonic() + _TIME_TO_GO)
            elif self._marked:
                self._marked.pop(new.metadata.uid, None)
            return
        if new and _is_marked(new):
            self._leaving[new.metadata.uid] = new
            self.has_leaving.set()
        elif old:
            self._leaving.pop(old.metadata.uid, None)
        if gone := new or old:
            self._marked.pop(gone.metadata.uid, None)
            self._due.pop(gone.metadata.uid, None)

    async def _write(self, record: Pod, is_tracked: bool, timeout: float) -> None:
        async with self._writing.setdefault(record.metadata.uid, asyncio.Lock()):
            await self._patch(record, is_tracked, timeout)

    async def _patch(self, record: Pod, is_tracked: bool, timeout: float) -> None:
        """It writes only to the version that it has read: a pod that has just finished must still be counted."""
        uid, path = record.metadata.uid, path_of(PODS, record.metadata.namespace, record.metadata.name)
        for attempts_left in reversed(range(_ATTEMPTS)):
            meta = record.metadata
            is_done = ANNOTATION not in meta.annotations if is_tracked else record.finished
            if is_done or meta.uid != uid or meta.deletion_timestamp:
                return
            change = {
                "resourceVersion": meta.resource_version,
                "finalizers": [each for each in meta.finalizers if each != FINALIZER]
                + [FINALIZER] * is_tracked,
                "annotations": {ANNOTATION: None if is_tracked else _FORMAT},
            }
            try:
                try:
                    body = {"metadata": change}
                    await self._client.request("PATCH", path, body, content_type=MERGE_PATCH, timeout=timeout)
                    return
                except ApiError as error:
                    if error.status != 409 or not attempts_left:
                        raise
                record = decode(await self._client.request("GET", path, timeout=timeout), Pod)
            except ApiError as error:
                if error.status == 404:
                    return
                raise
            except ObjectError as error:
                raise ApiError(0, "Unreadable", str(error)) from None


def _is_marked(pod: Pod) -> bool:
    return pod.metadata.annotations.get(ANNOTATION) == _FORMAT and _is_of_a_job(pod)


def _is_of_a_job(pod: Pod) -> bool:
    owner = pod.metadata.controller
    return owner is not None and (owner.api_version, owner.kind) == (JOBS.api_version, JOBS.name)
