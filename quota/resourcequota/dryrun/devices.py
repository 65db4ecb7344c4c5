"""The ResourceClaims that are made for pods from templates, and go with them."""

from __future__ import annotations

from typing import TypeVar

from quota.objects.devices import ResourceClaim, ResourceClaimTemplate
from quota.objects.kinds import CLAIM_TEMPLATES, RESOURCE_CLAIMS, Kind
from quota.objects.meta import Object, ObjectMeta
from quota.objects.pod import Pod
from quota.resourcequota.lister import Lister, namespace_of, records

T = TypeVar("T", bound=Object)


class GeneratedClaims:
    def __init__(self, lister: Lister) -> None:
        self._lister = lister
        self._given: dict[tuple[str, str], ResourceClaimTemplate] = {}
        self._stored: dict[tuple[str, str], dict[str, Object]] = {}
        """By resource and namespace, and then by name."""

    def expect(self, item: Object) -> None:
        """A pod waits for its template, so one that is applied after the pod counts too."""
        if isinstance(item, ResourceClaimTemplate):
            self._given[namespace_of(item), item.metadata.name] = item

    def for_new(self, pod: Pod) -> list[ResourceClaim]:
        """A template that is not known makes none. The real names end in random letters."""
        namespace, claims = namespace_of(pod), []
        for entry in pod.spec.resource_claims:
            name = entry.resource_claim_template_name
            if template := self._given.get((namespace, name)) or self._find(CLAIM_TEMPLATES, namespace, name):
                metadata = ObjectMeta(name=f"{pod.metadata.name}-{entry.name}", namespace=namespace)
                kind = RESOURCE_CLAIMS
                claims.append(
                    ResourceClaim(
                        api_version=kind.api_version,
                        kind=kind.name,
                        metadata=metadata,
                        spec=template.spec.spec,
                    )
                )
        return claims

    def of_existing(self, pod: Pod) -> list[ResourceClaim]:
        names = (each.resource_claim_name for each in pod.status.resource_claim_statuses)
        return [claim for name in names if (claim := self._find(RESOURCE_CLAIMS, namespace_of(pod), name))]

    def _find(self, kind: Kind[T], namespace: str, name: str) -> T | None:
        if not name:
            return None
        if (key := (kind.resource, namespace)) not in self._stored:
            self._stored[key] = {
                each.metadata.name: each for each in records(self._lister, kind, namespace) or ()
            }
        found = self._stored[key].get(name)
        return found if isinstance(found, kind.record) else None
