"""The unit that waits in the queue and is admitted whole. So far it is always one pod."""

from __future__ import annotations

import math
from typing import NamedTuple

import msgspec

from quota.elastic.model.charge import Charge, Footprint
from quota.elastic.model.order import Order, order_of
from quota.elastic.model.placement import Placement
from quota.elastic.model.pod import PodInfo, QuotaPod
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


class LeastRequest(Request, eq=False, gc=False):
    """Stands for several workloads of one group. If it cannot start, none of them can.

    It has the earliest of their orders, the least of each of their amounts, all of their nodes and no ties. For pods of
    (2 GPUs, 4 cpu) and (1 GPU, 8 cpu), that is (1 GPU, 4 cpu).
    """

    nodes: int
    """A set of nodes, as `NodeTable` numbered them at `nodes_revision`."""
    nodes_revision: int
    has_unknown_node: bool
