"""When each hold ends."""

from __future__ import annotations

import math

from quota.elastic.model.pod import QuotaPod

CLAIMS_HOLD_TIME = 660.0
"""kube-scheduler waits up to ten minutes for a pod's volumes and devices before it binds."""

_MOST_LAPSED = 10_000


class Holds:
    def __init__(self, hold_time: float) -> None:
        self._hold_time = hold_time
        self.deadlines: dict[str, float] = {}
        self._earliest = math.inf
        """No deadline is before this."""
        self.lapsed: dict[str, QuotaPod] = {}
        """The latest pods that were forgotten when their hold expired, in case they bind after all."""

    def start(self, pod: QuotaPod, now: float | None) -> None:
        duration = max(self._hold_time, CLAIMS_HOLD_TIME) if pod.has_claims else self._hold_time
        self.deadlines[pod.uid] = deadline = math.inf if now is None else now + duration
        if deadline < self._earliest:
            self._earliest = deadline

    def due(self, now: float) -> list[str]:
        if now < self._earliest:
            return []
        self._earliest = min((time for time in self.deadlines.values() if time > now), default=math.inf)
        return [uid for uid, deadline in self.deadlines.items() if deadline <= now]

    def remember(self, pod: QuotaPod) -> None:
        self.lapsed[pod.uid] = pod
        if len(self.lapsed) > 2 * _MOST_LAPSED:
            self.lapsed = dict(list(self.lapsed.items())[-_MOST_LAPSED:])
