"""Stands in for the jobs' controllers and the kubelet: it submits pods, and ends those that the engine starts."""

from __future__ import annotations

import heapq
import itertools
from collections.abc import Iterable
from typing import NamedTuple

from msgspec.structs import replace

from quota.elastic import Decision, Gang, Lifetime, QuotaPod
from quota.elastic.engine import Engine, gang_uid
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
    other_nodes: tuple[str, ...] = ()
    """Of a gang: the node of each pod after the first."""
    flavor: str = ""
    """The one that it is charged for, if any."""

    def total(self, resource: str) -> int:
        """The resource may have a flavor."""
        plain, at, flavor = resource.partition("@")
        return 0 if at and flavor != self.flavor else self.job.total(plain)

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
    """Its first."""
    job: TraceJob
    queued: int


class Pool:
    """A submission is known by the UID of its first pod."""

    def __init__(self, engine: Engine, scenario: Scenario, meter: FragmentationMeter | None) -> None:
        self._engine, self._scenario, self._meter = engine, scenario, meter
        self._numbers = itertools.count()
        self._ends: list[tuple[int, str]] = []
        """A heap. An evicted job's entry stays until it comes to the top."""
        self.now = 0
        self.waiting: dict[str, _Attempt] = {}
        self.running: dict[str, Run] = {}
        self.runs: list[Run] = []
        self.turned_away: list[NeverRan] = []

    def submit(self, job: TraceJob) -> None:
        """Each time its pods are new, as a controller would make them. Ties in the queue go to the trace's earlier row.

        A job that can never fit is turned away: in a cluster too it is no demand, and takes no share.
        """
        name = f"{job.line:010}.{next(self._numbers)}"
        # The queue breaks ties by UID. A lone pod's has the form of a gang's, so that the rows decide.
        pod = QuotaPod(
            gang_uid(name),
            quota=job.quota,
            requests=job.requests,
            priority=job.priority,
            created=self.now / 1000,
            grace_period=0,
            placement=placement_for(job.requests) if self._scenario.nodes else None,
            flavor=job.flavor,
            lifetime=_lifetime(job),
        )
        as_one = replace(pod, requests=job.requests * job.gang_size) if job.gang_size > 1 else pod
        if reason := self._scenario.why_no_room(job):
            self.turned_away.append(NeverRan(job, reason, None))
        elif (decision := self._engine.check_alone(as_one)).reason.never:
            self.turned_away.append(NeverRan(job, _message(decision, job), None))
        else:
            if job.gang_size > 1:
                pod = replace(pod, uid=name, gang=Gang(name, job.gang_size))
            for uid in _uids(pod.uid, job):
                self._engine.apply_pod(pod if uid == pod.uid else replace(pod, uid=uid))
            self.waiting[pod.uid] = _Attempt(pod, job, self.now)
            if self._meter:
                self._meter.note_waiting(job)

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

    def evict(self, victims: Iterable[QuotaPod]) -> int:
        """End the jobs of these pods, and submit them again. Returns how many jobs that is."""
        firsts = dict.fromkeys(map(_first_uid, victims))
        for uid in firsts:
            run = self._release(uid)
            self.runs.append(run._replace(end=self.now, evicted=True))
            self.submit(run.job)
        return len(firsts)

    def schedule(self) -> None:
        started = finish(self._engine.start_in_order())
        for uid in dict.fromkeys(_first_uid(each.pod) for each in started):
            _, job, queued = self.waiting.pop(uid)
            pods = [self._engine.view.pods[each].pod for each in _uids(uid, job)]
            first, *others = (pod.node_name for pod in pods)
            self.running[uid] = run = Run(
                job,
                queued,
                self.now,
                self.now + job.duration,
                evicted=False,
                node=first,
                other_nodes=tuple(others),
                flavor=self._engine.flavor_of(uid),
            )
            heapq.heappush(self._ends, (run.end, uid))
            if self._meter:
                self._meter.note_started(job, pods)

    def stuck(self) -> list[NeverRan]:
        """The jobs that wait, for when nothing else is left to happen."""
        return [
            NeverRan(
                job,
                f"still waiting with the pool empty: {_message(self._engine.pre_filter(pod), job)}",
                queued,
            )
            for pod, job, queued in self.waiting.values()
        ]

    def _release(self, first: str) -> Run:
        run = self.running.pop(first)
        for uid in _uids(first, run.job):
            if self._meter:
                self._meter.note_gone(self._engine.view.pods[uid].pod)
            self._engine.delete_pod(uid)
        return run


def _lifetime(job: TraceJob) -> Lifetime | None:
    """As in a cluster, the queue knows a job's deadline but not its duration."""
    return None if job.active_deadline is None else Lifetime(active_deadline=job.active_deadline / 1000)


def _uids(first: str, job: TraceJob) -> list[str]:
    return [first, *(f"{first}.{number}" for number in range(1, job.gang_size))]


def _first_uid(pod: QuotaPod) -> str:
    return pod.gang.name if pod.gang else pod.uid


def _message(decision: Decision, job: TraceJob) -> str:
    return (replace(decision, gang=job.name) if job.gang_size > 1 else decision).message
