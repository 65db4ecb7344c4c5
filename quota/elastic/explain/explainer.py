"""Finds out where a pod stands, and why."""

from __future__ import annotations

from dataclasses import replace

from quota.elastic.admission.node_choice import pool_lacks
from quota.elastic.admission.trial import Trial
from quota.elastic.explain.findings import Findings, Holder, PodStatus, Route, Share, Stage
from quota.elastic.explain.holders import GroupUsage, OwnerOf, holder, measure_usage, rivals
from quota.elastic.explain.idle_shares import idle_shares, would_backfill
from quota.elastic.explain.obstacles import obstacles, unsuited_nodes
from quota.elastic.explain.prospects import reclaim_prospects
from quota.elastic.explain.queue_place import queue_place
from quota.elastic.explain.remedies import find_remedies
from quota.elastic.model.decision import Reason
from quota.elastic.model.pod import PodInfo, PodState, QuotaPod
from quota.elastic.model.spec import DEFAULT
from quota.elastic.model.workload import Workload
from quota.elastic.queue.filter import Filter
from quota.elastic.reclaim.budgets import Budgets
from quota.elastic.reclaim.reclaimer import Reclaimer
from quota.elastic.sharing.account import UNLIMITED, Account
from quota.elastic.sharing.quota_info import QuotaInfo
from quota.elastic.state.figures import capacity_of
from quota.elastic.state.membership import own_namespace
from quota.elastic.state.quota_state import QuotaState
from quota.elastic.state.unmet import guarantors
from quota.objects import Pod
from quota.steps import Steps

_WORTH_KEEPING = 500
"""A pass over more pods than this is made once in an explainer's life."""


class Explainer:
    """Make a new one every few seconds: it remembers the pods of large groups."""

    def __init__(self, state: QuotaState, filter_: Filter, reclaimer: Reclaimer, owner_of: OwnerOf) -> None:
        self._state, self._filter, self._reclaimer, self._owner_of = state, filter_, reclaimer, owner_of
        self._usage: dict[str, GroupUsage] = {}

    def explain(
        self, pod: QuotaPod, record: Pod | None, budgets: Budgets, patience: float
    ) -> Steps[Findings]:
        """`record` tells what only the object does. Reclaim's search for victims gets `patience` steps."""
        state = self._state
        if state.options.queue:
            yield from self._reclaimer.queue.run(rounds=2)
        info = state.pods.infos.get(pod.uid) or state.record_for(pod)
        group = state.groups[info.group]
        found = Findings(
            pod=info.pod,
            status=self._status(info, record),
            decision=group.fits,
            path=tuple(each.name for each in group.lineage())[::-1],
            route=_route(info, group),
            scheduler=record.spec.scheduler_name if record else "",
        )
        if found.status in (PodStatus.FINISHED, PodStatus.TERMINATING, PodStatus.HELD, PodStatus.BOUND):
            return found
        if found.status is PodStatus.FITS and not info.membership_refusal:
            return (yield from self._waiting(info, found, budgets, patience))
        status = PodStatus.REFUSED if found.status is PodStatus.FITS else found.status
        return replace(found, status=status, decision=self._filter.decide(info, exact=True).decision)

    def _status(self, info: PodInfo, record: Pod | None) -> PodStatus:
        """As far as it can be told without asking quota."""
        pod = info.pod
        if record and record.finished and pod.uid not in self._state.pods.infos:
            return PodStatus.FINISHED
        if pod.terminates_at is not None:
            return PodStatus.TERMINATING
        if info.is_assigned or pod.node_name:
            return PodStatus.HELD if info.state is PodState.HELD else PodStatus.BOUND
        if not pod.schedulable:
            return (
                PodStatus.OTHER_SCHEDULER if record and not record.spec.scheduling_gates else PodStatus.GATED
            )
        return PodStatus.FITS

    def _waiting(self, info: PodInfo, found: Findings, budgets: Budgets, patience: float) -> Steps[Findings]:
        state, pod = self._state, info.pod
        usage = yield from self._usage_of(state.groups[info.group])
        if info.group not in state.groups or info.is_assigned:
            return replace(found, status=PodStatus.HELD) if info.is_assigned else found
        group, verdict = state.groups[info.group], self._filter.verdict(info, exact=True)
        decision, lacking = verdict.decision, verdict.decision.exceeded
        if verdict.node is None:
            found = replace(found, unchecked=_unchecked(state, pod))
            for guarantor, resources in guarantors(state, info)[:1]:
                found = replace(found, guaranteed_by=guarantor.name, guaranteed_for=tuple(resources))
        is_accepted = not state.knows_nodes or bool(state.nodes.accepting(pod))
        if not is_accepted:
            found = replace(found, decision=decision, unsuited=unsuited_nodes(state, info))
            if not info.has_unknown_node and not state.nodes.any_large_enough(pod.requests):
                return replace(found, status=PodStatus.LARGER_THAN_NODES)
        status = PodStatus.REFUSED
        if decision.fits and verdict.node is None:
            status = PodStatus.NO_ROOM if is_accepted else PodStatus.NO_NODE_ACCEPTS
            lacking = pool_lacks(state, Workload.of(info))
        elif decision.fits:
            status = PodStatus.FITS
        found = replace(found, status=status, decision=decision)
        others: list[QuotaInfo] = []
        if not decision.reason.never and status is not PodStatus.NO_NODE_ACCEPTS:
            place = queue_place(state, info, verdict, usage.waiting)
            found = replace(found, queue=place, shares=_shares(state, info, decision.exceeded))
            holders, others = yield from self._holders(group, pod, lacking)
            found = replace(found, holders=holders)
        if status is PodStatus.REFUSED and decision.shortfalls and state.groups.get(info.group) is group:
            found = replace(found, remedies=tuple((yield from find_remedies(state, info, decision, others))))
        if status in (PodStatus.REFUSED, PodStatus.NO_ROOM) and not decision.reason.never:
            found = yield from self._ways_out(info, found, budgets, patience)
        return found

    def _ways_out(self, info: PodInfo, found: Findings, budgets: Budgets, patience: float) -> Steps[Findings]:
        """What reclaim or backfill would do for a pod that waits for quota or room, or why they cannot."""
        state, decision = self._state, found.decision
        if decision.reason is Reason.OVER_RUNTIME and (group := state.groups.get(info.group)):
            idle = tuple((yield from idle_shares(state, group, decision)))
            found = replace(found, idle_shares=idle, would_backfill=would_backfill(state, info, decision))
        if (group := state.groups.get(info.group)) and (doubt := state.doubts.about(group)):
            return replace(found, doubt=doubt)
        reclaim = yield from reclaim_prospects(self._reclaimer, info, budgets, patience)
        if reclaim.stage is Stage.NO_VICTIMS if reclaim else found.status is PodStatus.NO_ROOM:
            in_the_way = yield from obstacles(self._reclaimer, info, budgets, self._owner_of)
            found = replace(found, obstacles=in_the_way, unsuited=unsuited_nodes(state, info))
        return replace(found, reclaim=reclaim)

    def _holders(
        self, group: QuotaInfo, pod: QuotaPod, resources: list[str]
    ) -> Steps[tuple[tuple[Holder, ...], list[QuotaInfo]]]:
        holders, usages = [], dict[QuotaInfo, GroupUsage]()
        for resource in resources:
            others = yield from rivals(self._state, group, resource, pod.requests.amounts[resource])
            for each in (group, *others):
                if each not in usages:
                    usages[each] = yield from self._usage_of(each)
                holders.append(holder(self._state, each, resource, usages[each]))
        return tuple(filter(None, holders)), [each for each in usages if each is not group]

    def _usage_of(self, group: QuotaInfo) -> Steps[GroupUsage]:
        usage = self._usage.get(group.name) or (yield from measure_usage(self._state, group, self._owner_of))
        if len(group.pods) > _WORTH_KEEPING:
            self._usage[group.name] = usage
        return usage


def _unchecked(state: QuotaState, pod: QuotaPod) -> tuple[str, ...]:
    asked = pod.requests.without_zeros() if state.nodes.nodes else ()
    return tuple(each for each in asked if not state.nodes.capacity.is_checked(each))


def _route(info: PodInfo, group: QuotaInfo) -> Route:
    if info.membership_refusal is Reason.FORBIDDEN_GROUP:
        return Route.FORBIDDEN_LABEL
    if info.pod.quota:
        return Route.LABEL if info.pod.quota == group.name else Route.UNKNOWN_LABEL
    if group.name == DEFAULT:
        return Route.UNCLAIMED
    return Route.NAMESPACE_NAME if info.pod.namespace in own_namespace(group.spec) else Route.NAMESPACE_CLAIM


def _shares(state: QuotaState, info: PodInfo, resources: list[str]) -> tuple[Share, ...]:
    """With the pod counted as demand, as it is when it is judged."""
    group = state.groups[info.group]
    with Trial(state) as trial:
        trial.add_demand(group, info.charge, 0 if info.is_demand else 1)
        return tuple(
            _share(state, account, parent)
            for resource in resources
            for account in group.accounts[resource].path
            if (parent := account.parent) is not None
        )


def _share(state: QuotaState, account: Account, parent: Account) -> Share:
    return Share(
        group=account.name,
        resource=account.resource,
        parent=parent.name,
        parent_runtime=None if capacity_of(parent) is None else parent.runtime(),
        total_min=parent.calculator.mins,
        min=account.min,
        guarantee=account.guaranteed or account.scaled_min(state.options.scale_min),
        max=None if account.max == UNLIMITED else account.max,
        weight=account.weight,
        request=account.request,
        runtime=account.runtime(),
        used=account.used,
    )
