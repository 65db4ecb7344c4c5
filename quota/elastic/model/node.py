"""A node as the engine is told of it."""

from __future__ import annotations

import msgspec

from quota.objects.meta import Labels
from quota.objects.node import Taint
from quota.resources import ResourceList


class NodeInfo(msgspec.Struct, frozen=True, gc=False):
    name: str
    allocatable: ResourceList
    labels: Labels = Labels()
    taints: tuple[Taint, ...] = ()
    ready: bool = True
    """Whether a pod evicted from the node would leave it."""
    in_service: bool = True
    """A node that is not adds only what is bound to it to the capacity."""
    flavor: str = ""
    """The engine works it out from the labels."""
