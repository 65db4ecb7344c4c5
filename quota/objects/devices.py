"""The kinds of dynamic resource allocation (DRA): classes of devices, the slices that list them, and claims."""

from __future__ import annotations

from typing import Annotated

import msgspec

from quota.objects.meta import Object, Record
from quota.objects.node import Taint
from quota.objects.pod import NodeSelector, Present

PER_CLASS = ".deviceclass.resource.k8s.io/devices"
"""After a class's name, it makes Kubernetes' own name for the class's devices in a quota."""
AS_REQUEST = "deviceclass.resource.kubernetes.io/"
"""Before a class's name, it makes an extended resource that a container may request."""
MOST_IN_A_CLAIM = 32
"""No claim is allocated more devices."""


class Expression(Record):
    expression: str = ""


class DeviceSelector(Record):
    cel: Expression = Expression()


class DeviceClassSpec(Record):
    selectors: tuple[DeviceSelector, ...] = ()
    extended_resource_name: str = ""


class DeviceClass(Object):
    spec: DeviceClassSpec = DeviceClassSpec()


class Attribute(Record):
    """One of the fields is set."""

    number: int | None = msgspec.field(default=None, name="int")
    flag: bool | None = msgspec.field(default=None, name="bool")
    string: str | None = None
    version: str | None = None


class DeviceCapacity(Record):
    value: str | int | float = 0


class DeviceTraits(Record):
    attributes: dict[str, Attribute] | None = None
    capacity: dict[str, DeviceCapacity] | None = None
    node_name: str = ""
    """Only in a slice with `perDeviceNodeSelection`."""
    taints: tuple[Taint, ...] = ()
    consumes_counters: tuple[Present, ...] = ()
    allow_multiple_allocations: bool = False


class Device(DeviceTraits):
    name: str = ""
    basic: DeviceTraits | None = None
    """Where v1beta1 has the other fields."""

    @property
    def traits(self) -> DeviceTraits:
        return self.basic or self


class Pool(Record):
    name: str = ""
    generation: int = 0


class SliceSpec(Record):
    driver: str = ""
    pool: Pool = Pool()
    node_name: str = ""
    devices: tuple[Device, ...] | None = None
    """The API server writes null for a slice that has none."""


class ResourceSlice(Object):
    spec: SliceSpec = SliceSpec()


class ExactRequest(Record):
    name: str = ""
    device_class_name: str = ""
    selectors: tuple[DeviceSelector, ...] = ()
    allocation_mode: str = "ExactCount"
    count: Annotated[int, msgspec.Meta(ge=0)] = 1
    admin_access: bool = False
    tolerations: tuple[Present, ...] = ()

    @property
    def most(self) -> int:
        """How many devices it may come to. Like Kubernetes, this counts none for a mode that it does not know."""
        if self.allocation_mode == "All":
            return MOST_IN_A_CLAIM
        return (self.count or 1) if self.allocation_mode in ("ExactCount", "") else 0


class DeviceRequest(ExactRequest):
    """In v1beta1 the fields of `exactly` are the request's own."""

    exactly: ExactRequest | None = None
    first_available: tuple[ExactRequest, ...] = ()

    @property
    def alternatives(self) -> tuple[ExactRequest, ...]:
        """The scheduler allocates one of these."""
        return self.first_available or (self.exactly or self,)


class DeviceClaim(Record):
    written: tuple[DeviceRequest, ...] | None = msgspec.field(default=None, name="requests")
    """The API server writes null for a claim that asks for nothing."""
    constraints: tuple[Present, ...] = ()

    @property
    def requests(self) -> tuple[DeviceRequest, ...]:
        return self.written or ()


class ResourceClaimSpec(Record):
    devices: DeviceClaim = DeviceClaim()


class AllocatedDevice(Record):
    request: str = ""
    """`request`, or `request/alternative`."""
    driver: str = ""
    pool: str = ""
    device: str = ""
    admin_access: bool = False


class AllocatedDevices(Record):
    results: tuple[AllocatedDevice, ...] = ()


class Allocation(Record):
    devices: AllocatedDevices = AllocatedDevices()
    node_selector: NodeSelector | None = None


class Consumer(Record):
    uid: str = ""


class ResourceClaimStatus(Record):
    allocation: Allocation | None = None
    reserved_for: tuple[Consumer, ...] = ()


class ResourceClaim(Object):
    spec: ResourceClaimSpec = ResourceClaimSpec()
    status: ResourceClaimStatus = ResourceClaimStatus()


class ResourceClaimTemplateSpec(Record):
    spec: ResourceClaimSpec = ResourceClaimSpec()


class ResourceClaimTemplate(Object):
    spec: ResourceClaimTemplateSpec = ResourceClaimTemplateSpec()
