"""The order in which waiting work goes. Every "who is next" in the engine compares these keys."""

from __future__ import annotations

import enum
import math

from quota.elastic.model.pod import SYSTEM_CRITICAL_PRIORITY, QuotaPod

Order = tuple[int, float, str]
"""A workload's place in its own group's queue."""

NOT_RESERVING = math.inf
"""The `reserving_since` of a workload that holds back no other group."""
REPLACING = -(SYSTEM_CRITICAL_PRIORITY - 1)
"""Stands for the priority in the order of a running gang's replacements, and so puts them first in their group."""


class Tier(enum.IntEnum):
    """On what right a workload starts. A lower tier goes first, whatever the priorities."""

    CRITICAL = enum.auto()
    """It is in the system group, or has a system-critical priority."""
    ADMITTED = enum.auto()
    """Its gang has been admitted, and may have begun to bind."""
    NOMINATED = enum.auto()
    """Pods were evicted or preempted for it."""
    REPLACEMENT = enum.auto()
    """It completes a gang of which other members run, and it is within its runtime."""
    WITHIN_MIN = enum.auto()
    WITHIN_ANCESTORS_MIN = enum.auto()
    """It is within the guarantee of an ancestor that history or a budget has set back."""
    WITHIN_RUNTIME = enum.auto()
    BACKFILL_PAST_ANCESTOR = enum.auto()
    """It is within its own group's runtime, but not within an ancestor's."""
    BACKFILL = enum.auto()
    BACKING_OFF = enum.auto()
    """It has no place in the queue for now, and may only take what nobody else is due."""

    @property
    def backfills(self) -> bool:
        return self is Tier.BACKFILL or self is Tier.BACKFILL_PAST_ANCESTOR


PastBorrowing = tuple[float, ...]
"""How much a workload's group has borrowed lately. It is empty unless there is a half-life and the work backfills."""

Rank = tuple[Tier, float, PastBorrowing, Order]
"""A workload's place among all groups."""


def order_of(pod: QuotaPod) -> Order:
    """The highest priority first, then the oldest."""
    return -pod.priority, pod.created, pod.uid


def rank(
    tier: Tier, order: Order, reserving_since: float = NOT_RESERVING, past_borrowing: PastBorrowing = ()
) -> Rank:
    """By tier. Within one, those that reserve against other groups go first, in the order in which they began.

    Priority does not count among those, or a stream of higher priorities could pass one of them for ever.
    """
    return tier, reserving_since, past_borrowing, order
