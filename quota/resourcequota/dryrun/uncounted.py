"""What a plan leads to that a dry run does not charge, where that may matter."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence

from quota.objects import Pod, pod_requests
from quota.objects.devices import AS_REQUEST, PER_CLASS, DeviceClass, ResourceClaim
from quota.objects.pod_sets.table import workload_kind
from quota.resourcequota.dryrun.plan import Change, Plan
from quota.resourcequota.evaluators.devices import CLAIM_COUNT
from quota.resourcequota.lister import namespace_of
from quota.resourcequota.registry import Configuration
from quota.resourcequota.usage import QuotaUsage, counted_resources


def uncounted(
    plan: Plan, usages: Sequence[QuotaUsage], classes: Collection[DeviceClass] = ()
) -> Iterator[str]:
    item, entry = plan.source, workload_kind(plan.source)
    templates = [each.template for each in plan.expansions if each.template and each.ordinals]
    also = entry.also_creates if entry and templates else ()
    makes_claims = (isinstance(item, ResourceClaim) and plan.change is Change.CREATE) or any(
        entry.resource_claim_template_name for each in templates for entry in each.spec.resource_claims
    )
    requested = (
        {name for each in templates for name in pod_requests(Pod(spec=each.spec))} if classes else set()
    )
    supplied = {name: each.metadata.name + PER_CLASS for each in classes for name in _extended_names(each)}
    for usage in usages if also or makes_claims or requested else ():
        quota = usage.quota
        if namespace_of(quota) != namespace_of(item):
            continue
        if counted := sorted(counted_resources(quota.spec.hard, Configuration()).intersection(also)):
            what = ", ".join(counted)
            yield f"ResourceQuota {quota.metadata.name} counts {what}, of which its operator may create some"
        for name, per_class in supplied.items():
            limits = f"ResourceQuota {quota.metadata.name} limits"
            if makes_claims and f"requests.{name}" in quota.spec.hard:
                yield f"{limits} requests.{name}, which Kubernetes may charge claims to after version 1.34"
            if name in requested and not quota.spec.hard.keys().isdisjoint((per_class, CLAIM_COUNT)):
                yield f"{limits} claims or their devices, and the scheduler may make a claim for {name}"


def _extended_names(device_class: DeviceClass) -> Iterator[str]:
    yield AS_REQUEST + device_class.metadata.name
    yield from filter(None, [device_class.spec.extended_resource_name])
