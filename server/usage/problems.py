"""What is wrong with the store of usage, for the log and for reports."""

from __future__ import annotations

import logging

from server.service import clock
from server.service.state import State
from server.usage.record import DayRecord, UnreadableError
from server.usage.store import Store

log = logging.getLogger(__name__)

_CLOCKS_MAY_DIFFER = 300.0
"""Seconds."""


class Problems:
    def __init__(self, state: State, store: Store) -> None:
        self._state, self._store = state, store
        self._by_subject: dict[str, str] = {}

    def note(self, subject: str, problem: str) -> None:
        """An empty one clears it."""
        if problem and subject not in self._by_subject:
            log.warning("the store of usage has a problem", extra={"fields": {"detail": problem}})
        if problem:
            self._by_subject[subject] = problem
        else:
            self._by_subject.pop(subject, None)
        self._state.usage_problems = [text for _, text in sorted(self._by_subject.items())]

    def note_failure(self, key: str, error: Exception) -> None:
        how = "is left as it is" if isinstance(error, UnreadableError) else "is out of reach"
        self.note(key, f"the ConfigMap {key} {how}: {error}")

    def note_read(self, key: str, record: DayRecord | None) -> None:
        ahead = record.at - clock.now() if record else 0
        problem = f"the ConfigMap {key} was written by a clock that was ahead: its totals may be too high"
        self.note(key, problem if ahead > _CLOCKS_MAY_DIFFER else "")

    def is_clock_right(self) -> bool:
        """A process that started a day ahead would add a day to every running pod."""
        error = self._store.clock_error()
        is_right = abs(error) <= _CLOCKS_MAY_DIFFER
        problem = (
            f"nothing is stored, as this replica's clock is {abs(error) / 60:,.0f} minutes "
            f"{'ahead of' if error > 0 else 'behind'} the API server's: set the clock, and restart it"
        )
        self.note("clock", "" if is_right else problem)
        return is_right
