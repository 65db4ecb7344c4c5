"""Why nodes do not accept a pod, and who is in its way on those that do."""

from __future__ import annotations

import enum
from dataclasses import dataclass

from quota.elastic.explain.findings.names import Owner
from quota.elastic.model.charge import Amounts
from quota.elastic.reclaim.plan import Protection
from quota.elastic.reclaim.victim_rights import Cover


class Rejection(enum.Enum):
    """Why a node does not accept a pod, however empty it is."""

    SELECTOR = enum.auto()
    VOLUME = enum.auto()
    SIZE = enum.auto()
    NOT_READY = enum.auto()
    OUT_OF_SERVICE = enum.auto()
    TAINT = enum.auto()


@dataclass(frozen=True, slots=True)
class Unsuited:
    rejection: Rejection
    count: int
    first: tuple[str, ...]
    """The names of the first few of those nodes."""


@dataclass(frozen=True, kw_only=True, slots=True)
class Blocker:
    """Pods of one workload that have what the pod lacks, and may not be evicted for it."""

    owner: Owner
    group: str
    pods: int
    holds: Amounts
    protection: Protection
    budgets: tuple[str, ...]
    cover: Cover
    is_same_workload: bool = False
    """They have the waiting pod's owner."""
    is_unenforced: bool = False
    """With `DAEMON`: they are no DaemonSet or static pods, but gate mode does not enforce their namespace."""
    safe_for: float = 0.0
    """With `MIN_RUNTIME`: seconds until all of them have had that."""


@dataclass(frozen=True, kw_only=True, slots=True)
class Obstacle:
    """What one node, or a group above the pod's, would still lack after all the evictions that are allowed."""

    node: str
    full_group: str
    lack: Amounts
    evictable: int
    blockers: tuple[Blocker, ...]
    kept_for: tuple[str, ...]
    """The names of pods and gangs."""
    keepers: tuple[str, ...] = ()
    """The groups that do not lend some of what those evictions would free."""
