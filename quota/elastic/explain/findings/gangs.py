"""The state of a pod's gang."""

from __future__ import annotations

import enum
from collections.abc import Mapping
from dataclasses import dataclass, field

from quota.elastic.admission.gang_needs import GangNeeds
from quota.elastic.explain.findings.nodes import Unsuited
from quota.elastic.model.charge import Amounts
from quota.elastic.model.decision import Decision
from quota.elastic.model.pod import Domain, QuotaPod
from quota.elastic.model.views import GangPhase


class Topic(enum.Enum):
    GROUP = enum.auto()
    SIZE = enum.auto()
    TOPOLOGY = enum.auto()
    PROBLEM = enum.auto()


@dataclass(frozen=True, slots=True)
class Statement:
    value: str
    pods: int
    first_pod: str


@dataclass(frozen=True, slots=True)
class Difference:
    """Something on which a gang's members disagree."""

    topic: Topic
    role: str
    """Where it is the size of one role."""
    statements: tuple[Statement, ...]
    """The commonest few."""
    other_values: int


@dataclass(frozen=True, kw_only=True, slots=True)
class Unable:
    """A member that could not start now even alone.

    If no field gives a cause, it is gated, or its pod affinity, anti-affinity or host ports leave it no node.
    """

    pod: QuotaPod
    refusal: Decision | None
    unsuited: tuple[Unsuited, ...] | None
    """None if some node accepts it."""
    backs_off_for: float | None


@dataclass(frozen=True, slots=True)
class TakeBack:
    due_in: float
    budgets: tuple[str, ...]
    """The disruption budgets that keep it from happening."""
    is_spared: bool
    """Its waiting members are nominees."""


@dataclass(frozen=True, kw_only=True, slots=True)
class GangFacts:
    key: str
    phase: GangPhase
    is_whole: bool
    minimum: int
    """0 if no member states it."""
    existing: int
    bound: int
    on_dead_nodes: int = 0
    """How many of the bound members are on nodes that are not ready."""
    topology: str
    domain: Domain | None
    is_beyond_minimum: bool
    """Whether the pod waits, and is not among the members that make up the minimum."""
    backs_off_for: float | None
    later_requests: Amounts
    """What the pod declares for its later pods."""
    set_aside: Amounts
    """The part of that which it is charged now."""
    covered: Amounts
    """The part of the pod's requests that its driver is charged for."""
    take_back: TakeBack | None = None
    needs: GangNeeds | None = None
    missing: int = 0
    missing_roles: Mapping[str, int] = field(default_factory=dict)
    differences: tuple[Difference, ...] = ()
    unable: tuple[Unable, ...] = ()
    """The first few."""
    other_unable: int = 0


@dataclass(frozen=True, kw_only=True, slots=True)
class Deadlock:
    """Drivers that declared no later pods hold so much that none of those can start."""

    drivers: int
    first: tuple[str, ...]
    held: Amounts
    later_requests: Amounts
    """What the waiting pods of this pod's driver ask for."""
