"""The held and bound pods that state how long they run, in the order in which they are expected to end."""

from __future__ import annotations

import math
from bisect import bisect_left, insort

from quota.elastic.model.charge import add_amounts
from quota.elastic.model.pod import PodInfo

Ending = tuple[float, str]
"""A time and a UID."""


class Endings:
    def __init__(self) -> None:
        self.at: dict[str, float] = {}
        """By UID."""
        self.ordered: list[Ending] = []
        self.by_group: dict[str, list[Ending]] = {}
        self.with_limit: dict[str, int] = {}
        """By group: how many of them are stopped at a deadline."""

    def add(self, info: PodInfo, now: float) -> None:
        """A held pod is taken to start now."""
        if lifetime := info.pod.lifetime:
            uid = info.pod.uid
            self.at[uid] = end = lifetime.end(now if info.started is None else info.started)
            insort(self.ordered, ending := (end, uid))
            insort(self.by_group.setdefault(info.group, []), ending)
            add_amounts(self.with_limit, {info.group: int(lifetime.limit < math.inf)})

    def remove(self, info: PodInfo) -> None:
        if lifetime := info.pod.lifetime:
            ending = self.at.pop(uid := info.pod.uid), uid
            for endings in (self.ordered, self.by_group[info.group]):
                del endings[bisect_left(endings, ending)]
            if not self.by_group[info.group]:
                del self.by_group[info.group]
            add_amounts(self.with_limit, {info.group: int(lifetime.limit < math.inf)}, -1)
