"""Stands in for the jobs' controllers and the kubelet: it submits pods, and ends those that the engine starts."""

from __future__ import annotations

import heapq
import itertools
from typing import NamedTuple

from quota.elastic import QuotaPod
from quota.elastic.engine import Engine
from quota.steps import finish
from server.files.trace import TraceJob
from server.simulator.fragmentation import FragmentationMeter
from server.simulator.nodes import placement_for
from server.simulator.scenario import Scenario


class Run(NamedTuple):
    """A job's wait and the stay in the pool that followed. Times are in milliseconds."""

    job: TraceJob
    queued: int
    start: int
    end: int
    evicted: bool
    node: str = ""
    """Empty for a job that asks for nothing limited."""

    @classmethod
    def at_once(cls, job: TraceJob) -> Run:
        return cls(job, job.submit, job.submit, job.submit + job.duration, evicted=False)


class NeverRan(NamedTuple):
    """A job that was left unfinished, because it cannot start."""

    job: TraceJob
    reason: str
    queued: int | None
    """None if it was turned away when it came."""


class _Attempt(NamedTuple):
    """One submission of a job."""

    pod: QuotaPod
    job: TraceJob
    queued: int


class Pool:
    def __init__(self, engine: Engine, scenario: Scenario, meter: FragmentationMeter | None) -> None:
        self._engine, self._scenario, self._meter = engine, scenario, meter
        self._numbers = itertools.count()
        self._ends: list[tuple[int, str]] = []
        """A heap. An evicted pod's entry stays until it comes to the top."""
        self.now = 0
        self.waiting: dict[str, _Attempt] = {}
        self.running: dict[str, Run] = {}
        self.runs: list[Run] = []
        self.turned_away: list[NeverRan] = []

    def submit(self, job: TraceJob) -> None:
        """Each time it is a new pod, as a controller would make it. Ties in the queue go to the trace's earlier row.

        A job that can never fit is turned away: in a cluster too it is no demand, and takes no share.
        """
        pod = QuotaPod(
            f"{job.line:010}.{next(self._numbers)}",
            quota=job.quota,
            requests=job.requests,
            priority=job.priority,
            created=self.now / 1000,
            grace_period=0,
            placement=placement_for(job.requests) if self._scenario.nodes else None,
        )
        if reason := self._scenario.why_no_room(job):
            self.turned_away.append(NeverRan(job, reason, None))
        elif (decision := self._engine.check_alone(pod)).reason.never:
            self.turned_away.append(NeverRan(job, decision.message, None))
        else:
            self._engine.apply_pod(pod)
            self.waiting[pod.uid] = _Attempt(pod, job, self.now)
            if self._meter:
                self._meter.note_waiting(pod)

    def advance(self, now: int) -> None:
        if self._meter and now > self.now:
            self._meter.elapse(now - self.now)
        self.now = now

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
        for started in finish(self._engine.start_in_order()):
            pod = self._engine.view.pods[started.pod.uid].pod
            _, job, queued = self.waiting.pop(pod.uid)
            run = Run(job, queued, self.now, self.now + job.duration, evicted=False, node=pod.node_name)
            self.running[pod.uid] = run
            heapq.heappush(self._ends, (run.end, pod.uid))
            if self._meter:
                self._meter.note_started(pod)

    def stuck(self) -> list[NeverRan]:
        """The jobs that wait, for when nothing else is left to happen."""
        return [
            NeverRan(
                job, f"still waiting with the pool empty: {self._engine.pre_filter(pod).message}", queued
            )
            for pod, job, queued in self.waiting.values()
        ]

    def _release(self, uid: str) -> Run:
        if self._meter:
            self._meter.note_gone(self._engine.view.pods[uid].pod)
        self._engine.delete_pod(uid)
        return self.running.pop(uid)
