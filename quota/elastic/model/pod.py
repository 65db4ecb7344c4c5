"""A pod as the engine is told of it, and the engine's record of it."""

from __future__ import annotations

import enum
from collections.abc import Collection

import msgspec

from quota.caches import cached
from quota.elastic.model.charge import Charge, Footprint, footprint
from quota.elastic.model.decision import Reason
from quota.elastic.model.gang import Gang
from quota.elastic.model.lifetime import Lifetime
from quota.elastic.model.placement import Placement
from quota.elastic.model.ties import NO_TIES, Ties
from quota.objects.meta import Labels, OwnerReference
from quota.resources import NO_RESOURCES, ResourceList

SYSTEM_CRITICAL_PRIORITY = 2_000_000_000

Domain = tuple[str, str]
"""A node label and its value."""


class _Identity(msgspec.Struct, frozen=True, gc=False):
    """A base of its own lets `uid` be given by position, while all other fields need their keywords."""

    uid: str


class QuotaPod(_Identity, frozen=True, kw_only=True):
    """Times are seconds on whatever clock the caller uses for `now`."""

    namespace: str = ""
    name: str = ""
    quota: str = ""
    """The group that the pod names; empty to find it from the namespace."""
    requests: ResourceList = NO_RESOURCES
    priority: int = 0
    non_preemptible: bool = False
    node_name: str = ""
    """Set once the pod is bound."""
    created: float = 0.0
    has_claims: bool = False
    """Whether the scheduler may wait minutes for volumes or devices between reserving and binding."""
    schedulable: bool = True
    """False while the pod is gated, or left to a scheduler that does not ask. It is then no demand."""
    may_preempt: bool = True
    """False for `preemptionPolicy: Never`."""
    evictable: bool = True
    """False for DaemonSet and static pods."""
    ends_by_itself: bool = True
    """False for `restartPolicy: Always`: a service, which runs until it is deleted."""
    grace_period: float = 30.0
    terminates_at: float | None = None
    """For a pod that is being deleted, when its grace period ends."""
    placement: Placement | None = None
    nominated_node: str = ""
    """The node on which the scheduler has preempted pods for this one."""
    labels: Labels = Labels()
    """For other pods' affinity and anti-affinity to match."""
    owner: OwnerReference | None = None
    """Its controller, such as a Job. If that is a pod, this one ends with it."""
    over_limit: str = ""
    """Which limit on a pod's size it is past. It is then refused, and its placement is not read."""
    gang: Gang | None = None
    flavor: str = ""
    """The only flavor that it accepts. If its node is not known, the one that it runs on."""
    unknown_devices: str = ""
    """Why the devices that it claims are not among its requests yet. It then waits."""
    shares_with: tuple[str, ...] = ()
    """The UIDs of the pods that are charged for devices which this one holds too. Evicting them alone frees none."""
    started: float | None = None
    """Of a bound pod. None for the time at which it is first known to be bound."""
    lifetime: Lifetime | None = None

    @property
    def key(self) -> str:
        """`namespace/name`, or as much of it as the pod has."""
        name = self.name or self.uid
        return f"{self.namespace}/{name}" if self.namespace else name


class PodState(enum.Enum):
    PENDING = "pending"
    HELD = "held"
    BOUND = "bound"


class Backoff(msgspec.Struct, frozen=True, gc=False):
    """What follows from a pod's missing its turn."""

    misses: int
    until: float | None
    """Until then it is out of the queue, and is no demand. None once that is over."""
    reserves_from: float
    ends_at_filter: bool
    """Whether it never reached the filter in that turn, so that reaching it shows the cause to have gone."""

    def ended(self) -> Backoff:
        return msgspec.structs.replace(self, until=None)


class Tries(msgspec.Struct, frozen=True, gc=False):
    """What earlier tries to start a pod have left behind. Most pods have none, and share one record."""

    backoff: Backoff | None = None
    yields_to_services: bool = False
    """It has waited in vain as a head, and does not reserve again while services leave too little for it."""
    nomination_seen: str = ""
    """The last node that the scheduler nominated it for. The pod's status may keep that after its time has run out."""
    held_on: tuple[str, ...] = ()
    """The flavor of its last hold, in case it binds after that has ended."""


_UNTRIED = Tries()


class PodInfo(msgspec.Struct, eq=False, gc=False):
    """It names its group rather than point to it, so that the garbage collector can skip every pod."""

    pod: QuotaPod
    state: PodState
    applied: QuotaPod | None
    """What is true of the pod once its hold ends. None for a pod known only through `reserve`."""
    charge: Charge
    group: str = ""
    membership_refusal: Reason | None = None
    """Why the pod may not use the group that it names."""
    is_demand: bool = False
    has_unknown_node: bool = False
    """Whether the scheduler has found a node for it, although none seems to accept it."""
    tries: Tries = _UNTRIED
    ties: Ties = NO_TIES
    is_lost: bool = False
    """It is past its deletion grace on a node that is not ready, and counts for nothing."""
    domain: Domain | None = None
    """Where it must run, as a member beyond the minimum of a gang that runs there."""
    flavors: tuple[str, ...] = ()
    """Those that it may run on, in order; once it is assigned, the one.

    `NO_FLAVOR` stands for the nodes that have none. It is empty where flavors play no part, or no node accepts the pod.
    """
    started: float | None = None
    """None until it is bound."""

    def note_try(self, **changes: object) -> None:
        tries = msgspec.structs.replace(self.tries, **changes)
        self.tries = _UNTRIED if tries == _UNTRIED else tries

    @property
    def gang_kind(self) -> tuple[str, ResourceList]:
        """Members of one kind get one flavor."""
        return role_of(self), self.pod.requests

    @property
    def footprint(self) -> Footprint:
        return footprint(self.pod.requests, self.ties)

    @property
    def is_assigned(self) -> bool:
        return self.state is not PodState.PENDING


def role_of(info: PodInfo) -> str:
    return info.pod.gang.role if info.pod.gang else ""


def is_to_be_placed(pod: QuotaPod) -> bool:
    """Whether a scheduler is trying to place this unbound pod, be it quota that stops it or not."""
    return pod.schedulable and pod.terminates_at is None


def workload_of(pod: QuotaPod) -> str:
    """What tells the pod's controller from all others, or else the pod itself. Files may have no UIDs."""
    owner = pod.owner
    if owner is None:
        return pod.uid
    return owner.uid or "/".join(
        filter(None, (pod.namespace, owner.name, owner.kind * (owner.kind != "Pod")))
    )


def goes_with(pod: QuotaPod) -> Collection[str]:
    """The UIDs of the pods that cannot be evicted without this one: its owner, and those that pay for its devices."""
    return {workload_of(pod), *pod.shares_with} if pod.owner and pod.owner.kind == "Pod" else pod.shares_with


def charge_of(pod: QuotaPod) -> Charge:
    return _shared_charge(pod.requests, pod.non_preemptible)


@cached(4096)
def _shared_charge(requests: ResourceList, non_preemptible: bool) -> Charge:
    return Charge(requests.amounts, non_preemptible)


def same_charge(one: QuotaPod, other: QuotaPod) -> bool:
    """Whether two versions of a pod count for the same, in the same group."""
    return (
        (one.requests is other.requests or one.requests == other.requests)
        and one.quota == other.quota
        and one.namespace == other.namespace
        and one.non_preemptible == other.non_preemptible
        and one.flavor == other.flavor
    )
