"""Finds out where a pod stands, and why."""

from __future__ import annotations

from dataclasses import replace

from quota.elastic.admission import backfill
from quota.elastic.explain.findings import Findings, Holder, PodStatus, Route, Share
from quota.elastic.explain.holders import GroupUsage, OwnerOf, holder, measure_usage, rivals
from quota.elastic.explain.remedies import find_remedies
from quota.elastic.explain.space import look_at_nodes
from quota.elastic.model.decision import Decision, Reason
from quota.elastic.model.pod import PodInfo, PodState, QuotaPod, importance
from quota.elastic.model.spec import DEFAULT
from quota.elastic.nodes.room import NodeRoom, pool_lacks
from quota.elastic.sharing.account import UNLIMITED, Account
from quota.elastic.sharing.quota_info import QuotaInfo
from quota.elastic.state.membership import own_namespace
from quota.elastic.state.quota_state import QuotaState
from quota.elastic.state.summary import scaled_min
from quota.steps import Steps

_WORTH_KEEPING = 500
"""A pass over more pods or nodes than this is made once in an explainer's life."""


class Explainer:
    """Make a new one every few seconds: in a large cluster it remembers workloads and full nodes."""

    def __init__(self, books: QuotaState, owner_of: OwnerOf) -> None:
        self._books, self._owner_of = books, owner_of
        self._censuses: dict[str, GroupUsage] = {}
        self._places: dict[object, PodStatus] = {}

    def explain(self, info: PodInfo, obstacle: PodStatus | None = None) -> Steps[Findings]:
        """`obstacle` is what only the pod's object tells: that it is finished, gated or another scheduler's."""
        books, pod = self._books, info.pod
        if books.pods.infos.get(pod.uid) is not info:
            info = PodInfo(pod, info.state, None, *books.membership.resolve(pod.quota, pod.namespace))
        group = books.groups[info.group]
        found = Findings(
            pod=pod,
            standing=obstacle or PodStatus.FITS,
            decision=group.fits,
            path=tuple(each.name for each in group.lineage())[::-1],
            route=_route(info, group),
        )
        if obstacle is PodStatus.FINISHED:
            return found
        if pod.terminates_at is not None:
            return replace(found, standing=PodStatus.TERMINATING)
        if info.is_assigned:
            return replace(found, standing=PodStatus.HELD if info.state is PodState.HELD else PodStatus.BOUND)
        decision = self._decide(info)
        found = replace(found, decision=decision)
        if obstacle or info.membership_refusal:
            return replace(found, standing=obstacle or PodStatus.REFUSED)
        knows_nodes = NodeRoom(books).known
        if knows_nodes and not books.nodes.any_large_enough(pod.requests):
            return replace(found, standing=PodStatus.LARGER_THAN_NODES)
        if not decision.fits:
            return (yield from self._refusal(info, group, found))
        lacking = pool_lacks(books, info)
        standing = PodStatus.NO_ROOM if lacking else PodStatus.FITS
        if knows_nodes:
            standing = yield from self._place(pod)
        if standing is not PodStatus.NO_ROOM:
            return replace(found, standing=standing)
        holders, _ = yield from self._holders(group, pod, lacking)
        return replace(found, standing=standing, holders=holders)

    def _decide(self, info: PodInfo) -> Decision:
        decision = self._books.decide(info, exact=True)
        return backfill.reconsider(self._books, info, decision) if self._books.options.backfill else decision

    def _refusal(self, info: PodInfo, group: QuotaInfo, found: Findings) -> Steps[Findings]:
        books, decision = self._books, found.decision
        found = replace(found, standing=PodStatus.REFUSED)
        others: list[QuotaInfo] = []
        if not decision.reason.never:
            shares = _shares(books, info, decision.exceeded)
            holders, others = yield from self._holders(group, info.pod, decision.exceeded)
            rank = importance(info.pod)
            ahead = sum(each < rank for each in (yield from self._census(group)).waiting)
            found = replace(found, shares=shares, holders=holders, ahead=ahead)
        if books.groups.get(info.group) is not group:
            return found
        return replace(found, remedies=tuple((yield from find_remedies(books, info, decision, others))))

    def _holders(
        self, group: QuotaInfo, pod: QuotaPod, resources: list[str]
    ) -> Steps[tuple[tuple[Holder, ...], list[QuotaInfo]]]:
        holders, censuses = [], dict[QuotaInfo, GroupUsage]()
        for resource in resources:
            others = yield from rivals(self._books, group, resource, pod.requests.amounts[resource])
            for each in (group, *others):
                if each not in censuses:
                    censuses[each] = yield from self._census(each)
                holders.append(holder(self._books, each, resource, censuses[each]))
        return tuple(filter(None, holders)), [each for each in censuses if each is not group]

    def _census(self, group: QuotaInfo) -> Steps[GroupUsage]:
        census = self._censuses.get(group.name) or (yield from measure_usage(group, self._owner_of))
        if len(group.pods) > _WORTH_KEEPING:
            self._censuses[group.name] = census
        return census

    def _place(self, pod: QuotaPod) -> Steps[PodStatus]:
        shape = (pod.placement, pod.requests, pod.uid if pod.uid in self._books.nominations.by_uid else "")
        standing = self._places.get(shape) or (yield from look_at_nodes(self._books, pod))
        if len(self._books.nodes.nodes) > _WORTH_KEEPING:
            self._places[shape] = standing
        return standing


def _route(info: PodInfo, group: QuotaInfo) -> Route:
    if info.membership_refusal is Reason.FORBIDDEN_GROUP:
        return Route.FORBIDDEN_LABEL
    if info.pod.quota:
        return Route.LABEL if info.pod.quota == group.name else Route.UNKNOWN_LABEL
    if group.name == DEFAULT:
        return Route.UNCLAIMED
    return Route.NAMESPACE_NAME if info.pod.namespace in own_namespace(group.spec) else Route.NAMESPACE_CLAIM


def _shares(books: QuotaState, info: PodInfo, resources: list[str]) -> tuple[Share, ...]:
    """With the pod counted as demand, as it is when it is judged."""
    group = books.groups[info.group]
    if not info.is_demand:
        group.add_demand(info.pod, 1)
    paths = [group.accounts[resource].path for resource in resources if resource in group.accounts]
    shares = tuple(
        _share(books, account, parent)
        for path in paths
        for account in path
        if (parent := account.parent) is not None
    )
    if not info.is_demand:
        group.add_demand(info.pod, -1)
    return shares


def _share(books: QuotaState, account: Account, parent: Account) -> Share:
    return Share(
        group=account.name,
        resource=account.resource,
        parent=parent.name,
        parent_runtime=parent.runtime(),
        total_min=parent.calculator.mins,
        min=account.min,
        guarantee=account.guaranteed or scaled_min(account, books.options),
        max=None if account.max == UNLIMITED else account.max,
        weight=account.weight,
        request=account.request,
        runtime=account.runtime(),
        used=account.used,
    )
