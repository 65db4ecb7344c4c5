"""From a pod back to the workload and the pod set that it comes from, by its controller and its operator's labels."""

from __future__ import annotations

from typing import Any, NamedTuple

from quota.objects.kinds import JOBS, Kind
from quota.objects.meta import ObjectMeta, OwnerReference
from quota.objects.pod_sets import job_set, leader_worker_set
from quota.objects.pod_sets.table import GANG_OWNERS, JOB_SETS, LEADER_WORKER_SETS, MPI_JOBS, entry_for

JOB_INDEX = "batch.kubernetes.io/job-completion-index"
_JOB_SET, _LEADER_WORKER_SET = "jobset.sigs.k8s.io/", "leaderworkerset.sigs.k8s.io/"
_KUBEFLOW, _RAY = "training.kubeflow.org/", "ray.io/"

ORIGIN_LABELS = frozenset(
    (
        JOB_INDEX,
        _JOB_SET + "jobset-name",
        _LEADER_WORKER_SET + "name",
        _KUBEFLOW + "job-name",
        _RAY + "cluster",
    )
)
"""Each pod of a kind in `GANG_KINDS` has one."""


class Origin(NamedTuple):
    kind: Kind[Any]
    name: str
    pod_set: str = ""
    uid: str = ""
    """Known where the workload is the pod's controller."""
    group: str = ""
    group_size: str = ""
    """Which group of a LeaderWorkerSet, and the size that it was made with."""


def origin_of(meta: ObjectMeta) -> Origin | None:
    """The outermost workload that the pod shows."""
    labels, owner = meta.labels, meta.controller
    if name := labels.get(_LEADER_WORKER_SET + "name"):
        return Origin(
            LEADER_WORKER_SETS,
            name,
            "leader" if labels.get(_LEADER_WORKER_SET + "worker-index") == "0" else "worker",
            group=labels.get(_LEADER_WORKER_SET + "group-index", ""),
            group_size=meta.annotations.get(leader_worker_set.SIZE, ""),
        )
    if name := labels.get(_JOB_SET + "jobset-name"):
        return Origin(JOB_SETS, name, labels.get(_JOB_SET + "replicatedjob-name", ""))
    origin = origin_in(owner)
    if origin is None:
        return None
    if origin.kind is JOBS and labels.get(_KUBEFLOW + "operator-name") == "mpi-operator":
        return Origin(MPI_JOBS, labels.get(_KUBEFLOW + "job-name", ""), "launcher")
    if origin.kind.group == "kubeflow.org":
        role = labels.get(_KUBEFLOW + "replica-type") or labels.get(_KUBEFLOW + "job-role", "")
        return origin._replace(pod_set=role.lower())
    if origin.kind.group == "ray.io":
        is_head = labels.get(_RAY + "node-type") == "head"
        return origin._replace(pod_set="head" if is_head else labels.get(_RAY + "group", ""))
    return origin


def origin_in(owner: OwnerReference | None) -> Origin | None:
    entry = entry_for(owner.api_version, owner.kind) if owner else None
    return (
        Origin(entry.kind, owner.name, uid=owner.uid)
        if owner and entry and entry.kind in GANG_OWNERS
        else None
    )


def comes_with_its_job(meta: ObjectMeta) -> bool:
    """Whether it is a pod of an Indexed Job, all of whose pods are created without waiting for one another."""
    return JOB_INDEX in meta.labels and not job_set.follows_leaders(meta)
