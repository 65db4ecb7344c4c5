"""The gang of pods that do not exist yet. It stands in for what their controllers would add to them."""

from __future__ import annotations

from typing import Any, NamedTuple

from msgspec.structs import replace

from quota.elastic.model.gang import Gang
from quota.elastic.specs.gangs.lookup import GangError, Lookup, UnknownGangError
from quota.elastic.specs.gangs.reader import GangReader
from quota.elastic.specs.gangs.workloads import ONE_BY_ONE, creates_one_by_one, name_of
from quota.objects import Object, Pod
from quota.objects.kinds import DEPLOYMENTS, JOBS, Kind
from quota.objects.meta import Labels, ObjectMeta, OwnerReference
from quota.objects.pod_sets.job_set import JobSet, follows_leaders
from quota.objects.pod_sets.leader_worker_set import LeaderWorkerSet
from quota.objects.pod_sets.origin import JOB_INDEX, Origin
from quota.objects.pod_sets.pod_set import job_size
from quota.objects.pod_sets.ray import RayCluster, RayJob
from quota.objects.pod_sets.table import GANG_OWNERS, RAY_CLUSTERS, pod_sets, workload_kind
from quota.objects.workloads import CronJob, Job, WorkloadSpec


class FutureGang(NamedTuple):
    gang: Gang
    per_gang: int = 0
    """Where the pod set makes several gangs that are alike: how many of its pods each has."""
    joins: bool = False
    """Whether other pods of the set would be in the gang already."""


def future_gang(
    reader: GangReader, item: Object, pod_set: str, pod: Pod, count: int, lookup: Lookup
) -> FutureGang | None:
    """Of the last `count` pods of one of the item's pod sets, for which `pod` stands. Raises `GangError`."""
    if isinstance(item, Pod):
        said = reader.declaration_of(pod)
        gang = reader.require(said, lookup) if said else None
        return FutureGang(gang) if gang else None
    existing = next(each.count for each in pod_sets(item) if each.name == pod_set) - count
    item = _maker(item, pod_set)
    entry, (job, is_indexed), per_gang = workload_kind(item), _job(item, pod_set), 0
    if entry is None:
        return None
    origin = Origin(entry.kind, item.metadata.name, "" if job is item else pod_set)
    if isinstance(item, LeaderWorkerSet):
        per_gang = next(each.needed for each in pod_sets(item) if each.name == pod_set)
        origin = origin._replace(group=str(existing // max(1, per_gang)))
    said = reader.declaration_of(_as_made(pod, job or item, is_indexed), origin)
    if said and entry.kind not in (*GANG_OWNERS, DEPLOYMENTS):
        raise UnknownGangError(f"gangs are not predicted for a {item.kind}")
    made = {(each.kind, each.metadata.name): each for each in (item, job) if each}

    def find(kind: Kind[Any], namespace: str, name: str) -> Object | None:
        return made.get((kind.name, name)) or lookup(kind, namespace, name)

    gang = reader.require(said, find) if said else None
    if gang is None:
        return None
    if gang.size > 1 and creates_one_by_one(item) and gang.name == name_of(origin):
        raise GangError(ONE_BY_ONE)
    if gang.name == f"pod/{pod.metadata.name}":
        per_gang = 1
    elif job and job is not item and gang.name == name_of(Origin(JOBS, job.metadata.name)):
        per_gang = job_size(job.spec)
    elif not gang.name.startswith(name_of(origin)):
        per_gang = 0
    joins = bool(existing % per_gang if per_gang else existing)
    return FutureGang(gang, per_gang if per_gang < count or isinstance(item, LeaderWorkerSet) else 0, joins)


def _maker(item: Object, pod_set: str) -> Object:
    """The object that the item would create to make these pods, where that has a rule of its own."""
    if isinstance(item, CronJob):
        return _as_job(item.metadata, item.spec.job_template.spec)
    if isinstance(item, RayJob) and pod_set == "submitter":
        return _as_job(item.metadata, WorkloadSpec(template=item.spec.submitter_pod_template))
    if isinstance(item, RayJob):
        kind, spec = RAY_CLUSTERS, item.spec.ray_cluster_spec
        return RayCluster(api_version=kind.api_version, kind=kind.name, metadata=item.metadata, spec=spec)
    return item


def _job(item: Object, pod_set: str) -> tuple[Job | None, bool]:
    """The pods' first Job, if they have one, and whether that is Indexed and creates them all at once."""
    if isinstance(item, JobSet):
        template = next(each.template for each in item.spec.replicated_jobs if each.name == pod_set)
        job = _as_job(replace(item.metadata, name=f"{item.metadata.name}-{pod_set}-0"), template.spec)
        is_led = follows_leaders(item.metadata) or follows_leaders(template.metadata)
        # JobSet's webhook makes its Jobs Indexed unless they say otherwise.
        return job, job.spec.completion_mode != "NonIndexed" and not is_led
    return (item, item.spec.completion_mode == "Indexed") if isinstance(item, Job) else (None, False)


def _as_job(metadata: ObjectMeta, spec: WorkloadSpec) -> Job:
    return Job(api_version=JOBS.api_version, kind=JOBS.name, metadata=metadata, spec=spec)


def _as_made(pod: Pod, controller: Object, is_indexed: bool) -> Pod:
    owner = OwnerReference(
        api_version=controller.api_version,
        kind=controller.kind,
        name=controller.metadata.name,
        controller=True,
    )
    labels = Labels({**pod.metadata.labels, JOB_INDEX: "0"}) if is_indexed else pod.metadata.labels
    return replace(pod, metadata=replace(pod.metadata, labels=labels, owner_references=(owner,)))
