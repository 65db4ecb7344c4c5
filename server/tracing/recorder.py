"""From pods that come, bind and go, to a trace's rows. It remembers only the pods that exist."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from quota.elastic import QuotaPod
from quota.elastic.engine import MOST_MEMBERS, PodView, StateView
from server.files.errors import one_line
from server.files.trace import MAX_SECONDS, TraceJob


@dataclass(eq=False, slots=True)
class _Stay:
    """Of a lone pod, or of the alike members of a gang: from the first binding until none of them runs."""

    first: PodView
    group: str
    flavor: str
    submit: float
    start: float
    gang: tuple[object, ...] | None = None
    running: int = 0
    most: int = 0
    deadline: float = 0.0
    """The most seconds that any member had left. The row of a stay that outlasts it has none."""


@dataclass(slots=True)
class _Seen:
    view: PodView
    at: float
    flavor: str
    stay: _Stay | None = None


class Recorder:
    """A pod that waits or runs when the recording begins is taken to come at that moment."""

    def __init__(self, view: StateView, group_of: Callable[[PodView], str]) -> None:
        self._view, self._group_of = view, group_of
        self._pods: dict[str, _Seen] = {}
        self._gangs: dict[tuple[object, ...], _Stay] = {}
        self._ended: list[TraceJob] = []
        self.never_started = 0
        """The pods that went, or were left, without having run. How long they would have is not known."""

    def begin(self, now: float) -> None:
        """The waiting pods come just after the running ones, and in their order."""
        pods = sorted(self._view.pods.values(), key=lambda each: each.pod.created)
        waiting = [each for each in pods if not each.pod.node_name]
        for each in pods:
            if each.pod.node_name:
                start = now - (len(waiting) + 1) / 1000
                self.follow(each.pod.uid, start, 0 if each.started is None else max(0, start - each.started))
        for number, each in enumerate(waiting):
            self.follow(each.pod.uid, now - (len(waiting) - number) / 1000)

    def follow(self, uid: str, now: float, has_run_for: float = 0.0) -> None:
        """Call it once the engine has been told of a change to the pod."""
        view, seen = self._view.pods.get(uid), self._pods.get(uid)
        if view is None:
            if seen:
                self._end(self._pods.pop(uid), now)
            return
        if seen is None:
            if not view.pod.evictable:
                return
            seen = self._pods[uid] = _Seen(view, now, self._view.only_flavor(uid))
        if view.pod.node_name and seen.stay is None:
            seen.stay = stay = self._stay_for(seen, now)
            stay.running += 1
            stay.most = max(stay.most, stay.running)
            stay.deadline = max(stay.deadline, _deadline_of(view.pod) - has_run_for)

    def stop(self, now: float) -> None:
        """The pods that still run are taken to end now."""
        while self._pods:
            self._end(self._pods.popitem()[1], now)

    def take(self) -> list[TraceJob]:
        """The jobs that have ended since the last call."""
        ended, self._ended = self._ended, []
        return ended

    def _stay_for(self, seen: _Seen, now: float) -> _Stay:
        """A member beyond its gang's minimum is a job of its own."""
        pod, group = seen.view.pod, self._group_of(seen.view)
        alone = _Stay(seen.view, group, seen.flavor, seen.at, now)
        if pod.gang is None:
            return alone
        alone.gang = pod.gang.key(pod.namespace), group, pod.requests, pod.priority
        stay = self._gangs.setdefault(alone.gang, alone)
        if stay.running >= min(pod.gang.size or MOST_MEMBERS, MOST_MEMBERS):
            alone.gang = None
            return alone
        stay.submit = min(stay.submit, seen.at)
        return stay

    def _end(self, seen: _Seen, now: float) -> None:
        if (stay := seen.stay) is None:
            self.never_started += 1
            return
        stay.running -= 1
        if not stay.running:
            if stay.gang:
                del self._gangs[stay.gang]
            self._ended += _row(stay, now)


def _row(stay: _Stay, end: float) -> Iterator[TraceJob]:
    """One row, or none for a pod that asks for nothing."""
    pod, duration = stay.first.pod, round((end - stay.start) * 1000)
    if not pod.requests.is_zero():
        yield TraceJob(
            one_line(pod.gang.key(pod.namespace) if pod.gang and stay.gang else pod.key),
            one_line(stay.group),
            round(stay.submit * 1000),
            duration,
            pod.priority,
            pod.requests,
            0,
            stay.most,
            stay.flavor,
            round(stay.deadline * 1000) if duration / 1000 <= stay.deadline <= MAX_SECONDS else None,
        )


def _deadline_of(pod: QuotaPod) -> float:
    """With its grace period, which the simulator does not have."""
    return pod.lifetime.active_deadline + pod.grace_period if pod.lifetime else math.inf
