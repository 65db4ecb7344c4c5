"""The objects that Kubernetes' controllers make from a workload."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import pairwise

from msgspec.structs import replace

from quota.objects.decode import ObjectError
from quota.objects.kinds import CLAIMS, JOBS, PODS, REPLICA_SETS
from quota.objects.meta import Object, ObjectMeta
from quota.objects.pod import ClaimTemplate, Pod, PodTemplate
from quota.objects.quotas import ResourceQuota
from quota.objects.storage import PersistentVolumeClaim
from quota.objects.workloads import CronJob, Workload, WorkloadSpec
from quota.resourcequota.lister import namespace_of
from quota.resourcequota.scopes import ScopeError, scopes_of


@dataclass(frozen=True)
class Expansion:
    """What one object leads to. Replicas are described, and made only when asked for."""

    source: Object
    owners: tuple[Object, ...]
    """The objects that must exist before any pod can, the source first."""
    template: PodTemplate | None = None
    ordinals: range = range(1)
    """One for each pod that is wanted at once."""
    claim_templates: tuple[PersistentVolumeClaim, ...] = ()

    def pod_name(self, ordinal: int) -> str:
        name = self.source.metadata.name
        return name if isinstance(self.source, Pod) else f"{name}-{ordinal}"

    def pod(self, template: PodTemplate, ordinal: int) -> Pod:
        metadata = self._named(template.metadata, self.pod_name(ordinal))
        return Pod(api_version=PODS.api_version, kind=PODS.name, metadata=metadata, spec=template.spec)

    def claims(self, ordinal: int) -> list[PersistentVolumeClaim]:
        """A StatefulSet's claims for one pod, which are made before it."""
        pod = self.pod_name(ordinal)
        return [self._claim(template, f"{template.metadata.name}-{pod}") for template in self.claim_templates]

    def ephemeral_claims(self, pod: Pod) -> list[PersistentVolumeClaim]:
        """The claims that are made after a pod. Records keep no volume names, so they are numbered."""
        return [
            self._claim(volume.ephemeral.volume_claim_template, f"{pod.metadata.name}-volume-{index}")
            for index, volume in enumerate(pod.spec.volumes)
            if volume.ephemeral
        ]

    def runs(self, existing_claims: Collection[str]) -> Iterator[range]:
        """The ordinals, in runs of replicas that are alike in which of their claims exist already."""
        stems = {f"{one.metadata.name}-{self.source.metadata.name}" for one in self.claim_templates}
        edges = {self.ordinals.start, self.ordinals.stop}
        for name in existing_claims:
            stem, _, number = name.rpartition("-")
            if stem in stems and number.isdecimal() and len(number) <= 10 and int(number) in self.ordinals:
                edges |= {int(number), int(number) + 1}
        return (range(start, stop) for start, stop in pairwise(sorted(edges)))

    def _claim(self, template: PersistentVolumeClaim | ClaimTemplate, name: str) -> PersistentVolumeClaim:
        metadata = self._named(template.metadata, name)
        return PersistentVolumeClaim(
            api_version=CLAIMS.api_version, kind=CLAIMS.name, metadata=metadata, spec=template.spec
        )

    def _named(self, metadata: ObjectMeta, name: str) -> ObjectMeta:
        return replace(metadata, name=name, namespace=namespace_of(self.source), uid="")


def expand(item: Object) -> Expansion:
    """A CronJob stands for one run. A DaemonSet, whose pods depend on the nodes, stands for itself alone."""

    def child(api_version: str, kind: str) -> Object:
        return Object(api_version=api_version, kind=kind, metadata=item.metadata)

    match item:
        case Pod():
            return Expansion(item, (), PodTemplate(metadata=item.metadata, spec=item.spec))
        case CronJob(spec=cron):
            job = cron.job_template.spec
            if cron.suspend:
                return Expansion(item, (item,), job.template, range(0))
            return Expansion(item, (item, child(JOBS.api_version, JOBS.name)), job.template, _job_pods(job))
        case Workload(kind="Job", spec=spec):
            return Expansion(item, (item,), spec.template, _job_pods(spec))
        case Workload(kind="Deployment", spec=spec):
            if spec.paused:
                return Expansion(item, (item,), spec.template, range(0))
            owners = item, child(REPLICA_SETS.api_version, REPLICA_SETS.name)
            return Expansion(item, owners, spec.template, range(_count("replicas", spec.replicas)))
        case Workload(kind="StatefulSet", spec=spec):
            first = _count("ordinals.start", spec.ordinals.start)
            ordinals = range(first, first + _count("replicas", spec.replicas))
            owners = item, child("apps/v1", "ControllerRevision")
            return Expansion(item, owners, spec.template, ordinals, spec.volume_claim_templates)
        case Workload(kind="ReplicaSet" | "ReplicationController", spec=spec):
            return Expansion(item, (item,), spec.template, range(_count("replicas", spec.replicas)))
    return Expansion(item, (item,))


def validate(item: Object) -> None:
    """Raise `ObjectError` for an object that no dry run can follow, whatever the cluster."""
    expand(item)
    try:
        if isinstance(item, ResourceQuota):
            scopes_of(item)
    except ScopeError as error:
        raise ObjectError(str(error)) from None


def _job_pods(spec: WorkloadSpec) -> range:
    at_once = _count("parallelism", spec.parallelism)
    if spec.completions is not None:
        at_once = min(at_once, _count("completions", spec.completions))
    return range(0 if spec.suspend else at_once)


def _count(field: str, given: int | None) -> int:
    if given is not None and not 0 <= given < 2**31:
        raise ObjectError(f"{field}: expected a number from 0 to {2**31 - 1}, got {given}")
    return 1 if given is None else given
