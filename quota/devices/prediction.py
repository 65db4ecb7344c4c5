"""The devices of pods that do not exist yet."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from quota.devices.claims import Key, Use, made_from, uses_of, why_missing
from quota.devices.classes import classes_requested
from quota.devices.inventory import Demand, Inventory
from quota.elastic import QuotaPod
from quota.objects import Object, Pod
from quota.objects.devices import ResourceClaim, ResourceClaimTemplate
from quota.steps import Steps


class DevicePrediction:
    """For one run over some objects, whose claims and templates come before the stored ones."""

    def __init__(self, inventory: Inventory, objects: Iterable[Object]) -> None:
        self._inventory = inventory
        self._claims: dict[Key, ResourceClaim] = {}
        self._templates: dict[Key, ResourceClaimTemplate] = {}
        self._used: set[Key] = set()
        for each in objects:
            key = each.metadata.namespace or "default", each.metadata.name
            if isinstance(each, ResourceClaim) and key not in inventory.claims:
                self._claims[key] = each
            elif isinstance(each, ResourceClaimTemplate):
                self._templates[key] = each

    def applied_to(self, pod: QuotaPod, record: Pod, count: int) -> Steps[tuple[QuotaPod, list[str]]]:
        """The pod that stands for `count` replicas, with its devices, and what could not be predicted."""
        if not (record.spec.resource_claims or classes_requested(pod.requests)):
            return pod, []
        inventory, demand, unchecked = self._inventory, Demand(), list[str]()
        for use in uses_of(record):
            unchecked += self._add(demand, pod.namespace, use, count)
            yield
        if unknown := inventory.obstacle or demand.unknown:
            unchecked.append(f"its pods' devices cannot be counted: {unknown}")
        pod = inventory.with_demand(pod, demand)
        for resource in pod.requests:
            if why := inventory.supply.totals.uncounted.get(resource):
                unchecked.append(f"it is not known how many {resource} there are: {why}")
        return replace(pod, unknown_devices=""), unchecked

    def _add(self, demand: Demand, namespace: str, use: Use, count: int) -> Iterator[str]:
        inventory, key = self._inventory, (namespace, use.claim or use.template)
        if use.claim:
            claim = self._claims.get(key) or inventory.claims.get(key)
        elif template := self._templates.get(key) or inventory.templates.get(key):
            claim = made_from(template)
        else:
            demand.unknown = (
                f"ResourceClaimTemplate {key[1]} has not been seen" if key[1] else why_missing(use)
            )
            return
        if claim is None:
            demand.unknown = why_missing(use)
            return
        sharers = inventory.sharers.get(key) if use.claim else None
        is_in_use = sharers is not None and sharers.is_open
        inventory.add_claim(demand, claim, not is_in_use, is_in_use)
        if is_in_use:
            return
        if use.claim and (count > 1 or key in self._used):
            yield f"its pods share ResourceClaim {use.claim}, and were counted as if each had its own"
        if use.claim:
            self._used.add(key)
        devices = claim.spec.devices
        if modes := {
            it.allocation_mode for each in devices.requests for it in each.alternatives if not it.most
        }:
            yield f"its pods' claims have the allocationMode {min(modes)!r}, which is neither ExactCount nor All"
        if any(len(each.alternatives) > 1 for each in devices.requests):
            yield "its pods' claims have firstAvailable, and were counted as if they took every alternative"
        if devices.constraints or any(it.selectors for each in devices.requests for it in each.alternatives):
            yield "its pods' claims have selectors or constraints, which were ignored"
