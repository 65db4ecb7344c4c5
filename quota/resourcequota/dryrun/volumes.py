"""The PersistentVolumeClaims that new pods name, and that nothing is known to create."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from quota.objects.kinds import CLAIMS
from quota.objects.pod_sets.table import workload_kind
from quota.resourcequota.dryrun.expansion import Expansion, split_ordinal
from quota.resourcequota.dryrun.plan import Plan
from quota.resourcequota.lister import Lister, namespace_of, records


class Missing(NamedTuple):
    claims: list[str]
    is_certain: bool


class Claims:
    """Those that would exist once the plans have been applied."""

    def __init__(self, lister: Lister, plans: Sequence[Plan], is_complete: bool) -> None:
        """Without `is_complete`, a claim that the lister lacks may exist all the same."""
        self._lister, self._is_complete = lister, is_complete
        self._existing: dict[str, set[str] | None] = {}
        self._given = {
            (namespace_of(plan.source), plan.source.metadata.name)
            for plan in plans
            if plan.source.kind == CLAIMS.name
        }
        self._of_sets = {
            (
                namespace_of(each.source),
                f"{template.metadata.name}-{each.source.metadata.name}",
            ): each.ordinals
            for plan in plans
            for each in plan.expansions
            for template in each.claim_templates
        }
        """By a StatefulSet's namespace and its claims' name without the ordinal."""

    def missing(self, pods: Expansion) -> Missing:
        namespace, entry = namespace_of(pods.source), workload_kind(pods.source)
        volumes = pods.template.spec.volumes if pods.template else ()
        named = {each.persistent_volume_claim.claim_name for each in volumes if each.persistent_volume_claim}
        # A StatefulSet's claim template takes the place of the volume that has its name.
        named -= {each.metadata.name for each in pods.claim_templates}
        if not (named := {name for name in named if not self._is_given(namespace, name)}):
            return Missing([], True)
        existing = self._existing_in(namespace)
        may_make_them = pods.claim_templates or (entry and CLAIMS.resource in entry.also_creates)
        is_certain = self._is_complete and existing is not None and not may_make_them
        return Missing(sorted(named - (existing or set())), is_certain)

    def _is_given(self, namespace: str, name: str) -> bool:
        stem, ordinal = split_ordinal(name)
        return ordinal in self._of_sets.get((namespace, stem), ()) or (namespace, name) in self._given

    def _existing_in(self, namespace: str) -> set[str] | None:
        if namespace not in self._existing:
            claims = records(self._lister, CLAIMS, namespace)
            staying = {each.metadata.name for each in claims or () if not each.metadata.deletion_timestamp}
            self._existing[namespace] = None if claims is None else staying
        return self._existing[namespace]
