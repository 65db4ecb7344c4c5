"""The jobs of Kubeflow's training operator and MPI operator, which differ in the name of one field."""

from __future__ import annotations

from quota.objects.meta import Object, Record
from quota.objects.pod import PodTemplate
from quota.objects.pod_sets.pod_set import PodSet, count_of


class ReplicaSpec(Record):
    replicas: int | None = None
    template: PodTemplate = PodTemplate()


class RunPolicy(Record):
    suspend: bool = False


class TrainingSpec(Record):
    run_policy: RunPolicy = RunPolicy()
    pytorch_replica_specs: dict[str, ReplicaSpec] | None = None
    tf_replica_specs: dict[str, ReplicaSpec] | None = None
    xgb_replica_specs: dict[str, ReplicaSpec] | None = None
    paddle_replica_specs: dict[str, ReplicaSpec] | None = None
    jax_replica_specs: dict[str, ReplicaSpec] | None = None
    mx_replica_specs: dict[str, ReplicaSpec] | None = None
    mpi_replica_specs: dict[str, ReplicaSpec] | None = None


class TrainingJob(Object):
    spec: TrainingSpec = TrainingSpec()


def of_training_job(field: str, job: TrainingJob) -> list[PodSet]:
    """A role has one replica unless it says otherwise, but for the workers of an MPIJob, which have none."""
    roles: dict[str, ReplicaSpec] = getattr(job.spec, field) or {}
    sets = []
    for role, spec in sorted(roles.items()):
        default = 0 if (job.kind, role) == ("MPIJob", "Worker") else 1
        count = count_of(f"{role}.replicas", spec.replicas, default)
        sets.append(PodSet(role.lower(), spec.template, 0 if job.spec.run_policy.suspend else count))
    return sets
