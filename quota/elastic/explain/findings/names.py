"""How findings name a workload, and what stands in for one that the reader may not see."""

from __future__ import annotations

from dataclasses import dataclass

HIDDEN = "(hidden)"
"""In place of a `namespace/name` that the reader may not see."""
ELSEWHERE = "another namespace's workload"
MOST_NAMED = 3
"""How many pods, nodes or groups a list names. The rest are only counted."""


@dataclass(frozen=True, slots=True)
class Owner:
    """A pod's top owner, or the pod itself if it has none."""

    kind: str
    key: str

    @property
    def name(self) -> str:
        return ELSEWHERE if self.key == HIDDEN else f"{self.kind} {self.key}"
