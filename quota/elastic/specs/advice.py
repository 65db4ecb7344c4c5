"""What is valid, but is unlikely to do what its author meant."""

from __future__ import annotations

from collections.abc import Iterator
from difflib import get_close_matches
from typing import cast

from quota.elastic.admission.admit import check_alone
from quota.elastic.model.budget import LONGEST_DAYS, allowance
from quota.elastic.model.days import DAY
from quota.elastic.model.pod import PodInfo
from quota.elastic.model.spec import resources_named
from quota.elastic.sharing.account import UNLIMITED
from quota.elastic.sharing.guarantee import ALWAYS_REQUESTED, names_in_min
from quota.elastic.sharing.quota_info import QuotaInfo
from quota.elastic.state.figures import capacity_of
from quota.elastic.state.quota_state import QuotaState
from quota.resources import counts_bytes, to_quantity

_NEVER_REQUESTED = ("requests.", "limits.", "count/")


def on_offer(state: QuotaState) -> list[str]:
    """The plain resources that the cluster has some of."""
    pools = state.tree.roots[""].accounts.items()
    return sorted(name for name, pool in pools if capacity_of(pool) and state.flavors.plain(name) == name)


def _why_unaskable(plain: str) -> str:
    if plain == "pods" or plain.startswith(_NEVER_REQUESTED):
        return "no pod asks for this; name resources as a container's requests do"
    if "/" not in plain and plain != "cpu" and not counts_bytes(plain):
        return "no pod can ask for this; a device has a vendor, as in nvidia.com/gpu"
    return ""


def _about_name(plain: str, offered: list[str]) -> str:
    """A resource that is like none on offer may be that of nodes to come. Device classes have advice of their own."""
    if (why := _why_unaskable(plain)) or plain in offered or "resource.kubernetes.io/" in plain:
        return why
    near = get_close_matches(plain, offered, 1, 0.9) if "/" in plain else ()
    return f"no node has {plain}; did you mean {near[0]}?" if near else ""


def about_group(state: QuotaState, group: QuotaInfo, offered: list[str]) -> Iterator[str]:
    spec = group.spec
    for field, resources in (("min", spec.min), ("budget.hours", spec.budget.hours if spec.budget else ())):
        for resource in resources:
            if resource not in spec.max and (mistake := _about_name(state.flavors.plain(resource), offered)):
                yield f"spec.{field}.{resource}: {mistake}"
    if not group.max:
        yield "spec.max names no resource, so nothing limits the group"
    for resource in spec.max:
        plain = state.flavors.plain(resource)
        if mistake := _about_name(plain, offered):
            yield f"spec.max.{resource}: {mistake}"
        elif counts_bytes(resource) and 0 < spec.max.amounts[resource] < 2**20:
            yield f"spec.max.{resource}: {spec.max[resource]} is in bytes; for more, add a suffix such as Gi"
        elif group.shares and spec.max.amounts[resource] > group.max.get(plain, UNLIMITED):
            yield f"spec.max.{resource}: {spec.max[resource]} is out of reach, as its max of {plain} is lower"
        elif group.parent and spec.max.amounts[resource] > group.parent.max.get(
            resource, group.max[resource]
        ):
            yield f"spec.max.{resource}: {spec.max[resource]} is out of reach, as its parent's max is lower"
    for plain in sorted({state.flavors.plain(each) for each in spec.max} - group.stated_max.keys()):
        is_device = group.shares and "/" in plain
        if is_device and plain not in spec.shared_weight and not group.accounts[plain].min:
            weight = to_quantity(plain, group.accounts[plain].stated_weight)
            yield f"its weight for all {plain} is only {weight}, from its max of a flavor; state a weight or a max"
    if group.shares:
        yield from _about_uncounted(state, group)
        yield from _about_borrowed(group)
    if group.shares and (idle := sorted(spec.shared_weight.keys() - group.max.keys())):
        field = "spec.weight" if spec.is_quota_group else "shared-weight"
        yield f"{field} names {', '.join(idle)}, which no max does, so that weight is ignored"
    for resource, limit in spec.lending_limit.amounts.items() if group.shares else ():
        if (
            limit > (guarantee := group.accounts[resource].min if resource in group.max else 0)
            or not guarantee
        ):
            yield f"spec.lendingLimit.{resource}: it has no effect, as the min is {to_quantity(resource, guarantee)}"
    yield from _about_budget(group)
    yield from _about_escaping_budgets(group)
    yield from _about_selected(state, group)
    if spec.tree and not any(top.tree == spec.tree for top in state.tree.tree_tops.values()):
        yield f"tree {spec.tree} has no group with is-root and total-resource, so it has no capacity"


def _about_budget(group: QuotaInfo) -> Iterator[str]:
    if not (group.shares and (budget := group.spec.budget)):
        return
    seconds = DAY * LONGEST_DAYS.get(budget.period, 0)
    for resource in budget.hours:
        if account := group.accounts.get(resource):
            field, ceiling = f"spec.budget.hours.{resource}", account.max
            if ceiling <= max(account.min, account.plain.min if account.plain else 0):
                yield f"{field}: it has no effect, as a budget stops nothing within the min, and the max is no higher"
            elif ceiling < UNLIMITED and 0 < ceiling * seconds < allowance(budget, resource):
                yield f"{field}: it is out of reach, as the max cannot use that much in a {budget.period.lower()}"
            elif 0 < (millis := budget.hours[resource].milli_value) < 100:
                yield f"{field}: it is only {millis / 1000} hours; the suffix m is for thousandths, not minutes"


def _about_escaping_budgets(group: QuotaInfo) -> Iterator[str]:
    """That cpu and memory go with a guarantee of devices is as expected. The reverse is not."""
    guaranteed = [name for name in ALWAYS_REQUESTED if group.min.amounts.get(name)]
    for owner in group.lineage() if group.shares and guaranteed else ():
        for resource in owner.spec.budget.hours if owner.spec.budget else ():
            account = group.accounts.get(resource.partition("@")[0])
            if account and "/" in resource and not names_in_min(group, account):
                yield (
                    f"spec.min: {owner.name}'s budget for {resource} stops no pod within this min of "
                    f"{' and '.join(guaranteed)}; name {account.resource} in it too, if only with 0"
                )


def _about_selected(state: QuotaState, group: QuotaInfo) -> Iterator[str]:
    """A group that lists a namespace means to have it. Between two selectors only age decides, which files lack."""
    membership = state.membership
    for namespace in sorted(membership.namespaces.selected_by(group.spec.namespace_selector)):
        if (home := membership.home(namespace)) != group.name and membership.is_selected(namespace):
            yield f"spec.namespaceSelector: {home} also selects {namespace}; in a cluster the older group has it"


def _about_uncounted(state: QuotaState, group: QuotaInfo) -> Iterator[str]:
    """It is said once, of the top-level group: those below count what its max names."""
    if group.parent is not group.root:
        return
    for resource, other in first_guaranteed(state).get(group.tree, {}).items():
        if resource not in group.max:
            yield (
                f"spec.max omits {resource}, which {other} is guaranteed, so nothing limits the group's use of it, "
                "and reclaim may evict its pods for it"
            )


def first_guaranteed(state: QuotaState) -> dict[str, dict[str, str]]:
    """By tree and resource, the first group that has a min of it."""
    if first_guaranteed not in state.memo:
        found: dict[str, dict[str, str]] = {}
        for group in state.tree:
            for resource in map(state.flavors.plain, _guaranteed(group)):
                found.setdefault(group.tree, {}).setdefault(resource, group.name)
        state.memo[first_guaranteed] = found
    return cast("dict[str, dict[str, str]]", state.memo[first_guaranteed])


def _guaranteed(group: QuotaInfo) -> list[str]:
    return sorted(resource for resource, account in group.accounts.items() if account.min)


def _about_borrowed(group: QuotaInfo) -> Iterator[str]:
    """A pod needs all that it asks for, so a guarantee of GPUs is only as good as that of the cpu beside them.

    A min of zero for a device is taken as meant. A group with no min at all lives on its parent's, if any.
    """
    guaranteed = ", ".join(each for each in _guaranteed(group) if each in group.spec.min)
    borrowed = [
        resource
        for resource, ceiling in sorted(group.max.items())
        if ceiling
        and not _why_unaskable(resource)
        and not (group.accounts[resource].min or group.accounts[resource].plain)
        and (resource in ALWAYS_REQUESTED or resource not in group.min)
    ]
    if not (guaranteed and borrowed):
        return
    names = ", ".join(borrowed)
    verb = "has no" if any(resource in group.spec.min for resource in borrowed) else "omits"
    shelter = next((each for each in group.lineage() if set(borrowed) <= set(_guaranteed(each))), None)
    rivals = f"other groups under {shelter.name}" if shelter else "other groups"
    yield (
        f"spec.min {verb} {names}, so its guarantee of {guaranteed} rests on borrowed {names}: "
        f"its pods may wait or be evicted for {rivals}, non-preemptible or not"
    )


def about_pod(state: QuotaState, info: PodInfo) -> Iterator[str]:
    pod, group = info.pod, state.groups[info.group]
    if pod.quota and pod.quota not in state.groups:
        yield f"it names the group {pod.quota}, which does not exist; in a cluster it would wait"
    elif not info.is_assigned and (decision := check_alone(state, info)).reason.never:
        yield decision.message
    elif pod.non_preemptible and group.shares:
        unsafe = [
            account.resource
            for account, _ in group.charges(info.charge)
            if account.resource not in group.min and not account.plain
        ]
        if unsafe:
            yield f"it is non-preemptible, but the min of {group.name} omits {', '.join(unsafe)}: reclaim may evict it"


def about_capacity(state: QuotaState) -> Iterator[str]:
    if state.stated_capacity is None and not state.nodes.nodes:
        return
    named = {name for group in state.tree for name in resources_named(group.spec)}
    for resource, pool in sorted(state.tree.roots[""].accounts.items()):
        # Every group counts each flavor of its resources, though most flavors have only some of them.
        is_flavored = state.flavors.plain(resource) != resource
        if is_flavored and (resource not in named or capacity_of(pool) is None):
            continue
        tops = [group for group in state.tree if group.shares and resource in group.max]
        mins = sum(account.min for group in tops if (account := group.accounts[resource]).parent is pool)
        is_counted = any(group.accounts[resource].root is pool for group in tops)
        if is_counted and capacity_of(pool) is None:
            yield f"no node lists {resource}, so it has no limit but the groups' maxes"
        elif is_counted and not pool.capacity:
            is_unlisted = (
                state.nodes.nodes and not is_flavored and not state.nodes.capacity.is_checked(resource)
            )
            is_stated = resource in (state.stated_capacity or ())
            but = "; in a cluster it has no limit but their maxes" if is_unlisted and not is_stated else ""
            yield f"the capacity has no {resource}, so the groups that count it get none{but}"
        elif mins > pool.capacity:
            total, capacity = to_quantity(resource, mins), to_quantity(resource, pool.capacity)
            yield f"the top-level mins for {resource} add up to {total}, more than the capacity of {capacity}"
