"""ResourceClaims: their number, and the devices that they ask for of each class."""

from __future__ import annotations

from collections import Counter
from datetime import datetime

from quota.objects.devices import PER_CLASS, ResourceClaim
from quota.objects.kinds import RESOURCE_CLAIMS
from quota.resourcequota.evaluator import Evaluator
from quota.resourcequota.request import Request
from quota.resources import ResourceList

CLAIM_COUNT = f"count/{RESOURCE_CLAIMS.resource}"


class ResourceClaimEvaluator(Evaluator[ResourceClaim]):
    """Kubernetes charges the most that a claim's spec may come to, allocated or not, and admin access too."""

    resource = RESOURCE_CLAIMS.resource

    def tracks(self, name: str) -> bool:
        return name == CLAIM_COUNT or name.endswith(PER_CLASS)

    def handles(self, request: Request) -> bool:
        return True

    def usage(self, item: ResourceClaim, now: datetime) -> ResourceList:
        used = Counter({CLAIM_COUNT: 1})
        for request in item.spec.devices.requests:
            most: dict[str, int] = {}
            for each in request.alternatives:
                name = each.device_class_name + PER_CLASS
                most[name] = max(each.most, most.get(name, 0))
            used.update(most)
        return ResourceList.from_amounts(used)
