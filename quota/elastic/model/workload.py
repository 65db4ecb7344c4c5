"""The unit that waits in the queue and is admitted whole: a lone pod, or the minimum of a gang."""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import msgspec

from quota.elastic.model.charge import Charge, Footprint, add_amounts, joint_footprint
from quota.elastic.model.gang import gang_uid
from quota.elastic.model.order import REPLACING, Order, order_of
from quota.elastic.model.placement import Placement
from quota.elastic.model.pod import Domain, PodInfo, QuotaPod
from quota.elastic.model.ties import Ties
from quota.resources import ResourceList


class Shape(NamedTuple):
    """Workloads of one shape differ only in age. If the oldest cannot start, or claim room, none can."""

    group: str
    requests: ResourceList
    placement: Placement | None
    ties: Ties
    priority: int
    non_preemptible: bool
    may_preempt: bool
    has_unknown_node: bool
    reserves_from: float
    """The time before which it may not reserve, because it has missed a turn."""
    by_gang: Hashable = None
    """Of a gang, its members' shapes and its topology. Of one member, the domain and the charge that it is given."""

    @classmethod
    def of(cls, info: PodInfo) -> Shape:
        pod, reserves_from = info.pod, info.backoff.reserves_from if info.backoff else -math.inf
        return cls(
            info.group,
            pod.requests,
            pod.placement,
            info.ties,
            pod.priority,
            pod.non_preemptible,
            pod.may_preempt,
            info.has_unknown_node,
            reserves_from,
            pod.gang and (info.domain, *info.charge.amounts.items()),
        )


class Request(msgspec.Struct, eq=False, gc=False):
    """All that admission needs to know of some work."""

    group: str
    order: Order
    charge: Charge
    footprint: Footprint

    @property
    def uid(self) -> str:
        return self.order[2]

    @property
    def priority(self) -> int:
        return -self.order[0]

    @property
    def is_replacement(self) -> bool:
        """Whether it completes a gang of which other members have started."""
        return self.order[0] == REPLACING


class Workload(Request, eq=False, gc=False):
    info: PodInfo
    shape: Shape
    joined: float
    """When it came into the queue."""

    @classmethod
    def of(cls, info: PodInfo, now: float = 0.0) -> Workload:
        pod = info.pod
        return cls(info.group, order_of(pod), info.charge, info.footprint, info, Shape.of(info), now)

    def is_current(self) -> bool:
        """Whether its pod still has this shape and order."""
        return self.shape == Shape.of(self.info) and self.order == order_of(self.info.pod)

    @property
    def pod(self) -> QuotaPod:
        return self.info.pod

    def as_one_pod(self) -> PodInfo:
        """What claims quota and room from others."""
        return self.info


class GangWorkload(Workload, eq=False, gc=False):
    """The waiting members that make up a gang's minimum.

    Its charge is their sum, and its `info` and footprint are the first one's. It has the age of the oldest member, and
    the lowest of their priorities, so that what it preempts cannot preempt it.
    """

    key: str
    members: tuple[Workload, ...]
    kinds: tuple[Sequence[Workload], ...]
    """The members, with those that are alike together."""
    running: tuple[PodInfo, ...]
    """The members that have started already."""
    topology: str
    domain: Domain | None
    protected: Charge
    """What its non-preemptible members are charged."""

    @classmethod
    def of_members(
        cls,
        key: str,
        members: Sequence[Workload],
        running: Sequence[PodInfo],
        where: tuple[str, Domain | None],
        reserves_from: float,
        joined: float,
    ) -> GangWorkload:
        kinds: dict[Shape, list[Workload]] = {}
        for each in (members := sorted(members, key=lambda each: each.order)):
            kinds.setdefault(each.shape, []).append(each)
        total, protected = dict[str, int](), dict[str, int]()
        for first, *rest in kinds.values():
            add_amounts(total, first.charge.amounts, 1 + len(rest))
            add_amounts(protected, first.charge.amounts, (1 + len(rest)) * first.charge.non_preemptible)
        # Pod affinity to each other keeps the members in one domain too.
        among_them = (mark.topology_key for each in kinds for mark in each.ties.needs & each.ties.gives)
        topology, domain = where[0] or min(among_them, default=""), where[1]
        first, counts = members[0], frozenset([(shape, len(alike)) for shape, alike in kinds.items()])
        shape = first.shape._replace(
            priority=min(each.priority for each in kinds),
            non_preemptible=all(each.non_preemptible for each in kinds),
            may_preempt=all(each.may_preempt for each in kinds),
            reserves_from=max(reserves_from, *(each.reserves_from for each in kinds)),
            by_gang=(counts, topology, domain, key if running else "", len(running)),
        )
        created = min([info.pod.created for info in running] + [each.order[1] for each in members])
        return cls(
            first.group,
            (min(-shape.priority, REPLACING) if running else -shape.priority, created, gang_uid(key)),
            Charge(total, shape.non_preemptible),
            first.footprint,
            first.info,
            shape,
            joined,
            key,
            tuple(members),
            tuple(kinds.values()),
            tuple(running),
            topology,
            domain,
            Charge(protected, non_preemptible=True),
        )

    @property
    def priority(self) -> int:
        return self.shape.priority

    def as_one_pod(self) -> PodInfo:
        pod = msgspec.structs.replace(
            self.pod,
            requests=ResourceList.from_amounts(self.charge.amounts),
            priority=self.priority,
            may_preempt=self.shape.may_preempt,
        )
        ties = joint_footprint(alike[0].footprint for alike in self.kinds).ties
        return msgspec.structs.replace(self.info, pod=pod, charge=self.charge, ties=ties)

    def is_the_same_as(self, other: GangWorkload) -> bool:
        mine, theirs = ([(each.info, each.shape) for each in it.members] for it in (self, other))
        return (self.shape, self.order, self.running) == (
            other.shape,
            other.order,
            other.running,
        ) and mine == theirs

    def as_nominee(self) -> GangWorkload:
        """Under its first member's UID, whose nomination then stands for all of theirs."""
        return msgspec.structs.replace(self, order=(*self.order[:2], self.pod.uid))


class LeastRequest(Request, eq=False, gc=False):
    """Stands for several workloads of one group. If it cannot start, none of them can.

    It has the earliest of their orders, the least of each of their amounts, all of their nodes and no ties. For pods of
    (2 GPUs, 4 cpu) and (1 GPU, 8 cpu), that is (1 GPU, 4 cpu).
    """

    nodes: int
    """A set of nodes, as `NodeTable` numbered them at `nodes_revision`."""
    nodes_revision: int
    has_unknown_node: bool
