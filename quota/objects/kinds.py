"""The table of kinds that fairweir reads more of than their metadata."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from quota.objects.definitions import CustomResourceDefinition
from quota.objects.devices import DeviceClass, ResourceClaim, ResourceClaimTemplate, ResourceSlice
from quota.objects.flavor import FlavorObject
from quota.objects.meta import Object
from quota.objects.node import Node
from quota.objects.pod import Pod
from quota.objects.quota_group import QuotaGroup
from quota.objects.quotas import ElasticQuota, LimitRange, ResourceQuota
from quota.objects.service import Service
from quota.objects.storage import PersistentVolume, PersistentVolumeClaim, StorageClass
from quota.objects.workloads import CronJob, Job, PodDisruptionBudget, PriorityClass, RuntimeClass, Workload

RecordT_co = TypeVar("RecordT_co", bound=Object, covariant=True)


@dataclass(frozen=True)
class Kind(Generic[RecordT_co]):
    """A kind of object: where the API serves it, and the record that it decodes to."""

    api_version: str
    name: str
    plural: str
    record: type[RecordT_co] = field(repr=False)
    namespaced: bool = True

    @property
    def group(self) -> str:
        return self.api_version.rpartition("/")[0]

    @property
    def resource(self) -> str:
        """`pods` or `deployments.apps`, as in `count/deployments.apps`."""
        return f"{self.plural}.{self.group}" if self.group else self.plural


NAMESPACES = Kind("v1", "Namespace", "namespaces", Object, namespaced=False)
NODES = Kind("v1", "Node", "nodes", Node, namespaced=False)
PODS = Kind("v1", "Pod", "pods", Pod)
SERVICES = Kind("v1", "Service", "services", Service)
REPLICATION_CONTROLLERS = Kind("v1", "ReplicationController", "replicationcontrollers", Workload)
VOLUMES = Kind("v1", "PersistentVolume", "persistentvolumes", PersistentVolume, namespaced=False)
CLAIMS = Kind("v1", "PersistentVolumeClaim", "persistentvolumeclaims", PersistentVolumeClaim)
RESOURCE_QUOTAS = Kind("v1", "ResourceQuota", "resourcequotas", ResourceQuota)
LIMIT_RANGES = Kind("v1", "LimitRange", "limitranges", LimitRange)
DAEMON_SETS = Kind("apps/v1", "DaemonSet", "daemonsets", Workload)
DEPLOYMENTS = Kind("apps/v1", "Deployment", "deployments", Workload)
REPLICA_SETS = Kind("apps/v1", "ReplicaSet", "replicasets", Workload)
STATEFUL_SETS = Kind("apps/v1", "StatefulSet", "statefulsets", Workload)
JOBS = Kind("batch/v1", "Job", "jobs", Job)
CRON_JOBS = Kind("batch/v1", "CronJob", "cronjobs", CronJob)
DISRUPTION_BUDGETS = Kind("policy/v1", "PodDisruptionBudget", "poddisruptionbudgets", PodDisruptionBudget)
STORAGE_CLASSES = Kind("storage.k8s.io/v1", "StorageClass", "storageclasses", StorageClass, namespaced=False)
PRIORITY_CLASSES = Kind(
    "scheduling.k8s.io/v1", "PriorityClass", "priorityclasses", PriorityClass, namespaced=False
)
RUNTIME_CLASSES = Kind("node.k8s.io/v1", "RuntimeClass", "runtimeclasses", RuntimeClass, namespaced=False)
_DRA = "resource.k8s.io/v1"
DEVICE_CLASSES = Kind(_DRA, "DeviceClass", "deviceclasses", DeviceClass, namespaced=False)
RESOURCE_SLICES = Kind(_DRA, "ResourceSlice", "resourceslices", ResourceSlice, namespaced=False)
RESOURCE_CLAIMS = Kind(_DRA, "ResourceClaim", "resourceclaims", ResourceClaim)
CLAIM_TEMPLATES = Kind(_DRA, "ResourceClaimTemplate", "resourceclaimtemplates", ResourceClaimTemplate)
DEFINITIONS = Kind(
    "apiextensions.k8s.io/v1",
    "CustomResourceDefinition",
    "customresourcedefinitions",
    CustomResourceDefinition,
    namespaced=False,
)
ELASTIC_QUOTAS = Kind("scheduling.sigs.k8s.io/v1alpha1", "ElasticQuota", "elasticquotas", ElasticQuota)
PLUGIN_ELASTIC_QUOTAS = Kind("scheduling.x-k8s.io/v1alpha1", "ElasticQuota", "elasticquotas", ElasticQuota)
QUOTA_GROUPS = Kind("fairweir.io/v1alpha1", "QuotaGroup", "quotagroups", QuotaGroup, namespaced=False)
FLAVORS = Kind("fairweir.io/v1alpha1", "Flavor", "flavors", FlavorObject, namespaced=False)
GROUP_KINDS: tuple[Kind[Any], ...] = (ELASTIC_QUOTAS, PLUGIN_ELASTIC_QUOTAS, QUOTA_GROUPS)

KINDS: tuple[Kind[Any], ...] = tuple(kind for kind in list(globals().values()) if isinstance(kind, Kind))
_BY_GROUP_AND_NAME = {(kind.group, kind.name): kind for kind in KINDS}


def find_kind(api_version: str, name: str) -> Kind[Any] | None:
    """The table's entry for an object's `apiVersion` and `kind`, whatever its version."""
    return _BY_GROUP_AND_NAME.get((api_version.rpartition("/")[0], name))
