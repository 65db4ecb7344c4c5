"""An explanation as data. Amounts are millicores for cpu and whole units otherwise."""

from __future__ import annotations

import enum
from dataclasses import dataclass

from quota.elastic.model.charge import Amounts
from quota.elastic.model.decision import Decision
from quota.elastic.model.pod import QuotaPod
from quota.elastic.reclaim.plan import Protection
from quota.elastic.state.reservation import Kind


class PodStatus(enum.Enum):
    """Where a pod is, or the first thing in its way."""

    BOUND = enum.auto()
    HELD = enum.auto()
    FINISHED = enum.auto()
    TERMINATING = enum.auto()
    GATED = enum.auto()
    OTHER_SCHEDULER = enum.auto()
    LARGER_THAN_NODES = enum.auto()
    REFUSED = enum.auto()
    NO_NODE_ACCEPTS = enum.auto()
    NO_ROOM = enum.auto()
    FITS = enum.auto()


class Route(enum.Enum):
    """How a pod came to its group."""

    LABEL = enum.auto()
    NAMESPACE_NAME = enum.auto()
    NAMESPACE_CLAIM = enum.auto()
    UNCLAIMED = enum.auto()
    UNKNOWN_LABEL = enum.auto()
    FORBIDDEN_LABEL = enum.auto()


@dataclass(frozen=True, kw_only=True, slots=True)
class Share:
    """How one group's runtime for one resource arose."""

    group: str
    resource: str
    parent: str
    parent_runtime: int | None
    """What the group and its siblings divide. At the top it is the pool, and None if that has no limit."""
    total_min: int
    """Of the group and its siblings."""
    min: int
    guarantee: int
    """Min after scaling; with guaranteed usage, at least what is used."""
    max: int | None
    weight: int
    request: int
    runtime: int
    used: int


@dataclass(frozen=True, slots=True)
class Owner:
    """A pod's top owner, or the pod itself if it has none."""

    kind: str
    key: str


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
    """Whether quota admits the pod after all the steps. If not, they only end a refusal that is for ever."""


class Stage(enum.Enum):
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
    stage: Stage
    node: str = ""
    victims: tuple[QuotaPod, ...] = ()
    """Those to evict or, for a nominee, those that have yet to go."""
    due_in: float | None = None
    """Seconds until evictions may start, where a running reclaimer has seen the pod."""
    is_paused: bool = False
    """Pods like it keep evicting others and being evicted in turn."""


@dataclass(frozen=True, kw_only=True, slots=True)
class Reserved:
    """Quota, and perhaps room on a node, that is set aside for one pod."""

    pod: QuotaPod
    group: str
    kind: Kind
    node: str
    blocks_other_groups: bool
    awaits_victims: bool


@dataclass(frozen=True, kw_only=True, slots=True)
class QueuePlace:
    is_enforced: bool
    waiting: int
    """How many of the group's pods are in the queue."""
    ahead: int
    first_ahead: tuple[QuotaPod, ...]
    """The first few of those that are ahead."""
    own: Reserved | None = None
    against: tuple[Reserved, ...] = ()
    """The first few reservations that keep from the pod what it needs."""
    overdue_in: float | None = None
    """Of a head: seconds until it holds back every smaller pod, and not just lower priorities."""
    yields_to_services: bool = False
    """It would be the head, but services leave too little for it."""
    backs_off_for: float | None = None
    """Seconds until a pod that has missed its turn is in the queue again."""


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


@dataclass(frozen=True, kw_only=True, slots=True)
class Obstacle:
    """What one node, or a group above the pod's, would still lack after all the evictions that are allowed."""

    node: str
    full_group: str
    lack: Amounts
    evictable: int
    blockers: tuple[Blocker, ...]
    kept_for: tuple[QuotaPod, ...]


@dataclass(frozen=True, slots=True)
class IdleShare:
    group: str
    resource: str
    amount: int
    is_for_waiting_pods: bool
    """If not, it is a min that the group does not lend."""


@dataclass(frozen=True, kw_only=True, slots=True)
class Findings:
    pod: QuotaPod
    status: PodStatus
    decision: Decision
    """Quota's answer, whatever else is in the way."""
    path: tuple[str, ...]
    """From the top-level group down to the pod's."""
    route: Route
    scheduler: str = ""
    shares: tuple[Share, ...] = ()
    """For each exceeded resource, from the top-level group down."""
    holders: tuple[Holder, ...] = ()
    remedies: tuple[Remedy, ...] = ()
    """Alternatives."""
    reclaim: Prospect | None = None
    queue: QueuePlace | None = None
    guaranteed_by: str = ""
    """Of a pod that cannot start: the nearest group on its path whose effective min covers it."""
    guaranteed_for: tuple[str, ...] = ()
    """The resources, where that is so only for some."""
    unsuited: tuple[Unsuited, ...] = ()
    obstacles: tuple[Obstacle, ...] = ()
    unchecked: tuple[str, ...] = ()
    """The resources that it asks for and no node lists."""
    idle_shares: tuple[IdleShare, ...] = ()
    would_backfill: bool = False
    doubt: str = ""
    """Why reclaim does nothing for the pod's group."""
