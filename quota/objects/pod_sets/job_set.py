"""JobSet."""

from __future__ import annotations

from quota.objects.meta import Object, ObjectMeta, Record
from quota.objects.pod_sets.pod_set import PodSet, count_of, job_count, job_size
from quota.objects.workloads import Workload

_EXCLUSIVE = "alpha.jobset.sigs.k8s.io/exclusive-topology"
_BY_NODE_SELECTOR = "alpha.jobset.sigs.k8s.io/node-selector"


class Dependency(Record):
    name: str = ""
    status: str = ""


class ReplicatedJob(Record):
    name: str = ""
    replicas: int = 1
    template: Workload = Workload()
    depends_on: tuple[Dependency, ...] = ()


class StartupPolicy(Record):
    startup_policy_order: str = ""


class JobSetSpec(Record):
    replicated_jobs: tuple[ReplicatedJob, ...] = ()
    startup_policy: StartupPolicy = StartupPolicy()
    suspend: bool = False


class ReplicatedJobStatus(Record):
    name: str = ""
    succeeded: int = 0


class JobSetStatus(Record):
    replicated_jobs_status: tuple[ReplicatedJobStatus, ...] = ()


class JobSet(Object):
    spec: JobSetSpec = JobSetSpec()
    status: JobSetStatus = JobSetStatus()


def of_job_set(job_set: JobSet) -> list[PodSet]:
    """It counts all its Jobs at once, even those of a later stage. Jobs that depend on the same are one stage."""
    spec, sets = job_set.spec, []
    done = {each.name: each.succeeded for each in job_set.status.replicated_jobs_status}
    stages: dict[object, str] = {frozenset(): ""}
    for job in spec.replicated_jobs:
        replicas, pods = count_of("replicas", job.replicas), job.template.spec
        in_order = spec.startup_policy.startup_policy_order == "InOrder"
        is_led = follows_leaders(job_set.metadata) or follows_leaders(job.template.metadata)
        sets.append(
            PodSet(
                job.name,
                pods.template,
                0 if spec.suspend else replicas * job_count(pods),
                stage=job.name if in_order else stages.setdefault(frozenset(job.depends_on), job.name),
                needed=max(0, replicas - done.get(job.name, 0))
                * (min(1, job_size(pods)) if is_led else job_size(pods)),
            )
        )
    return sets


def follows_leaders(meta: ObjectMeta) -> bool:
    """Of a JobSet, a Job or a pod: whether a Job's other pods can be created only once its first is bound."""
    return _EXCLUSIVE in meta.annotations and _BY_NODE_SELECTOR not in meta.annotations
