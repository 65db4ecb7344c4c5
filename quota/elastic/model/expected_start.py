"""When a waiting pod is expected to start, or why that cannot be told. Nothing here names another pod."""

from __future__ import annotations

import enum
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from quota.durations import duration_text

_IN_MINUTES_FROM = 600


class StartReason(enum.Enum):
    KNOWN = enum.auto()
    NO_DURATION = enum.auto()
    """It waits for pods that do not state how long they run, or have outrun that."""
    NOTHING_STATED = enum.auto()
    TOO_FAR = enum.auto()
    """The forecast was stopped before it came to the pod."""
    TOO_LARGE = enum.auto()
    DEADLINE_FIRST = enum.auto()
    NOT_BY_WAITING = enum.auto()
    NOT_YET = enum.auto()
    """No forecast has had the pod yet."""
    NOT_IN_LINE = enum.auto()


_WHY_UNKNOWN = {
    StartReason.NO_DURATION: "it is not known when the pods in its way end",
    StartReason.NOTHING_STATED: "no running pod states how long it runs",
    StartReason.TOO_FAR: "it is further ahead than fairweir looks",
    StartReason.TOO_LARGE: "the cluster has too many pods for a forecast",
    StartReason.DEADLINE_FIRST: "its Job's activeDeadlineSeconds is expected to run out first",
    StartReason.NOT_BY_WAITING: "it would still wait once the other pods had ended",
    StartReason.NOT_YET: "it has not been worked out yet; ask again shortly",
    StartReason.NOT_IN_LINE: "it is not in line",
}


class ExpectedStart(NamedTuple):
    at: float | None
    """On the engine's clock. None unless it is `KNOWN`."""
    why: StartReason = StartReason.KNOWN

    def brief(self, now: float) -> str:
        """`now`, `unknown`, or such as `in 1h20m`."""
        if self.at is None:
            return "unknown"
        seconds = math.ceil(self.at - now)
        if seconds <= 0:
            return "now"
        return f"in {duration_text(seconds if seconds < _IN_MINUTES_FROM else round(seconds / 60) * 60)}"

    def sentence(self, now: float) -> str:
        if self.at is None:
            return f"unknown, as {_WHY_UNKNOWN[self.why]}"
        if self.at <= now:
            return "expected now"
        return f"expected {self.brief(now)}, if pods run as long as they state and no new work goes ahead"


@dataclass(frozen=True, slots=True)
class ExpectedStarts:
    by_uid: Mapping[str, float | StartReason] = field(default_factory=dict)
    of_others: StartReason = StartReason.NOT_YET
    void_before: float = -math.inf
    """A start that was expected before this time has not come true."""

    def of(self, uid: str) -> ExpectedStart:
        found = self.by_uid.get(uid, self.of_others)
        if isinstance(found, StartReason):
            return ExpectedStart(None, found)
        return ExpectedStart(found) if found >= self.void_before else ExpectedStart(None, StartReason.NOT_YET)
