"""A pod's place in the queue, what is reserved, and what reclaim can do for the pod."""

from __future__ import annotations

import enum
from collections.abc import Mapping
from dataclasses import dataclass, field

from quota.elastic.explain.findings.names import ELSEWHERE, HIDDEN
from quota.elastic.model.pod import QuotaPod
from quota.elastic.state.reservation import Kind
from quota.resources import ResourceList


@dataclass(frozen=True, kw_only=True, slots=True)
class Reserved:
    """Quota, and perhaps room on a node, that is set aside for one pod or gang."""

    pod: QuotaPod
    """Of a gang, one of its members."""
    gang: str
    group: str
    kind: Kind
    requests: ResourceList
    nodes: tuple[str, ...]
    blocks_other_groups: bool
    awaits_victims: bool
    vacant_for: float | None = None
    """Of the place of a gang's member that has gone: the most seconds that it is still kept. It shows as a turn."""
    idle_for: float | None = None
    """Of a head: seconds for which pods that have a deadline may use what is kept for it."""

    @property
    def name(self) -> str:
        if (self.gang or self.pod.key) == HIDDEN:
            return ELSEWHERE
        if self.vacant_for is not None:
            return f"a replacement in gang {self.gang}"
        return f"gang {self.gang}" if self.gang else self.pod.key


@dataclass(frozen=True, kw_only=True, slots=True)
class QueuePlace:
    is_enforced: bool
    waiting: int
    """How many of the group's pods are in the queue. Here and below, a gang counts as one."""
    ahead: int
    first_ahead: tuple[str, ...]
    """The names of the first few of those that are ahead."""
    own: Reserved | None = None
    against: tuple[Reserved, ...] = ()
    """The first few reservations that keep from the pod what it needs."""
    overdue_in: float | None = None
    """Of a head: seconds until it holds back every smaller pod, and not just lower priorities."""
    yields_to_services: bool = False
    """It would be the head, but services leave too little for it."""
    backs_off_for: float | None = None
    """Seconds until a pod that has missed its turn is in the queue again."""


class ReclaimStage(enum.Enum):
    NOMINATED = enum.auto()
    """Room is kept for the pod."""
    LEAVING = enum.auto()
    """Pods that are terminating anyway make the room."""
    POSSIBLE = enum.auto()
    """Evictions that are allowed would make the room."""
    ENTITLED = enum.auto()
    """The pod may claim room. The search for victims was too long to finish."""
    NO_VICTIMS = enum.auto()
    """The pod may claim room, but no evictions that are allowed would make it."""


@dataclass(frozen=True, kw_only=True, slots=True)
class Prospect:
    stage: ReclaimStage
    nodes: tuple[str, ...] = ()
    """Where the room is. Only a gang has several."""
    victims: tuple[QuotaPod, ...] = ()
    """Those to evict or, for a nominee, those that have yet to go."""
    broken_gangs: Mapping[str, str] = field(default_factory=dict)
    """By UID: the gang of each victim that goes with all of it."""
    due_in: float | None = None
    """Seconds until evictions may start, where a running reclaimer has seen the pod."""
    is_paused: bool = False
    """Pods like it keep evicting others and being evicted in turn."""
    flavors: tuple[str, ...] = ()
    """Those that the room is on."""
