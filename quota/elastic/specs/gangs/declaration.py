"""All that a pod itself says of its gang. Replicas say the same, so it is worked out once for them all."""

from __future__ import annotations

from collections.abc import Collection
from difflib import get_close_matches
from typing import NamedTuple

from quota.caches import cached
from quota.elastic.specs.gangs.lookup import quoted
from quota.elastic.specs.gangs.peers import PEER_ANNOTATIONS, PEER_LABELS, Said, said_in
from quota.elastic.specs.gangs.workloads import SIZE
from quota.objects import Pod
from quota.objects.kinds import JOBS, PODS
from quota.objects.meta import ObjectMeta, OwnerReference
from quota.objects.pod_sets.origin import ORIGIN_LABELS, Origin, comes_with_its_job, origin_in, origin_of
from quota.objects.pod_sets.table import JOB_SETS, TRAIN_JOB

NAME = "fairweir.io/gang"
TOPOLOGY = "fairweir.io/gang-topology"
LATER_REQUESTS = "fairweir.io/later-requests"

_OWN = (NAME, SIZE, TOPOLOGY, LATER_REQUESTS)
_OWN_PREFIXES = (NAME, "fairweir.io/later")
_LABELS = PEER_LABELS | {SIZE}
_GANG_SCHEDULERS = ("koord-scheduler", "scheduler-plugins-scheduler", "volcano")


class Declaration(NamedTuple):
    namespace: str
    name: str | None
    size: str | None
    topology: str | None
    later_requests: str | None
    """The text of our four annotations."""
    peer: Said | None
    owner: OwnerReference | None
    origin: Origin | None
    gang_kinds: tuple[Origin, ...]
    """The workloads that `--gang-kinds` may make its gang, outermost first."""
    pod: str
    """Its name, if its gang may be named after it."""
    mistake: str
    """In a key. The pod is meant for a gang, and so must not start alone."""

    @property
    def job(self) -> Origin | None:
        origin = origin_in(self.owner)
        return origin if origin and origin.kind is JOBS else None

    @property
    def is_only_owned(self) -> bool:
        """It says nothing, and is a member only if the pod that owns it is a driver."""
        said = self.name, self.size, self.topology, self.later_requests, self.peer
        return not self.gang_kinds and not self.mistake and all(each is None for each in said)


def declaration_of(
    pod: Pod, kinds: frozenset[str], schedulers: Collection[str] | None = None, origin: Origin | None = None
) -> Declaration | None:
    """None for a pod that is in no gang, whatever other objects say. `origin` is for one that does not exist yet.

    A pod that is left to a scheduler which does not ask is in none, or it might be taken back.
    """
    meta = pod.metadata
    labels, annotations, owners = meta.labels, meta.annotations, meta.owner_references
    if (
        origin is None
        and not (annotations and any(key in PEER_ANNOTATIONS or _is_own(key) for key in annotations))
        and _LABELS.isdisjoint(labels)
        and (not kinds or ORIGIN_LABELS.isdisjoint(labels))
        and (not owners or owners[0].kind != PODS.name)
    ) or not _is_ours(pod.spec.scheduler_name, schedulers):
        return None
    owner, origin = meta.controller or next(iter(owners), None), origin or origin_of(meta)
    job = origin_in(owner) if comes_with_its_job(meta) and JOBS.name in kinds else None
    name, size, topology, later_requests = map(annotations.get, _OWN)
    found = Declaration(
        meta.namespace,
        name,
        size,
        topology,
        later_requests,
        said_in(labels, annotations),
        owner,
        origin,
        (*([origin] if origin and _is_named(origin, kinds) else ()), *([job] if job else ())),
        meta.name if later_requests is not None or (owner is None and name is None) else "",
        _mistake_in(meta),
    )
    return None if found.is_only_owned and not (owner and owner.kind == PODS.name) else found


def _is_own(key: str) -> bool:
    return key.lower().startswith(_OWN_PREFIXES)


def _mistake_in(meta: ObjectMeta) -> str:
    if unknown := min((key for key in meta.annotations if key not in _OWN and _is_own(key)), default=""):
        return f"{quoted(unknown)} is an unknown annotation; did you mean {_nearest(unknown)}?"
    if SIZE in meta.labels and SIZE not in meta.annotations:
        return f"{SIZE} is a label, and must be an annotation"
    return ""


@cached(256)
def _nearest(key: str) -> str:
    return get_close_matches(key.lower(), _OWN, 1, 0)[0]


def _is_ours(scheduler: str, schedulers: Collection[str] | None) -> bool:
    """Another project's scheduler may be among several only to count its pods as demand. It sees to its own gangs."""
    if schedulers is not None and (len(schedulers) == 1 or scheduler not in schedulers):
        return scheduler in schedulers
    return scheduler not in _GANG_SCHEDULERS


def _is_named(origin: Origin, kinds: frozenset[str]) -> bool:
    if origin.kind is JOB_SETS and TRAIN_JOB in kinds:
        return True
    return origin.kind is not JOBS and origin.kind.name in kinds
