"""Nodes."""

from __future__ import annotations

from quota.objects.meta import Object, Record, Timestamp
from quota.resources import NO_RESOURCES, ResourceList


class Taint(Record):
    key: str = ""
    value: str = ""
    effect: str = ""


class NodeSpec(Record):
    unschedulable: bool = False
    taints: tuple[Taint, ...] = ()


class NodeCondition(Record):
    type: str = ""
    status: str = ""
    last_transition_time: Timestamp | None = None


class NodeStatus(Record):
    allocatable: ResourceList = NO_RESOURCES
    capacity: ResourceList = NO_RESOURCES
    conditions: tuple[NodeCondition, ...] = ()


class Node(Object):
    spec: NodeSpec = NodeSpec()
    status: NodeStatus = NodeStatus()

    @property
    def allocatable(self) -> ResourceList:
        """What pods may use. The API server defaults it to the capacity."""
        return self.status.allocatable or self.status.capacity
