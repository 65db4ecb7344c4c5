"""The deadlines that Jobs set for their pods."""

from __future__ import annotations

import asyncio
import math
import time
from collections.abc import Callable

from quota.elastic import QuotaPod
from quota.elastic.engine import lifetimes
from quota.objects import Pod
from quota.objects.kinds import JOBS, PODS
from quota.objects.workloads import Job
from server.cluster.cache import ClusterCache
from server.controllers.loop import rest_since
from server.service.slices import sliced

_TICK = 0.2


class JobFeed:
    """Few Jobs have a deadline, so their pods are searched for when one changes, and no index is kept of them."""

    def __init__(self, cache: ClusterCache, feed_again: Callable[[Pod], None]) -> None:
        self._cache, self._feed_again = cache, feed_again
        self._lifetimes = lifetimes.JobLifetimes()
        self._changed: dict[str, set[str]] = {}
        """By namespace: the names of the Jobs whose pods have yet to follow."""
        cache.subscribe(JOBS, self._on_job)

    def applied_to(self, pod: QuotaPod) -> QuotaPod:
        return self._lifetimes.applied_to(pod)

    async def run(self) -> None:
        while True:
            start, changed, self._changed = time.thread_time(), self._changed, {}
            for namespace, jobs in changed.items():
                pods = self._cache.held(PODS)
                async for pod in sliced(pods.in_namespace(namespace)):
                    is_its = (owner := pod.metadata.controller) and owner.name in jobs
                    if is_its and pods.get(namespace, pod.metadata.name) is pod:
                        self._feed_again(pod)
            await asyncio.sleep(max(_TICK, rest_since(start, longest=math.inf)))

    def _on_job(self, old: Job | None, new: Job | None) -> None:
        if (job := new or old) and self._lifetimes.put(job, exists=new is not None):
            self._changed.setdefault(job.metadata.namespace, set()).add(job.metadata.name)
