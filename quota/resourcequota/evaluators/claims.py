"""PersistentVolumeClaims: their number and size, in all and for each storage class."""

from __future__ import annotations

from datetime import datetime

from quota.objects.quotas import ScopeRequirement
from quota.objects.storage import PersistentVolumeClaim
from quota.quantity import Quantity
from quota.resourcequota.evaluator import Evaluator
from quota.resourcequota.request import Request
from quota.resourcequota.scopes import selects
from quota.resources import ResourceList

_COUNT = "count/persistentvolumeclaims"
_PER_CLASS = ".storageclass.storage.k8s.io/"
_ONE = Quantity(1)


class ClaimEvaluator(Evaluator[PersistentVolumeClaim]):
    resource = "persistentvolumeclaims"

    def tracks(self, name: str) -> bool:
        return name == _COUNT or name.rpartition(_PER_CLASS)[2] in (self.resource, "requests.storage")

    def handles(self, request: Request) -> bool:
        return True

    def matches_scope(self, scope: ScopeRequirement, item: PersistentVolumeClaim) -> bool:
        modifying = item.status.modify_volume_status
        classes = (
            item.spec.volume_attributes_class_name,
            item.status.current_volume_attributes_class_name,
            modifying.target_volume_attributes_class_name if modifying else None,
        )
        return scope.scope_name == "VolumeAttributesClass" and selects(scope, list(filter(None, classes)))

    def usage(self, item: PersistentVolumeClaim, now: datetime) -> ResourceList:
        used = {self.resource: _ONE}
        requests = item.spec.resources.requests
        if "storage" in requests:
            used["requests.storage"] = requests.max(item.status.allocated_resources)["storage"].rounded_up(
                _ONE
            )
        if storage_class := storage_class_of(item):
            used |= {f"{storage_class}{_PER_CLASS}{name}": quantity for name, quantity in used.items()}
        return ResourceList(used | {_COUNT: _ONE})


def storage_class_of(claim: PersistentVolumeClaim) -> str | None:
    """None where the claim leaves it to the default; empty where it asks for no class."""
    annotations = claim.metadata.annotations
    return annotations.get("volume.beta.kubernetes.io/storage-class", claim.spec.storage_class_name)
