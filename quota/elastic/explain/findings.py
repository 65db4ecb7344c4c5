"""An explanation as data. Amounts are millicores for cpu and whole units otherwise."""

from __future__ import annotations

import enum
from collections.abc import Mapping
from dataclasses import dataclass, field

from quota.elastic.admission.gang_needs import GangNeeds
from quota.elastic.model.charge import Amounts
from quota.elastic.model.decision import Decision
from quota.elastic.model.expected_start import ExpectedStart
from quota.elastic.model.pod import Domain, QuotaPod
from quota.elastic.model.views import GangPhase
from quota.elastic.reclaim.plan import Protection
from quota.elastic.state.reservation import Kind
from quota.resources import ResourceList

HIDDEN = "(hidden)"
"""In place of a `namespace/name` that the reader may not see."""
_ELSEWHERE = "another namespace's workload"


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
    stated_runtime: int = 0
    """With a half-life: what the runtime would be without."""


@dataclass(frozen=True, kw_only=True, slots=True)
class SpentBudget:
    """Of the group whose limit binds."""

    resource: str
    period: str
    hours: float
    used_hours: float
    renews_in: float
    """Seconds."""


@dataclass(frozen=True, slots=True)
class Owner:
    """A pod's top owner, or the pod itself if it has none."""

    kind: str
    key: str

    @property
    def name(self) -> str:
        return _ELSEWHERE if self.key == HIDDEN else f"{self.kind} {self.key}"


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
    flavors: tuple[str, ...] = ()
    """Of a pod that accepts several flavors: where quota then admits it."""


@dataclass(frozen=True, slots=True)
class OnFlavor:
    """How a pod or gang that accepts several flavors fares on one of them."""

    flavors: tuple[str, ...]
    """Several only for a gang whose kinds of member get different ones. The empty name is that of no flavor."""
    status: PodStatus
    """`REFUSED`, `NO_ROOM` or `FITS`."""
    decision: Decision
    needs: GangNeeds | None
    """Of a gang."""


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
            return _ELSEWHERE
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
    covered_by: str = ""
    """Where the protection is a min or a runtime: whose. It is `group`, or an ancestor."""
    is_same_workload: bool = False
    """They have the waiting pod's owner."""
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


@dataclass(frozen=True, slots=True)
class IdleShare:
    group: str
    resource: str
    amount: int
    is_for_waiting_pods: bool
    """If not, it is a min that the group does not lend."""
    lending_limit: int | None = None
    """Where that is why it does not."""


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
    """A member that could not start now even alone. With none of these causes it is gated, or its ties are why."""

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
    """Of the pod, while it waits."""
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


@dataclass(frozen=True, kw_only=True, slots=True)
class Findings:
    """For a member of a gang that is not whole, all that concerns quota, the queue and reclaim is the gang's."""

    pod: QuotaPod
    status: PodStatus
    decision: Decision
    """Quota's answer, whatever else is in the way."""
    path: tuple[str, ...]
    """From the top-level group down to the pod's."""
    route: Route
    scheduler: str = ""
    in_gate_mode: bool = False
    shares: tuple[Share, ...] = ()
    """For each exceeded resource, from the top-level group down."""
    holders: tuple[Holder, ...] = ()
    remedies: tuple[Remedy, ...] = ()
    """Alternatives."""
    reclaim: Prospect | None = None
    queue: QueuePlace | None = None
    expected_start: ExpectedStart | None = None
    """Of a pod in a queue that is enforced. It comes from a forecast of all pods, which the caller has to add."""
    now: float = 0.0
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
    gang: GangFacts | None = None
    deadlock: Deadlock | None = None
    flavors: tuple[str, ...] = ()
    """The one that it has, or comes nearest to starting on. The decision, shares and holders are for that."""
    by_flavor: tuple[OnFlavor, ...] = ()
    """Where it accepts several, in the order in which they are tried."""
    other_flavors: tuple[str, ...] = ()
    """Those that it does not accept, and on which it would start now."""
    by_plain_min: tuple[str, ...] = ()
    """The exceeded flavored resources whose limit is no share, but all that other groups' mins leave."""
    spent_budgets: tuple[SpentBudget, ...] = ()

    @property
    def noun(self) -> str:
        """What it is that waits."""
        return "gang" if self.gang and self.gang.needs else "pod"
