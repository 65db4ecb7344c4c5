"""The jobs of Kubeflow's training operator and MPI operator, which differ in the name of one field."""

from __future__ import annotations

from dataclasses import replace

from quota.objects.meta import Object, Record
from quota.objects.pod import PodTemplate
from quota.objects.pod_sets.pod_set import PodSet, count_of

_DISPENSABLE = ("worker", "evaluator")
"""A job cannot do without the pods of its other roles, such as a master or a parameter server."""


class ReplicaSpec(Record):
    replicas: int | None = None
    template: PodTemplate = PodTemplate()


class SchedulingPolicy(Record):
    min_available: int | None = None


class RunPolicy(Record):
    suspend: bool = False
    scheduling_policy: SchedulingPolicy = SchedulingPolicy()


class ElasticPolicy(Record):
    min_replicas: int | None = None


class TrainingSpec(Record):
    run_policy: RunPolicy = RunPolicy()
    elastic_policy: ElasticPolicy = ElasticPolicy()
    launcher_creation_policy: str = "AtStartup"
    pytorch_replica_specs: dict[str, ReplicaSpec] | None = None
    tf_replica_specs: dict[str, ReplicaSpec] | None = None
    xgb_replica_specs: dict[str, ReplicaSpec] | None = None
    paddle_replica_specs: dict[str, ReplicaSpec] | None = None
    jax_replica_specs: dict[str, ReplicaSpec] | None = None
    mx_replica_specs: dict[str, ReplicaSpec] | None = None
    mpi_replica_specs: dict[str, ReplicaSpec] | None = None


class ReplicaStatus(Record):
    succeeded: int = 0


class TrainingStatus(Record):
    replica_statuses: dict[str, ReplicaStatus] | None = None


class TrainingJob(Object):
    spec: TrainingSpec = TrainingSpec()
    status: TrainingStatus = TrainingStatus()


def of_training_job(field: str, job: TrainingJob) -> list[PodSet]:
    """A role has one replica unless it says otherwise, but for the workers of an MPIJob, which have none."""
    roles: dict[str, ReplicaSpec] = getattr(job.spec, field) or {}
    statuses, sets = job.status.replica_statuses or {}, []
    for role, spec in sorted(roles.items()):
        default = 0 if (job.kind, role) == ("MPIJob", "Worker") else 1
        count, name = count_of(f"{role}.replicas", spec.replicas, default), role.lower()
        left = max(0, count - statuses.get(role, ReplicaStatus()).succeeded)
        if name == "worker" and (least := job.spec.elastic_policy.min_replicas) is not None:
            left = min(left, count_of("minReplicas", least))
        stage = name if name == "launcher" and not _launches_at_once(job) else ""
        essential = 0 if name in _DISPENSABLE else left
        sets.append(
            PodSet(name, spec.template, 0 if job.spec.run_policy.suspend else count, stage, left, essential)
        )
    least = job.spec.run_policy.scheduling_policy.min_available
    return sets if least is None else _cut_to(count_of("minAvailable", least), sets)


def _launches_at_once(job: TrainingJob) -> bool:
    return job.api_version.endswith("/v2beta1") and job.spec.launcher_creation_policy == "AtStartup"


def _cut_to(least: int, sets: list[PodSet]) -> list[PodSet]:
    """Say `minAvailable` is 3, of a master and 8 workers. The master and 2 workers are needed."""
    left, cut = max(0, least - sum(each.essential for each in sets)), []
    for each in sets:
        more = min(left, each.needed - each.essential)
        cut.append(replace(each, needed=each.essential + more))
        left -= more
    return cut
