"""Quota and room that are set aside for one workload, and whom that holds back."""

from __future__ import annotations

import enum
import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from quota.elastic.model.charge import Footprint
from quota.elastic.model.order import NOT_RESERVING, PastBorrowing, Rank, Tier, rank
from quota.elastic.model.workload import Request, Workload
from quota.elastic.sharing.usage_delta import UsageDelta

TIME_TO_DELETE = 5.0
"""Seconds in which the scheduler deletes the victims that it has chosen."""
TIME_TO_BIND = 60.0
"""Seconds that a nomination lasts beyond its victims' grace period."""
NOT_KNOWN = -math.inf
"""For a head's `starts_at` and `latest_start`."""


class Kind(enum.Enum):
    HOLD = enum.auto()
    """The pod passed the filter with no turn, and is not bound yet."""
    TURN = enum.auto()
    """It may start now, and the scheduler has yet to bring it."""
    HEAD = enum.auto()
    """It is the first of its group that does not fit yet, but will once other pods end."""
    VACANCY = enum.auto()
    """A member of a running gang has gone, and its replacement does not exist yet."""
    RECLAIM = enum.auto()
    """Reclaim has nominated it."""
    PREEMPTION = enum.auto()
    """The scheduler has nominated it."""

    @property
    def is_nomination(self) -> bool:
        return self is Kind.RECLAIM or self is Kind.PREEMPTION


@dataclass(eq=False, slots=True)
class Reservation:
    """To change one that is in the table, `put` a copy."""

    workload: Workload
    kind: Kind
    tier: Tier
    node: str = ""
    """Empty for quota alone. Of a pod that has passed the filter it is a guess, since the scheduler chooses."""
    since: float = NOT_RESERVING
    """When it began to hold back other groups. A head for which that has not begun blocks only its own group."""
    gang: str = ""
    """Of a turn or a nomination that a member has together with the others: their gang's key."""
    past_borrowing: PastBorrowing = ()

    leads_group: bool = False
    """It is its group's head, or was when it got its turn, and so holds back the pods behind it in that group."""
    is_overdue: bool = False
    """Of a head: it has waited for `reserve_after`, and so blocks its own priority too, and not just lower ones."""
    awaits_min: bool = False
    """Of a head: it lacks non-preemptible quota, and reserves nothing else."""
    nodes_tried: tuple[tuple[str, ...], ...] = ()
    """Of a head: the nodes that it has given up on, each time."""
    progress: tuple[float, float] = (math.inf, 0.0)
    """Of a head: the smallest part of its request that it has lacked so far, and when it got that near.

    It is measured on its node or, if it has none, in its quota.
    """
    rooms: Mapping[str, Footprint] | None = None
    """Of a gang that is a head: what it waits for on each of its nodes. `node` is the first of those."""
    starts_at: float = NOT_KNOWN
    """Of a head: it is not expected to start before this, and does not hold back a pod that is stopped by then."""
    latest_start: float = NOT_KNOWN
    """Of a head: the latest that `starts_at` has been."""

    awaited: tuple[str, ...] = ()
    """Of a nominee: the UIDs of the pods that leave to make its room. What they hold need not be kept twice."""
    stands_for: tuple[Workload, ...] | None = None
    """Of a gang's member that is a nominee: the members whose quota and room it keeps.

    The first on each node stands for all on that node, and the others for none.
    """
    can_start: bool = False
    """Of a nominee: nothing is in its way any more."""
    expires: float = math.inf
    leftover_at: float = 0.0
    """Of a nominee that needs what other nominees' victims leave over: when those are due to have gone."""
    extended: bool = False
    """Of a nominee: `expires` has been put off, which is done only once."""

    # The table works these out.
    rank: Rank = field(init=False)
    is_held: bool = field(init=False)
    """Whether the pod has passed the filter. Its quota then counts as used, and only its room is reserved."""
    victims_gone: bool = field(init=False)
    """Whether all the awaited pods have gone."""
    needs: UsageDelta = field(init=False)
    quota: UsageDelta = field(init=False)
    """What is kept: `needs`, less what the awaited pods still use."""
    room: Footprint = field(init=False)
    node_set: tuple[int, int] = field(init=False, default=(-1, 0))
    """`nodes`, as they were numbered at a revision."""

    def __post_init__(self) -> None:
        self.rank = rank(self.tier, self.workload.order, self.since, self.past_borrowing)

    @property
    def nodes(self) -> Collection[str]:
        return self.rooms or ((self.node,) if self.node else ())

    def room_on(self, node: str) -> Footprint:
        return self.rooms[node] if self.rooms else self.room

    @property
    def is_ready(self) -> bool:
        """Whether the pod only waits for the scheduler."""
        return not self.is_held and (self.kind is Kind.TURN or self.can_start)

    @property
    def is_own_group_only(self) -> bool:
        return self.kind is Kind.HEAD and self.since == NOT_RESERVING

    def holds_back(self, other: Request) -> bool:
        """Whether it keeps a workload of its own group waiting, whatever their tiers."""
        mine = self.workload
        return (
            self.leads_group
            and mine.order < other.order
            and (self.is_overdue or mine.priority > other.priority)
        )

    def blocks(self, other: Request, its_rank: Rank, its_own: Reservation | None) -> bool:
        """Whether the other must leave this alone. Mostly that is so if it ranks behind.

        Say a group at its max of 4 has a head of 4 GPUs at priority 10, and a pod ends. A 1-GPU pod at priority 0 is
        blocked at once, and one at priority 10 once the head is overdue. One at priority 20 is never blocked. Other
        groups are blocked only when the head is overdue and its group's quota is free.
        """
        if self is its_own:
            return False
        if self.is_held or (self.tier is Tier.ADMITTED and its_rank[0] is not Tier.CRITICAL):
            return True
        if self.kind.is_nomination and its_own is not None and its_own.kind.is_nomination:
            if self.gang and self.gang == its_own.gang:
                return False
            # One whose room is free gives way only to earlier ones, so that two never block each other.
            # It has no such claim to a flavor other than the one that it was nominated on.
            has_moved = isinstance(other, Workload) and other.flavor != its_own.workload.flavor
            return self.rank < its_rank or not its_own.victims_gone or has_moved
        mine = self.workload
        if mine.group == other.group and min(self.tier, its_rank[0]) > Tier.REPLACEMENT:
            if self.holds_back(other) or (self.leads_group and its_rank[0] is Tier.BACKING_OFF):
                return True
            if self.kind is Kind.HEAD:
                return False
            # A head does not pass its own group's earlier turns, although those behind it may.
            is_head = its_own is not None and its_own.leads_group and isinstance(other, Workload)
            if is_head and mine.order < other.order and not self.tier.backfills:
                return True
        return self.rank < its_rank and not self.is_own_group_only
