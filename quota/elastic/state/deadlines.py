"""A time for each of some names."""

from __future__ import annotations

import math


class Deadlines:
    """Setting one costs a dict write. They are only scanned once the earliest has come."""

    def __init__(self) -> None:
        self.times: dict[str, float] = {}
        """Remove entries freely, but add them with `set`."""
        self.earliest = math.inf
        """No deadline is before this."""

    @property
    def next_check(self) -> float:
        """When `due` may next find any. `earliest` alone can be that of an entry which has been removed."""
        return self.earliest if self.times else math.inf

    def set(self, name: str, time: float) -> None:
        self.times[name] = time
        if time < self.earliest:
            self.earliest = time

    def copy(self) -> Deadlines:
        other = Deadlines()
        other.times, other.earliest = dict(self.times), self.earliest
        return other

    def due(self, now: float) -> list[str]:
        if now < self.earliest:
            return []
        self.earliest = min(self.times.values(), default=math.inf)
        return [name for name, time in self.times.items() if time <= now]

    def take_due(self, now: float) -> list[str]:
        if names := self.due(now):
            for name in names:
                del self.times[name]
            self.earliest = min(self.times.values(), default=math.inf)
        return names
