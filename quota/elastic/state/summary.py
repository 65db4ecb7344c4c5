"""A group's figures at one moment, for people and programs to read."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

from quota.elastic.model.budget import Budget
from quota.elastic.model.flavor import Flavors
from quota.elastic.model.options import Options
from quota.elastic.sharing.account import UNLIMITED, Account
from quota.elastic.sharing.quota_info import QuotaInfo
from quota.elastic.state.figures import capacity_of, is_shown, uncounted_use
from quota.elastic.state.membership import own_namespace
from quota.objects.meta import LabelSelector
from quota.resources import NO_RESOURCES, ResourceList


@dataclass(frozen=True, slots=True)
class PodSummary:
    is_assigned: bool
    resource: ResourceList


@dataclass(frozen=True, kw_only=True, slots=True)
class QuotaInfoSummary:
    """Limits list every resource that they name; totals leave out zeros.

    A flavor that the group neither names nor uses is left out. It has a min of zero, and the plain max.
    """

    name: str
    parent_name: str
    is_parent: bool
    runtime_version: int
    """Goes up whenever `runtime` differs from the last summary's."""
    allow_lent_resource: bool
    tree: str
    namespaces: tuple[str, ...]
    """Those that the group claims or is named after."""
    problem: str
    """Why the group cannot be placed. Its pods wait, and those that run come off the pool."""
    max: ResourceList
    min: ResourceList
    auto_scale_min: ResourceList
    used: ResourceList
    non_preemptible_used: ResourceList
    request: ResourceList
    non_preemptible_request: ResourceList
    child_request: ResourceList
    shared_weight: ResourceList
    runtime: ResourceList
    """The group's share now. For the root it is the pool, and `max` is the capacity."""
    allocated: ResourceList
    guaranteed: ResourceList
    pod_cache: Mapping[str, PodSummary]
    """By `namespace/name`; empty unless it was asked for."""
    effective_min: ResourceList = NO_RESOURCES
    """What reclaim protects and claims by: min, scaled from the top only where the pool cannot cover the mins."""
    uncounted_used: ResourceList = NO_RESOURCES
    """What the group's own pods use of resources that it does not count. It is in no group's `used`."""
    no_ceiling: tuple[str, ...] = ()
    """Resources that are counted although `max` leaves them out. For the root, those whose capacity has no limit."""
    warning: str = ""
    """The first thing that is wrong with the group's object. An earlier spec may be in force in its place."""
    lending_limit: ResourceList = NO_RESOURCES
    reserve_after: float | None = None
    """Seconds, where the group's own spec sets it."""
    namespace_selector: LabelSelector | None = None
    min_runtime: float | None = None
    """Seconds, where the group's own spec sets it."""
    budget: Budget | None = None
    budget_used_hours: Mapping[str, float] = field(default_factory=dict)
    """Of each resource that the budget names, in the period that is under way."""


def summarise(
    group: QuotaInfo,
    options: Options,
    include_pods: bool,
    warning: str,
    flavors: Flavors,
    budget_used_hours: Mapping[str, float],
) -> QuotaInfoSummary:
    spec, is_root = group.spec, group.parent is None
    counted = [account for account in group.accounts.values() if is_root or account.parent]
    hidden = {it.resource for it in counted if not is_shown(flavors, group, it)}
    counted = [account for account in counted if account.resource not in hidden]
    guarantees = [account for account in counted if account.resource in group.min]
    if is_root:
        ceilings = {account.resource: account.capacity for account in counted if capacity_of(account)}
        no_ceiling = [account.resource for account in counted if capacity_of(account) is None]
        runtime = {resource: group.accounts[resource].runtime() for resource in ceilings}
    else:
        maxes = {resource: amount for resource, amount in group.max.items() if resource not in hidden}
        ceilings = {resource: amount for resource, amount in maxes.items() if amount != UNLIMITED}
        no_ceiling = [resource for resource in maxes if resource not in ceilings]
        runtime = {account.resource: account.runtime() for account in counted} if group.shares else ceilings
    if runtime != group.last_runtime:
        group.last_runtime = runtime
        group.runtime_version += 1

    def each(accounts: Iterable[Account], amount: Callable[[Account], int]) -> ResourceList:
        return ResourceList.from_amounts({account.resource: amount(account) for account in accounts})

    def total(name: str) -> ResourceList:
        amounts = {account.resource: amount for account in counted if (amount := getattr(account, name))}
        return ResourceList.from_amounts(amounts)

    named_after = () if spec.name in spec.namespaces else own_namespace(spec)
    return QuotaInfoSummary(
        name=group.name,
        parent_name="" if is_root else spec.parent,
        is_parent=group.is_parent,
        runtime_version=group.runtime_version,
        allow_lent_resource=spec.allow_lent_resource and not options.guarantee_usage,
        tree=group.tree,
        namespaces=(*named_after, *spec.namespaces),
        problem=group.placement_error,
        max=spec.max if group.placement_error else ResourceList.from_amounts(ceilings),
        min=spec.min if group.placement_error else each(guarantees, lambda account: account.min),
        auto_scale_min=each(guarantees, lambda account: account.scaled_min(options.scale_min)),
        used=total("used"),
        non_preemptible_used=total("non_preemptible_used"),
        request=total("request"),
        non_preemptible_request=total("non_preemptible_request"),
        child_request=total("child_request"),
        shared_weight=each(counted if group.shares else (), lambda account: account.stated_weight),
        runtime=ResourceList.from_amounts(runtime),
        allocated=total("allocated"),
        guaranteed=total("guaranteed"),
        pod_cache={
            info.pod.key: PodSummary(info.is_assigned, info.pod.requests)
            for info in (group.pods.values() if include_pods else ())
        },
        effective_min=each(
            guarantees if group.shares else (), lambda account: account.effective_min(options.scale_min)
        ),
        uncounted_used=ResourceList.from_amounts(uncounted_use(group)),
        no_ceiling=tuple(sorted(no_ceiling)),
        warning=warning,
        lending_limit=spec.lending_limit,
        reserve_after=spec.reserve_after,
        min_runtime=spec.min_runtime,
        namespace_selector=spec.namespace_selector,
        budget=spec.budget,
        budget_used_hours=budget_used_hours,
    )
