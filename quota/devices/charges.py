"""What one ResourceClaim is charged."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Container, Iterator
from dataclasses import dataclass

from quota.devices.classes import Classes, resource_for
from quota.objects.devices import AllocatedDevice, DeviceRequest, ResourceClaim


def allocated(claim: ResourceClaim) -> Iterator[tuple[AllocatedDevice, str]]:
    """The devices that the claim keeps from others, each with the class that it was asked for as."""
    if claim.status.allocation is None:
        return
    class_of = {
        f"{request.name}/{each.name}" if request.first_available else request.name: each.device_class_name
        for request in claim.spec.devices.requests
        for each in request.alternatives
        if not each.admin_access
    }
    for result in claim.status.allocation.devices.results:
        if result.request in class_of:
            yield result, class_of[result.request]


@dataclass(frozen=True)
class Charges:
    classes: Classes
    most_for_one_pod: Callable[[str], int | None]
    """Of a resource; None if that is not known."""
    limited: Container[str]
    """The resources that some quota names."""

    def of(self, claim: ResourceClaim) -> Counter[str]:
        """What it has been allocated; until then, the most that it may be."""
        if claim.status.allocation:
            return Counter(resource_for(self.classes, name) for _, name in allocated(claim))
        total = Counter[str]()
        for request in claim.spec.devices.requests:
            total.update(self._most(request))
        return total

    def missing_class(self, claim: ResourceClaim) -> str | None:
        """One that keeps the claim from being allocated."""
        requests = () if claim.status.allocation else claim.spec.devices.requests
        names = (each.device_class_name for request in requests for each in request.alternatives)
        return next((name for name in names if name not in self.classes), None)

    def _most(self, request: DeviceRequest) -> dict[str, int]:
        """The scheduler chooses among the alternatives, so each must fit the quota.

        Of "3 of A, or 2 of B, or 1 of B" that is 3 A and 2 B. If no node has 3 A, it is just 2 B.
        """
        possible, impossible = dict[str, int](), dict[str, int]()
        for each in request.alternatives:
            if each.admin_access or each.device_class_name not in self.classes:
                continue
            resource, count = resource_for(self.classes, each.device_class_name), each.most
            # Tainted devices are not counted, so one that tolerates them may get more.
            most = None if each.tolerations else self.most_for_one_pod(resource)
            if each.allocation_mode == "All" and most is not None:
                count = max(1, min(count, most))
            amounts = possible if most is None or count <= most else impossible
            amounts[resource] = max(count, amounts.get(resource, 0))
        if len(possible) > 1:
            # A request is also what a node must have free, and no node need have all of these.
            return {resource: count for resource, count in possible.items() if resource in self.limited}
        return possible or impossible
