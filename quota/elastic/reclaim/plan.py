"""Evictions that let one pod or gang run, bring one group back under its max, or take back a start that has failed."""

from __future__ import annotations

import enum
from dataclasses import dataclass, field, replace

from quota.elastic.model.pod import QuotaPod


class Cause(enum.Enum):
    BORROWED = "borrowed"
    PREEMPTED = "preempted"
    OVER_MAX = "over_max"
    PARTIAL_GANG = "partial_gang"
    NOT_BOUND = "not_bound"


class Protection(enum.Enum):
    """Why a running pod may not be evicted for a claimant."""

    WITHIN_MIN = enum.auto()
    WITHIN_ANOTHER_MIN = enum.auto()
    """It is guaranteed some other resource, and the claimant is not guaranteed the one that it lacks."""
    WITHIN_RUNTIME = enum.auto()
    """It borrows, but within its group's runtime, and the claimant's guarantee does not reach it."""
    BY_HISTORY = enum.auto()
    """It is above its runtime, but the claim would rest on what the groups have borrowed lately."""
    WOULD_RETURN = enum.auto()
    """With the other victims gone, one of them would be within its min, and would claim its place back."""
    CLAIMANT_OVER_RUNTIME = enum.auto()
    """The claimant lacks quota in its own group, and so has no claim on another."""
    MIN_RUNTIME = enum.auto()
    """It, or a pod that would go with it, has yet to run for its group's `min_runtime`."""
    GUARANTEED_USAGE = enum.auto()
    NON_PREEMPTIBLE = enum.auto()
    OWN_GROUP = enum.auto()
    OUTSIDE_SHARING = enum.auto()
    """It is in the default or system group, or in one that cannot be placed."""
    INVALID_SPEC = enum.auto()
    """The spec of its group, or of an ancestor, is in doubt."""
    DAEMON = enum.auto()
    BUDGET = enum.auto()
    OWNER = enum.auto()
    """It owns, or pays for the devices of, pods that may not be evicted, and they would have to go with it."""
    GANG = enum.auto()
    """Its gang would have to go with it, and is just starting, or has a member that may not be evicted."""
    NEEDED = enum.auto()
    """It owns the claimant or is in its gang, or is what the pod affinity of the claimant or of a nominee asks for."""
    TAKES_CAPACITY = enum.auto()
    """Its node does not offer what it uses, so the claimant's share would shrink with it."""
    NOT_READY = enum.auto()
    STUCK = enum.auto()
    """It is still there well past its grace period."""
    LEAVING = enum.auto()


@dataclass(frozen=True, slots=True)
class Victim:
    pod: QuotaPod
    group: str
    cause: Cause
    grace_period: float
    """The pod's own, cut to `max_grace`."""
    is_for_guarantee: bool = False
    """Its group is within its runtime, and loses the pod only because it is above its effective min."""
    goes_with_gang: bool = False
    """All of its gang goes."""
    breaks_gang: bool = False
    """Its going leaves the gang below its minimum. The members before it in the plan are surplus."""

    @property
    def gang(self) -> str:
        """The key of its gang, if all of that goes: for a claimant, for a max, or to be taken back."""
        goes_whole = self.goes_with_gang or self.cause is Cause.PARTIAL_GANG
        return self.pod.gang.key(self.pod.namespace) if self.pod.gang and goes_whole else ""


@dataclass(frozen=True, slots=True)
class Plan:
    group: str
    claimant: QuotaPod | None
    """Of a gang, its first member. None where the plan is for the group's use above its max, or takes a start back."""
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
    gang: str = ""
    """The key of the claimant's gang or, with no claimant, of the one that is taken back."""
    members: dict[str, str] = field(default_factory=dict)
    """Of a claimant gang: each member's node, by UID."""
    flavors: dict[str, str] = field(default_factory=dict)
    """By UID: the flavor of the claimant, or of each member, where that plays a part."""

    def without_waiting(self) -> Plan:
        """For victims that leave at once. A nominee that awaited a gang would be worked out anew as each pod went."""
        return replace(self, awaited=()) if self.gang or any(each.gang for each in self.victims) else self
