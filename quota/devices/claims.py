"""The claims and templates that are known, and which of them a pod's `resourceClaims` stand for."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from quota.elastic.engine import MOST_CLAIMS
from quota.objects import Pod
from quota.objects.devices import ResourceClaim, ResourceClaimTemplate

Key = tuple[str, str]
"""Namespace and name."""


class Use(NamedTuple):
    """One entry of a pod's `resourceClaims`."""

    claim: str
    """Empty until the pod's status names the claim that was made from the template."""
    template: str


def uses_of(pod: Pod) -> list[Use]:
    made = {each.name: each.resource_claim_name for each in pod.status.resource_claim_statuses[:MOST_CLAIMS]}
    return list(_uses(pod, made))


def _uses(pod: Pod, made: Mapping[str, str]) -> Iterator[Use]:
    named = set()
    for entry in pod.spec.resource_claims[:MOST_CLAIMS]:
        name = entry.resource_claim_name or made.get(entry.name, "")
        # A status that has the entry and names no claim says that none is needed.
        if name not in named and (name or entry.name not in made):
            yield Use(name, entry.resource_claim_template_name)
        if name:
            named.add(name)


def made_from(template: ResourceClaimTemplate) -> ResourceClaim:
    return ResourceClaim(spec=template.spec.spec)


def why_missing(use: Use) -> str:
    if use.claim:
        return f"ResourceClaim {use.claim} has not been seen"
    if use.template:
        return f"no claim has been made for it from ResourceClaimTemplate {use.template}"
    return "an entry of its resourceClaims names neither a claim nor a template"
