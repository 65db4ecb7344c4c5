"""All that is found out about one pod."""

from __future__ import annotations

import enum
from dataclasses import dataclass

from quota.elastic.admission.gang_needs import GangNeeds
from quota.elastic.explain.findings.gangs import (
    Deadlock,
    GangFacts,
)
from quota.elastic.explain.findings.nodes import Obstacle, Unsuited
from quota.elastic.explain.findings.queue import Prospect, QueuePlace
from quota.elastic.explain.findings.quota import (
    BudgetUse,
    Holder,
    IdleShare,
    Remedy,
    Share,
)
from quota.elastic.model.decision import Decision
from quota.elastic.model.expected_start import ExpectedStart
from quota.elastic.model.pod import QuotaPod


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
    """The resources that this min covers, where it does not cover all."""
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
    """The flavor that it has, or comes nearest to starting on. The decision, shares and holders are for that."""
    by_flavor: tuple[OnFlavor, ...] = ()
    """Where it accepts several, in the order in which they are tried."""
    other_flavors: tuple[str, ...] = ()
    """Those that it does not accept, and on which it would start now."""
    by_plain_min: tuple[str, ...] = ()
    """The exceeded flavored resources whose limit is no share, but all that other groups' mins leave."""
    budget_uses: tuple[BudgetUse, ...] = ()
    """For the resources that the pod or its gang asks for, from the pod's group up."""

    @property
    def noun(self) -> str:
        """What it is that waits."""
        return "gang" if self.gang and self.gang.needs else "pod"
