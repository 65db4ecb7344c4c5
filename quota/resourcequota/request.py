"""What the API server is asked to do."""

from __future__ import annotations

import enum
from dataclasses import dataclass

from quota.objects.meta import Object
from quota.objects.pod import Pod, ResourceRequirements
from quota.resourcequota.lister import namespace_of


class Operation(enum.Enum):
    CREATE = enum.auto()
    UPDATE = enum.auto()
    RESIZE = enum.auto()
    """An update through a pod's `resize` subresource."""


@dataclass(frozen=True)
class Request:
    """The creation of `item` or, with `old`, a change from that to `item`."""

    resource: str
    """`pods`, `deployments.apps`: see `resource_of`."""
    item: Object
    old: Object | None = None

    @property
    def namespace(self) -> str:
        return namespace_of(self.item)

    @property
    def operation(self) -> Operation:
        """A change to a pod's container resources is a resize, since nothing else can make one."""
        if self.old is None:
            return Operation.CREATE
        if isinstance(self.item, Pod) and isinstance(self.old, Pod) and _sizes(self.item) != _sizes(self.old):
            return Operation.RESIZE
        return Operation.UPDATE


def _sizes(pod: Pod) -> list[ResourceRequirements]:
    return [container.resources for container in pod.spec.containers + pod.spec.init_containers]
