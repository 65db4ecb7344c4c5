"""Evictions that let one waiting pod run, or bring one group back under its max."""

from __future__ import annotations

import enum
from dataclasses import dataclass, field

from quota.elastic.model.pod import QuotaPod


class Cause(enum.Enum):
    BORROWED = "borrowed"
    PREEMPTED = "preempted"
    OVER_MAX = "over_max"


@dataclass(frozen=True, slots=True)
class Victim:
    pod: QuotaPod
    group: str
    cause: Cause


@dataclass(frozen=True, slots=True)
class Plan:
    group: str
    claimant: QuotaPod | None
    """None where the plan is for the group's use above its max."""
    node: str
    resources: tuple[str, ...]
    """What is lacking."""
    victims: tuple[Victim, ...]
    """Empty where pods that are terminating anyway make the room."""
    awaited: tuple[str, ...]
    """The UIDs of the victims, and of the terminating pods whose room goes to this claimant."""
    free_at: float
    """When the last grace period that the plan depends on ends."""
    leftover_at: float = 0.0
    """The same for other claimants' pods, where this plan needs what they leave over."""
    revisions: dict[str, int] = field(default_factory=dict)
    """Of the groups whose specs it rests on: the claimant's, the victims' and their ancestors."""
