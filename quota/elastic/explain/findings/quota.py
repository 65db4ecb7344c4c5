"""A group's share and budget, who holds what a pod lacks, and which changes would let quota admit it."""

from __future__ import annotations

import enum
from dataclasses import dataclass

from quota.elastic.explain.findings.names import Owner


@dataclass(frozen=True, kw_only=True, slots=True)
class Share:
    """How one group's runtime for one resource arose."""

    group: str
    resource: str
    parent: str
    parent_runtime: int | None
    """What the group and its siblings divide. At the top it is the pool, and None if that has no limit."""
    total_min: int
    """The sum of the mins of the group and its siblings."""
    min: int
    guarantee: int
    """Min after scaling; with guaranteed usage, at least what is used."""
    max: int | None
    weight: int
    request: int
    runtime: int
    used: int
    stated_runtime: int = 0
    """With a half-life: what the runtime would be without one."""


@dataclass(frozen=True, kw_only=True, slots=True)
class BudgetUse:
    """What the pod's group, or an ancestor, has used of its budget for one resource in the current period."""

    group: str
    resource: str
    period: str
    hours: float
    used_hours: float
    """Both are in core-hours, byte-hours or unit-hours."""
    renews_in: float
    """Seconds until the next period begins."""


@dataclass(frozen=True, slots=True)
class OwnerUse:
    owner: Owner
    pods: int
    used: int


@dataclass(frozen=True, kw_only=True, slots=True)
class Holder:
    """What one group's own pods use of a resource that the pod lacks."""

    group: str
    resource: str
    used: int
    over_runtime: int
    on_dead_nodes: int
    """The part of `used` that is on nodes which are not ready."""
    workloads: tuple[OwnerUse, ...]
    """The largest few."""
    other_workloads: int


@dataclass(frozen=True, slots=True)
class IdleShare:
    group: str
    resource: str
    amount: int
    is_for_waiting_pods: bool
    """Whether the group's waiting pods hold this share. If not, it is a min that the group does not lend."""
    lending_limit: int | None = None
    """The group's lendingLimit, where that is why it does not lend."""


class Action(enum.Enum):
    FREE = enum.auto()
    FREE_NON_PREEMPTIBLE = enum.auto()
    RAISE_MAX = enum.auto()
    RAISE_MIN = enum.auto()
    ADD_CAPACITY = enum.auto()


@dataclass(frozen=True, slots=True)
class Step:
    action: Action
    group: str
    resource: str
    amount: int
    """How much to free or add, or the new limit."""


@dataclass(frozen=True, slots=True)
class Remedy:
    steps: tuple[Step, ...]
    sufficient: bool = True
    """Whether quota admits the pod after all the steps. If not, they only turn "can never fit" into a wait."""
    flavors: tuple[str, ...] = ()
    """Of a pod that accepts several flavors: where quota then admits it."""
