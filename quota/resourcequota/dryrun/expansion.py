"""The pods and claims that a controller makes for one pod set."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import pairwise

from msgspec.structs import replace

from quota.objects.kinds import CLAIMS, PODS
from quota.objects.meta import Object, ObjectMeta
from quota.objects.pod import ClaimTemplate, Pod, PodTemplate
from quota.objects.rollout import Rollout
from quota.objects.storage import PersistentVolumeClaim
from quota.resourcequota.lister import namespace_of


@dataclass(frozen=True)
class Expansion:
    """Replicas are described, and made only when asked for. With no template it stands for the source alone."""

    source: Object
    template: PodTemplate | None = None
    ordinals: range = range(1)
    """One for each pod that would be created."""
    claim_templates: tuple[PersistentVolumeClaim, ...] = ()
    pod_set: str = ""
    rollout: Rollout | None = None
    replaced: tuple[Pod, ...] = ()
    """The pods that the rollout removes as new ones start, in that order."""

    def pod_name(self, ordinal: int) -> str:
        name = self.source.metadata.name
        if isinstance(self.source, Pod):
            return name
        return f"{name}-{self.pod_set}-{ordinal}" if self.pod_set else f"{name}-{ordinal}"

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

    def runs(self, ordinals: range, existing_claims: Collection[str]) -> Iterator[range]:
        """These ordinals, in runs of replicas that are alike in which of their claims exist already."""
        stems = {f"{one.metadata.name}-{self.source.metadata.name}" for one in self.claim_templates}
        edges = {ordinals.start, ordinals.stop}
        for name in existing_claims:
            stem, ordinal = split_ordinal(name)
            if stem in stems and ordinal in ordinals:
                edges |= {ordinal, ordinal + 1}
        return (range(start, stop) for start, stop in pairwise(sorted(edges)))

    def _claim(self, template: PersistentVolumeClaim | ClaimTemplate, name: str) -> PersistentVolumeClaim:
        metadata = self._named(template.metadata, name)
        return PersistentVolumeClaim(
            api_version=CLAIMS.api_version, kind=CLAIMS.name, metadata=metadata, spec=template.spec
        )

    def _named(self, metadata: ObjectMeta, name: str) -> ObjectMeta:
        return replace(metadata, name=name, namespace=namespace_of(self.source), uid="")


def split_ordinal(name: str) -> tuple[str, int]:
    """`data-db-3` gives `data-db` and 3. A name that does not end in an ordinal gets -1, which no replica has."""
    stem, _, number = name.rpartition("-")
    return stem, int(number) if number.isdecimal() and len(number) <= 10 else -1
