"""The pods whose leaving or arriving has changed lately, so that a planner can follow them cheaply."""

from __future__ import annotations

from quota.elastic.model.pod import QuotaPod

_KEPT = 2048


class RecentMoves:
    def __init__(self) -> None:
        self._entries: list[str] = []
        self._dropped = 0

    @property
    def position(self) -> int:
        return self._dropped + len(self._entries)

    def note(self, pod: QuotaPod) -> None:
        self._entries.append(pod.uid)
        if len(self._entries) > 2 * _KEPT:
            del self._entries[:_KEPT]
            self._dropped += _KEPT

    def forget(self) -> None:
        """So many have changed that whoever follows them had better start afresh."""
        self._dropped, self._entries = self.position + 1, []

    def since(self, position: int) -> list[str] | None:
        """Their UIDs; None if that is too long ago."""
        return self._entries[position - self._dropped :] if position >= self._dropped else None
