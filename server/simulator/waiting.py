"""The jobs that wait, in a line for each shape. Pods of one group with the same requests are refused alike."""

from __future__ import annotations

import heapq
from bisect import bisect_left, insort
from collections.abc import Callable, Iterator
from typing import NamedTuple

from quota import ResourceList
from quota.elastic import QuotaPod
from quota.elastic.model.pod import importance
from server.files.trace import TraceJob


class Attempt(NamedTuple):
    """One submission of a job. Attempts sort by importance."""

    rank: tuple[int, float, str]
    pod: QuotaPod
    job: TraceJob
    queued: int

    @classmethod
    def of(cls, job: TraceJob, number: int, now: int) -> Attempt:
        """Each is a new pod, as a controller would make it. Ties go to the earlier row of the trace."""
        pod = QuotaPod(
            f"{job.line:010}.{number}",
            quota=job.quota,
            requests=job.requests,
            priority=job.priority,
            created=now / 1000,
            grace_period=0,
        )
        return cls(importance(pod), pod, job, now)


_Shape = tuple[str, ResourceList]


class Waiting:
    def __init__(self) -> None:
        self.by_uid: dict[str, Attempt] = {}
        self._lines: dict[_Shape, list[Attempt]] = {}
        """Each is sorted, and none is empty."""
        self._open: dict[_Shape, list[Attempt]] = {}
        self._shelved: dict[str, list[_Shape]] = {}
        """The lines that are not open, by the group whose use must fall before they could move."""

    def add(self, attempt: Attempt) -> None:
        self.by_uid[attempt.pod.uid] = attempt
        if (shape := _shape(attempt)) not in self._lines:
            self._lines[shape] = self._open[shape] = []
        insort(self._lines[shape], attempt)

    def remove(self, attempt: Attempt) -> None:
        del self.by_uid[attempt.pod.uid]
        line = self._lines[shape := _shape(attempt)]
        del line[bisect_left(line, attempt)]
        if not line:
            del self._lines[shape]
            self._open.pop(shape, None)

    def shelve(self, attempt: Attempt) -> None:
        """Pass over its whole line until `reopen` is called for its group."""
        if self._open.pop(shape := _shape(attempt), None):
            self._shelved.setdefault(attempt.job.quota, []).append(shape)

    def reopen(self, group: str) -> None:
        for shape in self._shelved.pop(group, ()):
            if shape in self._lines:
                self._open[shape] = self._lines[shape]

    def heads(self, *, shelved_too: bool = False) -> Iterator[Attempt]:
        return (line[0] for line in (self._lines if shelved_too else self._open).values())

    def offer(self, start: Callable[[Attempt], bool]) -> None:
        """Offer each attempt, most important first, but none behind one of its line that did not start."""
        heads = sorted(self.heads())
        while heads:
            attempt = heapq.heappop(heads)
            if start(attempt) and (line := self._open.get(_shape(attempt))):
                heapq.heappush(heads, line[0])


def _shape(attempt: Attempt) -> _Shape:
    return attempt.job.quota, attempt.job.requests
