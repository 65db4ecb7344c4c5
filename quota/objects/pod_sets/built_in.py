"""The pod sets of Kubernetes' own kinds."""

from __future__ import annotations

from quota.objects.pod import Pod, PodTemplate
from quota.objects.pod_sets.pod_set import PodSet, count_of, job_count, job_size
from quota.objects.workloads import CronJob, Workload


def of_pod(pod: Pod) -> list[PodSet]:
    return [PodSet("", PodTemplate(metadata=pod.metadata, spec=pod.spec), 1)]


def of_replicas(workload: Workload) -> list[PodSet]:
    spec = workload.spec
    replicas = count_of("replicas", spec.replicas)
    return [PodSet("", spec.template, 0 if spec.paused else replicas, needed=replicas)]


def of_job(job: Workload) -> list[PodSet]:
    return [PodSet("", job.spec.template, job_count(job.spec), needed=job_size(job.spec))]


def of_cron_job(cron: CronJob) -> list[PodSet]:
    """One run."""
    job = cron.spec.job_template.spec
    return [PodSet("", job.template, 0 if cron.spec.suspend else job_count(job), needed=job_size(job))]
