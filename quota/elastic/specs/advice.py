"""What is valid, but is unlikely to do what its author meant."""

from __future__ import annotations

from collections.abc import Iterator

from quota.elastic.admission.admit import check_alone
from quota.elastic.model.pod import PodInfo
from quota.elastic.sharing.quota_info import QuotaInfo
from quota.elastic.state.quota_state import QuotaState
from quota.resources import counts_bytes, to_quantity

_NEVER_REQUESTED = ("requests.", "limits.", "count/")


def about_group(state: QuotaState, group: QuotaInfo) -> Iterator[str]:
    spec = group.spec
    if not group.max:
        yield "spec.max names no resource, so nothing limits the group"
    for resource in spec.max:
        if resource == "pods" or resource.startswith(_NEVER_REQUESTED):
            yield f"spec.max.{resource}: no pod asks for this; name resources as a container's requests do"
        elif "/" not in resource and resource != "cpu" and not counts_bytes(resource):
            yield f"spec.max.{resource}: no pod can ask for this; a device has a vendor, as in nvidia.com/gpu"
        elif counts_bytes(resource) and 0 < spec.max.amounts[resource] < 2**20:
            yield f"spec.max.{resource}: {spec.max[resource]} is in bytes; for more, add a suffix such as Gi"
        elif group.parent and spec.max.amounts[resource] > group.parent.max.get(
            resource, group.max[resource]
        ):
            yield f"spec.max.{resource}: {spec.max[resource]} is out of reach, as its parent's max is lower"
    if spec.min and not spec.is_parent and (omitted := sorted(group.max.keys() - spec.min.keys())):
        yield f"spec.min omits {', '.join(omitted)}, so no use of it is safe from reclaim, non-preemptible or not"
    if not spec.shared_weight.is_zero() and (omitted := sorted(spec.max.keys() - spec.shared_weight.keys())):
        yield f"shared-weight omits {', '.join(omitted)}, so the group never borrows it"
    if spec.tree and not any(top.tree == spec.tree for top in state.tree.tree_tops.values()):
        yield f"tree {spec.tree} has no group with is-root and total-resource, so it has no capacity"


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
            if account.resource not in group.spec.min
        ]
        if unsafe:
            yield f"it is non-preemptible, but the min of {group.name} omits {', '.join(unsafe)}: reclaim may evict it"


def about_capacity(state: QuotaState) -> Iterator[str]:
    if state.stated_capacity is None and not state.nodes.nodes:
        return
    for resource, pool in sorted(state.tree.roots[""].accounts.items()):
        tops = [group for group in state.tree if group.shares and resource in group.max]
        mins = sum(account.min for group in tops if (account := group.accounts[resource]).parent is pool)
        if not pool.capacity and any(group.accounts[resource].root is pool for group in tops):
            yield f"the capacity has no {resource}, so the groups that count it get none"
        elif mins > pool.capacity:
            total, capacity = to_quantity(resource, mins), to_quantity(resource, pool.capacity)
            yield f"the top-level mins for {resource} add up to {total}, more than the capacity of {capacity}"
