"""The one table of the kinds that make pods."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from quota.objects import kinds
from quota.objects.decode import ObjectError
from quota.objects.kinds import Kind
from quota.objects.meta import Object
from quota.objects.pod_groups import PodGroup
from quota.objects.pod_sets import built_in, job_set, kubeflow, leader_worker_set, ray, spark
from quota.objects.pod_sets.pod_set import MOST_PODS, PodSet, UnknownPodsError
from quota.objects.workloads import HorizontalPodAutoscaler

MOST_POD_SETS = 256


@dataclass(frozen=True)
class WorkloadKind:
    kind: Kind[Any]
    read: Callable[[Any], list[PodSet]] | str
    """From a record of the kind to its pod sets, or why they cannot be told."""
    also_creates: tuple[str, ...] = ()
    """The resources, other than pods, of which its operator may make some. Empty for Kubernetes' own kinds."""
    is_gang_kind: bool = False
    """Whether `--gang-kinds` can name it."""


def _training(name: str, field: str, version: str = "v1", *more: str) -> WorkloadKind:
    kind = Kind(f"kubeflow.org/{version}", name, f"{name.lower()}s", kubeflow.TrainingJob)
    return WorkloadKind(
        kind, partial(kubeflow.of_training_job, field), ("services", *more), is_gang_kind=True
    )


JOB_SETS = Kind("jobset.x-k8s.io/v1alpha2", "JobSet", "jobsets", job_set.JobSet)
LEADER_WORKER_SETS = Kind(
    "leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", "leaderworkersets", leader_worker_set.LeaderWorkerSet
)
RAY_CLUSTERS = Kind("ray.io/v1", "RayCluster", "rayclusters", ray.RayCluster)
TRAIN_JOB = "TrainJob"
"""Its pods are those of the JobSet that it makes."""


WORKLOAD_KINDS = (
    WorkloadKind(kinds.PODS, built_in.of_pod),
    WorkloadKind(kinds.DEPLOYMENTS, built_in.of_replicas),
    WorkloadKind(kinds.REPLICA_SETS, built_in.of_replicas),
    WorkloadKind(kinds.REPLICATION_CONTROLLERS, built_in.of_replicas),
    WorkloadKind(kinds.STATEFUL_SETS, built_in.of_replicas),
    WorkloadKind(kinds.JOBS, built_in.of_job, is_gang_kind=True),
    WorkloadKind(kinds.CRON_JOBS, built_in.of_cron_job),
    WorkloadKind(kinds.DAEMON_SETS, "a DaemonSet's pods are not predicted"),
    WorkloadKind(
        Kind(
            "autoscaling/v2", "HorizontalPodAutoscaler", "horizontalpodautoscalers", HorizontalPodAutoscaler
        ),
        "the pods that an autoscaler adds are not predicted",
    ),
    _training("PyTorchJob", "pytorch_replica_specs"),
    _training("TFJob", "tf_replica_specs"),
    _training("XGBoostJob", "xgb_replica_specs"),
    _training("PaddleJob", "paddle_replica_specs"),
    _training("JAXJob", "jax_replica_specs"),
    _training("MXJob", "mx_replica_specs"),
    _training("MPIJob", "mpi_replica_specs", "v1", "configmaps", "serviceaccounts"),
    _training("MPIJob", "mpi_replica_specs", "v2beta1", "configmaps", "secrets", "jobs.batch"),
    WorkloadKind(RAY_CLUSTERS, ray.of_cluster, ("services",), is_gang_kind=True),
    WorkloadKind(
        Kind("ray.io/v1", "RayJob", "rayjobs", ray.RayJob),
        ray.of_job,
        ("services", "jobs.batch", "rayclusters.ray.io"),
    ),
    WorkloadKind(
        JOB_SETS,
        job_set.of_job_set,
        ("services", "jobs.batch", "persistentvolumeclaims"),
        is_gang_kind=True,
    ),
    WorkloadKind(
        LEADER_WORKER_SETS,
        leader_worker_set.of_leader_worker_set,
        ("services", "statefulsets.apps", "controllerrevisions.apps", "persistentvolumeclaims"),
        is_gang_kind=True,
    ),
    WorkloadKind(
        Kind("sparkoperator.k8s.io/v1beta2", "SparkApplication", "sparkapplications", spark.SparkApplication),
        spark.of_application,
        ("services", "configmaps"),
    ),
)

_OTHER_MAKERS = {
    "acid.zalan.do": ("postgresql",),
    "argoproj.io": ("Application", "ApplicationSet", "CronWorkflow", "Rollout", "Workflow"),
    "elasticsearch.k8s.elastic.co": ("Elasticsearch",),
    "flink.apache.org": ("FlinkDeployment",),
    "helm.toolkit.fluxcd.io": ("HelmRelease",),
    "kafka.strimzi.io": ("Kafka", "KafkaConnect", "KafkaNodePool"),
    "keda.sh": ("ScaledJob", "ScaledObject"),
    "kubevirt.io": ("VirtualMachine", "VirtualMachineInstance"),
    "kustomize.toolkit.fluxcd.io": ("Kustomization",),
    "monitoring.coreos.com": ("Alertmanager", "Prometheus", "PrometheusAgent", "ThanosRuler"),
    "postgresql.cnpg.io": ("Cluster", "Pooler"),
    "rabbitmq.com": ("RabbitmqCluster",),
    "ray.io": ("RayService",),
    "serving.kserve.io": ("InferenceService", "LLMInferenceService"),
    "spark.apache.org": ("SparkApplication", "SparkCluster"),
    "sparkoperator.k8s.io": ("ScheduledSparkApplication", "SparkConnect"),
    "tekton.dev": ("PipelineRun", "TaskRun"),
    "trainer.kubeflow.org": (TRAIN_JOB,),
}
"""By API group: kinds that lead to pods even when they hold no template."""

_BY_VERSION = {(each.kind.api_version, each.kind.name): each for each in WORKLOAD_KINDS}
_BY_GROUP = {(each.kind.group, each.kind.name): each for each in WORKLOAD_KINDS}

MPI_JOBS = _BY_VERSION["kubeflow.org/v2beta1", "MPIJob"].kind
GANG_OWNERS = (
    kinds.REPLICA_SETS,
    kinds.STATEFUL_SETS,
    *(each.kind for each in WORKLOAD_KINDS if each.is_gang_kind),
)
"""The kinds whose figures can give a gang its size."""
GANG_KINDS = tuple(sorted({TRAIN_JOB, *(each.kind.name for each in WORKLOAD_KINDS if each.is_gang_kind)}))


def workload_kind(item: Object) -> WorkloadKind | None:
    return entry_for(item.api_version, item.kind)


def entry_for(api_version: str, kind: str) -> WorkloadKind | None:
    """An operator's kind is known only in the table's versions, since its fields differ between them."""
    entry = _BY_GROUP.get((api_version.rpartition("/")[0], kind))
    return _BY_VERSION.get((api_version, kind)) if entry and entry.also_creates else entry


def pod_sets(item: Object) -> list[PodSet]:
    """Of an object decoded to its table entry's record. Empty for a kind that is not known to make pods.

    Raises `UnknownPodsError` where they cannot be told, and `ObjectError` for impossible figures.
    """
    entry = workload_kind(item)
    if entry is None:
        if (_group(item), item.kind) in _BY_GROUP:
            raise UnknownPodsError(f"the pods of a {item.kind} of {item.api_version} are not predicted")
        if _group(item) == "kustomize.config.k8s.io":
            raise UnknownPodsError(f"a {item.kind} is not checked: render it first, with `kustomize build`")
        if item.kind in _OTHER_MAKERS.get(_group(item), ()):
            raise UnknownPodsError(f"the pods that this {item.kind} leads to are not predicted")
        return []
    if isinstance(entry.read, str):
        raise UnknownPodsError(entry.read)
    sets = entry.read(item)
    if not sets:
        raise UnknownPodsError(f"no pod template was found where a {item.kind} has them")
    if len(sets) > MOST_POD_SETS:
        raise ObjectError(f"expected at most {MOST_POD_SETS} sets of pods, got {len(sets)}")
    if (total := sum(each.count for each in sets)) > MOST_PODS:
        raise ObjectError(f"expected at most {MOST_PODS} pods, got {total}")
    return sets


def is_unknown_custom_kind(item: Object) -> bool:
    """Whether its controller might make pods, for all that is known. Kubernetes' own groups have no other makers."""
    group = _group(item)
    is_custom = "." in group and not group.endswith(".k8s.io") and not isinstance(item, PodGroup)
    return is_custom and not (workload_kind(item) or kinds.find_kind(item.api_version, item.kind))


def _group(item: Object) -> str:
    return item.api_version.rpartition("/")[0]
