"""Which groups and workloads hold what a pod lacks."""

from __future__ import annotations

import heapq
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

from quota.elastic.explain.findings import MOST_NAMED, Holder, Owner, OwnerUse
from quota.elastic.model.charge import Charge
from quota.elastic.model.order import Order, order_of
from quota.elastic.model.pod import PodInfo, QuotaPod, workload_of
from quota.elastic.sharing.account import Account
from quota.elastic.sharing.quota_info import QuotaInfo
from quota.elastic.state.quota_state import QuotaState
from quota.steps import Steps, in_slices

OwnerOf = Callable[[QuotaPod], Owner]

_OTHER_GROUPS = 4
_WORTH_KEEPING = 500
"""The usage of a group with more pods than this is measured only once in the life of a `Holders`."""


@dataclass(slots=True)
class GroupUsage:
    """One group's own pods."""

    used: dict[str, list[OwnerUse]] = field(default_factory=dict)
    """By resource: the largest few workloads."""
    workloads: Counter[str] = field(default_factory=Counter)
    """By resource: how many use it."""
    on_dead_nodes: Counter[str] = field(default_factory=Counter)
    waiting: list[Order] = field(default_factory=list)
    """The order of each lone pod and each gang in the queue."""
    owned_waiting: dict[str, list[PodInfo]] = field(default_factory=dict)
    """The waiting pods that a pod owns, by its UID."""
    owning_started: set[str] = field(default_factory=set)
    """The UIDs of the pods that own one which has started."""


class Holders:
    def __init__(self, state: QuotaState, owner_of: OwnerOf) -> None:
        self._state, self.owner_of = state, owner_of
        self._usage: dict[str, GroupUsage] = {}

    def of(
        self, group: QuotaInfo, charge: Charge, resources: list[str]
    ) -> Steps[tuple[tuple[Holder, ...], list[QuotaInfo]]]:
        """Who holds these resources, which a pod of the group lacks; and the other groups among those."""
        holders, usages = [], dict[QuotaInfo, GroupUsage]()
        for resource in resources:
            others = yield from _rivals(self._state, group, resource, charge.amounts[resource])
            for each in (group, *others):
                if each not in usages:
                    usages[each] = yield from self.usage_of(each)
                holders.append(_holder(self._state, each, resource, usages[each]))
        return tuple(filter(None, holders)), [each for each in usages if each is not group]

    def usage_of(self, group: QuotaInfo) -> Steps[GroupUsage]:
        usage = self._usage.get(group.name) or (yield from _measure_usage(self._state, group, self.owner_of))
        if len(group.pods) > _WORTH_KEEPING:
            self._usage[group.name] = usage
        return usage


def _measure_usage(state: QuotaState, group: QuotaInfo, owner_of: OwnerOf) -> Steps[GroupUsage]:
    usage, counted = GroupUsage(), set[str]()
    used: dict[str, Counter[Owner]] = {}
    pods: dict[str, Counter[Owner]] = {}
    for infos in in_slices(list(group.pods.values()), 128):
        for info in infos:
            _note_owner(usage, info)
            if info.is_assigned:
                owner = owner_of(info.pod)
                if not state.nodes.is_ready(info.pod.node_name):
                    usage.on_dead_nodes.update(info.charge.amounts)
                for resource, amount in info.charge.amounts.items():
                    if resource not in used:
                        used[resource], pods[resource] = Counter(), Counter()
                    if amount:
                        used[resource][owner] += amount
                        pods[resource][owner] += 1
            elif info.is_demand and (order := order_in_queue(state, info))[2] not in counted:
                usage.waiting.append(order)
                counted.add(order[2])
        yield
    for resource, amounts in used.items():
        largest: list[Owner] = []
        for owners in in_slices(list(amounts)):
            largest = heapq.nlargest(MOST_NAMED, [*largest, *owners], key=amounts.__getitem__)
            yield
        usage.used[resource] = [OwnerUse(each, pods[resource][each], amounts[each]) for each in largest]
        usage.workloads[resource] = len(amounts)
    return usage


def order_in_queue(state: QuotaState, info: PodInfo) -> Order:
    """The pod's own, or that of the gang that it waits with."""
    gang = state.gangs.unless_whole(info.pod)
    return gang.workload.order if gang and gang.workload else order_of(info.pod)


def _note_owner(usage: GroupUsage, info: PodInfo) -> None:
    if info.pod.owner and info.pod.owner.kind == "Pod":
        if info.is_assigned:
            usage.owning_started.add(workload_of(info.pod))
        elif info.is_demand:
            usage.owned_waiting.setdefault(workload_of(info.pod), []).append(info)


def own_use(state: QuotaState, group: QuotaInfo, account: Account) -> tuple[int, int]:
    """What the group's own pods use, without its descendants'; and the non-preemptible part of that."""
    below = [
        each
        for child in state.tree.children(group.name)
        if (each := child.accounts.get(account.resource)) and each.parent is account
    ]
    return (
        account.used - sum(each.used for each in below),
        account.non_preemptible_used - sum(each.non_preemptible_used for each in below),
    )


def _rivals(state: QuotaState, group: QuotaInfo, resource: str, amount: int) -> Steps[list[QuotaInfo]]:
    """The other groups whose use matters most: those furthest past their min, within the limit that binds."""
    own = group.accounts.get(resource)
    if own is None or (not own.path and own.used + amount > own.max):
        return []
    scope = own.root
    for level in own.path:
        if level.used + amount > level.max and level.runtime_at_least(level.max):
            scope = level
            break
    if scope is own:
        return []
    found: list[tuple[int, str, QuotaInfo]] = []
    for groups in in_slices(state.tree.descendants(scope.name) if scope.parent else list(state.tree)):
        found += [
            (account.min - account.used, each.name, each)
            for each in groups
            if each.pods
            and each is not group
            and (account := each.accounts.get(resource))
            and account.used
            and account.root is scope.root
        ]
        found = heapq.nsmallest(_OTHER_GROUPS, found)
        yield
    return [each for _, _, each in found]


def _holder(state: QuotaState, group: QuotaInfo, resource: str, usage: GroupUsage) -> Holder | None:
    account = group.accounts.get(resource)
    if account is None or not (used := own_use(state, group, account)[0]):
        return None
    largest = tuple(usage.used.get(resource, ()))
    return Holder(
        group=group.name,
        resource=resource,
        used=used,
        over_runtime=max(0, account.used - account.runtime()) if account.path else 0,
        on_dead_nodes=usage.on_dead_nodes[resource],
        workloads=largest,
        other_workloads=usage.workloads[resource] - len(largest),
    )
