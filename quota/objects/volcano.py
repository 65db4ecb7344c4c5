"""Volcano's Queue, as `fairweir import` reads it."""

from __future__ import annotations

from typing import Literal

from quota.objects.meta import Labels, Object, Record
from quota.resources import NO_RESOURCES, ResourceList


class Guarantee(Record):
    resource: ResourceList = NO_RESOURCES


class QueueSpec(Record):
    parent: str = ""
    weight: int = 1
    capability: ResourceList = NO_RESOURCES
    deserved: ResourceList = NO_RESOURCES
    guarantee: Guarantee = Guarantee()
    reclaimable: bool = True
    priority: int = 0
    dequeue_strategy: Literal["traverse", "fifo"] = "traverse"


class QueueStatus(Record):
    state: str = ""
    allocated: Labels = Labels()
    """Only its names are read."""


class Queue(Object):
    spec: QueueSpec = QueueSpec()
    status: QueueStatus = QueueStatus()
