"""Stands in for the scheduler and the nodes: one pool, in which jobs start as the engine admits them."""

from __future__ import annotations

import heapq
import itertools
from typing import NamedTuple

from quota import ResourceList
from quota.elastic import GroupQuotaManager, Reason
from quota.elastic.admission.backfill import plan_backfill
from quota.elastic.manager import books_of
from quota.steps import finish
from server.files.trace import TraceJob
from server.simulator.waiting import Attempt, Waiting


class Run(NamedTuple):
    """A job's wait and the stay in the pool that followed. Times are in milliseconds."""

    job: TraceJob
    queued: int
    start: int
    end: int
    evicted: bool

    @classmethod
    def at_once(cls, job: TraceJob) -> Run:
        return cls(job, job.submit, job.submit, job.submit + job.duration, evicted=False)


class NeverRan(NamedTuple):
    """A job that was left unfinished, because it cannot start."""

    job: TraceJob
    reason: str
    queued: int | None
    """None if it was turned away when it came."""


class Pool:
    def __init__(self, manager: GroupQuotaManager, capacity: ResourceList) -> None:
        self._manager, self._books, self._capacity = manager, books_of(manager), capacity
        self._books.backfill_plan = frozenset()
        self._free = dict(capacity.amounts)
        self._numbers = itertools.count()
        self._ends: list[tuple[int, str]] = []
        """A heap. An evicted pod's entry stays until it comes to the top."""
        self.now = 0
        self.waiting = Waiting()
        self.running: dict[str, Run] = {}
        self.runs: list[Run] = []
        self.turned_away: list[NeverRan] = []

    def submit(self, job: TraceJob) -> None:
        """A job that can never fit is turned away: in a cluster too it is no demand, and takes no share."""
        attempt = Attempt.of(job, next(self._numbers), self.now)
        decision = self._manager.pre_filter(attempt.pod)
        if larger := job.requests.exceeded(self._capacity):
            reason = f"it is larger than the pool ({self._capacity.mask(larger)})"
            self.turned_away.append(NeverRan(job, reason, None))
        elif decision.reason.never:
            self.turned_away.append(NeverRan(job, decision.message, None))
        else:
            self._manager.apply_pod(attempt.pod)
            self.waiting.add(attempt)

    def next_end(self) -> int | None:
        while self._ends and self._ends[0][1] not in self.running:
            heapq.heappop(self._ends)
        return self._ends[0][0] if self._ends else None

    def finish_due(self) -> None:
        while self.next_end() == self.now:
            self.runs.append(self._release(self._ends[0][1]))

    def evict(self, uid: str) -> None:
        run = self._release(uid)
        self.runs.append(run._replace(end=self.now, evicted=True))
        self.submit(run.job)

    def schedule(self) -> None:
        """Start all that can start: nominees, then jobs within their share, then those that may backfill."""
        books, waiting = self._books, self.waiting
        for uid in list(books.nominations.by_uid):
            self._start(waiting.by_uid[uid])
        waiting.offer(self._start)
        if books.options.backfill and self._backfill_matters():
            books.backfill_plan = finish(plan_backfill(books))
            for attempt in sorted(waiting.by_uid[uid] for uid in books.backfill_plan):
                self._start(attempt)
            books.backfill_plan = frozenset()

    def stuck(self) -> list[NeverRan]:
        """The jobs that wait, for when nothing else is left to happen."""
        return [
            NeverRan(
                job, f"still waiting with the pool empty: {self._manager.pre_filter(pod).message}", queued
            )
            for _, pod, job, queued in self.waiting.by_uid.values()
        ]

    def _backfill_matters(self) -> bool:
        return any(self._has_room(each.job) for each in self.waiting.heads())

    def _has_room(self, job: TraceJob) -> bool:
        return all(amount <= self._free[resource] for resource, amount in job.requests.amounts.items())

    def _start(self, attempt: Attempt) -> bool:
        _, pod, job, queued = attempt
        if not self._has_room(job):
            return False
        decision = self._manager.reserve(pod)
        if not decision.fits:
            if decision.reason is Reason.OVER_MAX and decision.limited_by == job.quota:
                self.waiting.shelve(attempt)
            return False
        self._manager.post_bind(pod.uid, "pool")
        self.waiting.remove(attempt)
        for resource, amount in job.requests.amounts.items():
            self._free[resource] -= amount
        self.running[pod.uid] = run = Run(job, queued, self.now, self.now + job.duration, evicted=False)
        heapq.heappush(self._ends, (run.end, pod.uid))
        return True

    def _release(self, uid: str) -> Run:
        run = self.running.pop(uid)
        self._manager.delete_pod(uid)
        for resource, amount in run.job.requests.amounts.items():
            self._free[resource] += amount
        for group in self._books.groups[run.job.quota].lineage():
            self.waiting.reopen(group.name)
        return run
