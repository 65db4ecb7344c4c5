"""When the held and bound pods end, of those that state how long they run or are being deleted."""

from __future__ import annotations

import math
from bisect import bisect_left, insort
from collections.abc import Iterator

from quota.elastic.model.lifetime import OVERRUN, active_deadline_of
from quota.elastic.model.pod import PodInfo, QuotaPod

Ending = tuple[float, str]
"""A time and a UID."""


class Endings:
    """A pod can have several ends: its expected duration, its deadlines, and its deletion.

    Say it expects to run for one hour and has a deadline of two. It ends after one or, if it outruns that, after two.
    """

    def __init__(self) -> None:
        self.at: dict[str, float] = {}
        """By UID: its first end, even if that has passed."""
        self.ordered: list[Ending] = []
        """The same ends, the earliest first."""
        self.by_group: dict[str, list[Ending]] = {}
        """`ordered`, for each group's own pods."""
        self.with_lifetime = self.with_deadline = 0
        """How many of the pods state anything, and how many a deadline of their own."""
        self._of_pod: dict[str, list[float]] = {}
        """By UID: all of its ends, in order."""
        self._all: list[Ending] = []
        """All the ends of all the pods, in order."""

    def add(self, info: PodInfo, now: float) -> None:
        """A held pod is taken to start now."""
        uid = info.pod.uid
        self._count(info.pod, 1)
        if ends := _ends_of(info.pod, now if info.started is None else info.started):
            self._of_pod[uid], self.at[uid] = ends, ends[0]
            for endings in (self.ordered, self.by_group.setdefault(info.group, [])):
                insort(endings, (ends[0], uid))
            for end in ends:
                insort(self._all, (end, uid))

    def remove(self, info: PodInfo) -> None:
        uid = info.pod.uid
        self._count(info.pod, -1)
        if ends := self._of_pod.pop(uid, None):
            del self.at[uid]
            for endings in (self.ordered, self.by_group[info.group]):
                del endings[bisect_left(endings, (ends[0], uid))]
            if not self.by_group[info.group]:
                del self.by_group[info.group]
            for end in ends:
                del self._all[bisect_left(self._all, (end, uid))]

    def next_of(self, pod: QuotaPod, now: float) -> float:
        """The first end that it has not outrun. That of a deletion has the grace period in it already."""
        for end in self._of_pod.get(pod.uid, ()):
            if now <= end + OVERRUN + (0 if end == pod.terminates_at else pod.grace_period):
                return end
        return math.inf

    def coming(self, now: float) -> Iterator[Ending]:
        """In order: each pod's first end that is not long past."""
        seen = set[str]()
        for index in range(bisect_left(self._all, (now - OVERRUN, "")), len(self._all)):
            if (ending := self._all[index])[1] not in seen:
                seen.add(ending[1])
                yield ending

    def _count(self, pod: QuotaPod, sign: int) -> None:
        self.with_lifetime += sign * (pod.lifetime is not None)
        self.with_deadline += sign * has_deadline(pod)


def has_deadline(pod: QuotaPod) -> bool:
    return active_deadline_of(pod.lifetime) < math.inf


def _ends_of(pod: QuotaPod, started: float) -> list[float]:
    """Sums are rounded to the millisecond, so that pods which end together do so exactly."""
    ends = [] if pod.terminates_at is None else [pod.terminates_at]
    if its := pod.lifetime:
        stated = started + its.expected_duration, started + its.active_deadline, its.deadline_at
        ends += [round(each, 3) for each in stated]
    return sorted({each for each in ends if each < math.inf})
