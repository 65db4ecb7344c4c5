"""What a plan leads to that a dry run does not charge, where that may matter."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from quota.objects.pod_sets.table import workload_kind
from quota.resourcequota.dryrun.plan import Change, Plan
from quota.resourcequota.lister import namespace_of
from quota.resourcequota.registry import Configuration
from quota.resourcequota.usage import QuotaUsage, counted_resources


def uncounted(plan: Plan, usages: Sequence[QuotaUsage]) -> Iterator[str]:
    item, entry = plan.source, workload_kind(plan.source)
    templates = [each.template for each in plan.expansions if each.template and each.ordinals]
    if any(each.spec.resource_claims for each in templates):
        yield "its pods have resourceClaims, and devices are not predicted"
    also = entry.also_creates if entry and templates else ()
    is_device_claim = item.kind == "ResourceClaim" and plan.change is Change.CREATE
    for usage in usages if also or is_device_claim else ():
        quota = usage.quota
        if namespace_of(quota) != namespace_of(item):
            continue
        if counted := sorted(counted_resources(quota.spec.hard, Configuration()).intersection(also)):
            what = ", ".join(counted)
            yield f"ResourceQuota {quota.metadata.name} counts {what}, of which its operator may create some"
        if is_device_claim and any(name.endswith("/devices") for name in usage.unknown):
            yield f"ResourceQuota {quota.metadata.name} limits devices, which are not counted"
