"""JobSet."""

from __future__ import annotations

from quota.objects.meta import Object, Record
from quota.objects.pod_sets.pod_set import PodSet, count_of, job_count
from quota.objects.workloads import Workload


class ReplicatedJob(Record):
    name: str = ""
    replicas: int = 1
    template: Workload = Workload()


class JobSetSpec(Record):
    replicated_jobs: tuple[ReplicatedJob, ...] = ()
    suspend: bool = False


class JobSet(Object):
    spec: JobSetSpec = JobSetSpec()


def of_job_set(job_set: JobSet) -> list[PodSet]:
    """All its Jobs at once, even those that `dependsOn` would start later."""
    sets = []
    for job in job_set.spec.replicated_jobs:
        count = count_of("replicas", job.replicas) * job_count(job.template.spec)
        sets.append(PodSet(job.name, job.template.spec.template, 0 if job_set.spec.suspend else count))
    return sets
