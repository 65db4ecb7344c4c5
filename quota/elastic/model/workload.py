"""The unit that waits in the queue and is admitted whole: a lone pod, or the minimum of a gang."""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from typing import NamedTuple, Self

import msgspec

from quota.elastic.model.charge import Charge, Footprint, add_amounts, joint_footprint
from quota.elastic.model.flavor import Flavors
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
    """What else tells gangs apart: the members' shapes and the topology. For one member, its domain and charge."""
    by_flavor: Hashable = ()
    """The flavors that it may run on, and what it is charged for. A member's choice depends on its gang too."""
    time_limit: float = math.inf
    """Seconds from its start within which it is certain to have gone."""

    @classmethod
    def of(cls, info: PodInfo) -> Shape:
        pod, reserves_from = info.pod, info.tries.backoff.reserves_from if info.tries.backoff else -math.inf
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
            info.flavors and (info.flavors, *info.charge.amounts, info.charge.is_open and pod.gang),
            pod.lifetime.active_deadline + pod.grace_period if pod.lifetime else math.inf,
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
    def time_limit(self) -> float:
        return math.inf

    @property
    def is_replacement(self) -> bool:
        """Whether it completes a gang of which other members have started."""
        return self.order[0] == REPLACING


class Workload(Request, eq=False, gc=False):
    info: PodInfo
    shape: Shape
    joined: float
    """When it came into the queue."""
    flavor: str | None
    """The one that it is confined to. None if its flavor is open, or plays no part."""
    open_form: Workload | None
    """Of a copy that is confined to a flavor: the workload that it was made from, which stands in line."""

    @classmethod
    def of(cls, info: PodInfo, now: float = 0.0) -> Workload:
        order, flavor = order_of(info.pod), info.flavors[0] if len(info.flavors) == 1 else None
        return cls(info.group, order, info.charge, info.footprint, info, Shape.of(info), now, flavor, None)

    @property
    def time_limit(self) -> float:
        return self.shape.time_limit

    @property
    def in_line(self) -> Workload:
        return self.open_form or self

    @property
    def flavors(self) -> tuple[str, ...]:
        """Those that it is confined to. Only a gang can have several."""
        return () if self.flavor is None else (self.flavor,)

    def confined(self, flavor: str | None, flavors: Flavors) -> Self:
        """A copy of a lone pod or a member, charged for this flavor. If its flavor is not open, there is no copy."""
        if flavor is None or not self.charge.is_open:
            return self
        charge = flavors.charged(self.charge, self.pod.requests, (flavor,))
        return msgspec.structs.replace(self, charge=charge, flavor=flavor, open_form=self)

    def is_current(self) -> bool:
        """Whether its pod still has this shape and order."""
        return self.shape == Shape.of(self.info) and self.order == order_of(self.info.pod)

    @property
    def pod(self) -> QuotaPod:
        return self.info.pod

    def as_one_pod(self) -> PodInfo:
        """A record with the whole workload's charge, for reclaim and other code that judges a single pod."""
        if self.open_form is None:
            return self.info
        return msgspec.structs.replace(self.info, charge=self.charge, flavors=(self.flavor or "",))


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
        total, protected = _sums(list(kinds.values()))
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
            time_limit=max(each.time_limit for each in kinds),
        )
        created = min([info.pod.created for info in running] + [each.order[1] for each in members])
        return cls(
            first.group,
            (min(-shape.priority, REPLACING) if running else -shape.priority, created, gang_uid(key)),
            total,
            first.footprint,
            first.info,
            shape,
            joined,
            first.flavor,
            None,
            key,
            tuple(members),
            tuple(kinds.values()),
            tuple(running),
            topology,
            domain,
            protected,
        )

    def with_kinds(self, kinds: Sequence[Sequence[Workload]]) -> Self:
        """The same gang, with its members confined to flavors."""
        confined = {each.in_line: each for alike in kinds for each in alike}
        members, (total, protected) = tuple([confined[each] for each in self.members]), _sums(kinds)
        return msgspec.structs.replace(
            self,
            charge=total,
            flavor=members[0].flavor,
            open_form=self,
            members=members,
            kinds=tuple(kinds),
            protected=protected,
        )

    @property
    def priority(self) -> int:
        return self.shape.priority

    @property
    def flavors(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for alike in self.kinds for name in alike[0].flavors))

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
        is_alike = (self.shape, self.order, self.running) == (other.shape, other.order, other.running)
        return is_alike and mine == theirs

    def as_nominee(self) -> GangWorkload:
        """A copy with its first member's UID, so that this member's nomination stands for the whole gang's."""
        return msgspec.structs.replace(self, order=(*self.order[:2], self.pod.uid))


def protected_part(workload: Workload) -> Charge:
    """What to check against min, which non-preemptible pods must stay within."""
    return workload.protected if isinstance(workload, GangWorkload) else workload.charge


def _sums(kinds: Sequence[Sequence[Workload]]) -> tuple[Charge, Charge]:
    """What all the members are charged, and what the non-preemptible ones are."""
    total, protected = dict[str, int](), dict[str, int]()
    charges = [alike[0].charge for alike in kinds]
    for alike, charge in zip(kinds, charges, strict=True):
        add_amounts(total, charge.amounts, len(alike))
        add_amounts(protected, charge.amounts, len(alike) * charge.non_preemptible)
    is_protected, is_open = all(it.non_preemptible for it in charges), any(it.is_open for it in charges)
    return Charge(total, is_protected, is_open), Charge(protected, non_preemptible=True)


class LeastRequest(Request, eq=False, gc=False):
    """Stands for several workloads of one group. If it cannot start, none of them can.

    It has the earliest of their orders, the least of each of their amounts, all of their nodes and no ties. For pods of
    (2 GPUs, 4 cpu) and (1 GPU, 8 cpu), that is (1 GPU, 4 cpu).
    """

    nodes: int
    """A set of nodes, as `NodeTable` numbered them at `nodes_revision`."""
    nodes_revision: int
    has_unknown_node: bool
    least_time_limit: float

    @property
    def time_limit(self) -> float:
        return self.least_time_limit
