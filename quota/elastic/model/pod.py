"""A pod as the engine is told of it, and the engine's record of it."""

from __future__ import annotations

import enum
from collections.abc import Sequence

import msgspec

from quota.elastic.model.decision import Reason
from quota.elastic.model.placement import Placement
from quota.resources import NO_RESOURCES, ResourceList
from quota.steps import Steps, sort_in_steps

SYSTEM_CRITICAL_PRIORITY = 2_000_000_000


class _Identity(msgspec.Struct, frozen=True, gc=False):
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
    grace_period: float = 30.0
    terminates_at: float | None = None
    """For a pod that is being deleted, when its grace period ends."""
    placement: Placement | None = None

    @property
    def key(self) -> str:
        """`namespace/name`, or as much of it as the pod has."""
        name = self.name or self.uid
        return f"{self.namespace}/{name}" if self.namespace else name


def importance(pod: QuotaPod) -> tuple[int, float, str]:
    """A sort key: the highest priority first, then the oldest."""
    return -pod.priority, pod.created, pod.uid


class PodState(enum.Enum):
    PENDING = "pending"
    HELD = "held"
    BOUND = "bound"


class PodInfo(msgspec.Struct, eq=False, gc=False):
    """It names its group rather than point to it, so that the garbage collector can skip every pod."""

    pod: QuotaPod
    state: PodState
    applied: QuotaPod | None
    """What is true of the pod once its hold ends. None for a pod known only through `reserve`."""
    group: str = ""
    membership_refusal: Reason | None = None
    """Why the pod may not use the group that it names."""
    is_demand: bool = False

    @property
    def is_assigned(self) -> bool:
        return self.state is not PodState.PENDING


def most_important_first(infos: Sequence[PodInfo]) -> Steps[list[PodInfo]]:
    return sort_in_steps(infos, lambda info: importance(info.pod))


def least_important_first(infos: Sequence[PodInfo]) -> Steps[list[PodInfo]]:
    return sort_in_steps(infos, lambda info: importance(info.pod), reverse=True)
