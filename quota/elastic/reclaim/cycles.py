"""Stops pods from evicting each other in a circle, which claims on different resources can lead to."""

from __future__ import annotations

import math
from collections.abc import Iterable

from quota.elastic.model.workload import Shape, Workload
from quota.elastic.state.quota_state import QuotaState

_FREE_LAPS = 2
_TIME_TO_GO = 10.0
_FIRST_PAUSE = 300.0
_LONGEST_LAP = 3600.0
"""Seconds. A claimant that is evicted later than this after its plan has had some use of its place."""


class Cycles:
    """A *lap* is a pod evicting others, and then being evicted itself. Its replacement has the same shape.

    Say x takes a node from y by its cpu guarantee, z takes it from x by its own, and y takes it from z by its GPU
    guarantee. Each claim is sound, and no end is right. After a third lap, a shape evicts nothing for five minutes,
    and after each further one for twice as long.
    """

    def __init__(self, state: QuotaState) -> None:
        self._state = state
        self._winners: dict[str, tuple[Shape, int, float]] = {}
        """By UID, oldest first: the shape of a claimant with victims, the lap that it is on, and when that began."""
        self._laps: dict[Shape, tuple[int, float]] = {}
        """How many laps are complete, and when the pause after the last one ends."""
        self._threatened: dict[str, float] = {}
        """The winners that have been chosen as victims, and when."""

    def copy_for(self, state: QuotaState) -> Cycles:
        other = Cycles(state)
        other._winners, other._laps = dict(self._winners), dict(self._laps)
        other._threatened = dict(self._threatened)
        return other

    def note_claim(self, claimant: Workload) -> None:
        self._winners.pop(claimant.pod.uid, None)
        self._winners[claimant.pod.uid] = (
            claimant.shape,
            self._laps.get(claimant.shape, (0, 0))[0] + 1,
            self._state.now,
        )

    def note_victims(self, uids: Iterable[str]) -> None:
        """They may yet stay, if the scheduler takes another node or an eviction is refused."""
        self._threatened |= {uid: self._state.now for uid in uids if uid in self._winners}

    def catch_up(self) -> None:
        now, pods = self._state.now, self._state.pods
        for uid, since in list(self._threatened.items()):
            has_gone = uid not in pods.infos or uid in pods.terminating
            if has_gone and uid in self._winners:
                self._end_lap(*self._winners.pop(uid), since)
            if has_gone or now > since + _TIME_TO_GO:
                del self._threatened[uid]
        self._laps = {shape: it for shape, it in self._laps.items() if now < it[1] + 2 * _LONGEST_LAP}
        while self._winners and self._winners[oldest := next(iter(self._winners))][2] + _LONGEST_LAP <= now:
            del self._winners[oldest]

    def paused_until(self, shape: Shape) -> float:
        return self._laps.get(shape, (0, -math.inf))[1] if self._laps else -math.inf

    def _end_lap(self, shape: Shape, lap: int, began: float, ended: float) -> None:
        if ended < began + _LONGEST_LAP and lap > self._laps.get(shape, (0, 0))[0]:
            pause = math.ldexp(_FIRST_PAUSE, min(lap - _FREE_LAPS - 1, 32)) if lap > _FREE_LAPS else 0
            self._laps[shape] = lap, ended + pause
