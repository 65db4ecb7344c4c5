"""Finds out where a pod stands, and why."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import cast

from quota.elastic.admission.admit import Verdict
from quota.elastic.admission.node_choice import pool_lacks
from quota.elastic.admission.trial import Trial
from quota.elastic.explain.deadlock import deadlock_of
from quota.elastic.explain.findings import Findings, Holder, OnFlavor, Owner, PodStatus, Route, Share, Stage
from quota.elastic.explain.flavor_facts import flavors_that_would_do, on_each_flavor
from quota.elastic.explain.gang_facts import gang_facts
from quota.elastic.explain.holders import GroupUsage, OwnerOf, holder, measure_usage, rivals
from quota.elastic.explain.idle_shares import idle_shares, would_backfill
from quota.elastic.explain.node_wording import unsuited_text
from quota.elastic.explain.obstacles import obstacles, unsuited_nodes
from quota.elastic.explain.prospects import reclaim_prospects
from quota.elastic.explain.queue_place import queue_place
from quota.elastic.explain.remedies import find_remedies
from quota.elastic.explain.time_facts import spent_budgets
from quota.elastic.explain.waiting_list import Place, WaitingList, place_of, waiting_list
from quota.elastic.model.charge import Charge
from quota.elastic.model.decision import Reason
from quota.elastic.model.pod import PodInfo, PodState, QuotaPod
from quota.elastic.model.spec import DEFAULT
from quota.elastic.model.views import PodView
from quota.elastic.model.workload import GangWorkload, Workload
from quota.elastic.queue.filter import Filter
from quota.elastic.reclaim.budgets import Budgets
from quota.elastic.reclaim.reclaimer import Reclaimer
from quota.elastic.sharing.account import UNLIMITED, Account
from quota.elastic.sharing.quota_info import QuotaInfo
from quota.elastic.state.figures import capacity_of
from quota.elastic.state.flavor_choices import choices
from quota.elastic.state.membership import own_namespace
from quota.elastic.state.quota_state import QuotaState
from quota.elastic.state.unmet import guarantors
from quota.objects import Pod
from quota.steps import Steps

_WORTH_KEEPING = 500
"""A pass over more pods than this is made once in an explainer's life."""
_FLAVORS_WITH_REMEDIES = 4
_OF_SHARES = (Reason.OVER_RUNTIME, Reason.QUEUED, Reason.KEPT_FOR_ANOTHER)
_Options = dict[Workload, OnFlavor]


class Explainer:
    """Make a new one every few seconds: it remembers the pods of large groups."""

    def __init__(self, state: QuotaState, filter_: Filter, reclaimer: Reclaimer, owner_of: OwnerOf) -> None:
        self._state, self._filter, self._reclaimer, self._owner_of = state, filter_, reclaimer, owner_of
        self._usage: dict[str, GroupUsage] = {}

    def explain(
        self, pod: QuotaPod, record: Pod | None, budgets: Budgets, patience: float, brief: bool = False
    ) -> Steps[Findings]:
        """`record` tells what only the object does. Reclaim's search for victims gets `patience` steps.

        A `brief` one stops once it has what the headline needs.
        """
        state = self._state
        if state.options.queue:
            yield from self._reclaimer.queue.run(rounds=2)
        yield from state.gang_review.catch_up()
        info = state.pods.infos.get(pod.uid) or state.record_for(pod)
        gang = yield from gang_facts(state, info, budgets)
        info = state.pods.infos.get(pod.uid) or state.record_for(pod)
        group = state.groups[info.group]
        found = Findings(
            pod=info.pod,
            status=self._status(info, record),
            decision=group.fits,
            path=tuple(each.name for each in group.lineage())[::-1],
            route=_route(info, group),
            scheduler=record.spec.scheduler_name if record else "",
            in_gate_mode=state.options.gates and bool(record),
            gang=gang,
            now=state.now,
            flavors=info.flavors if info.is_assigned else (),
        )
        if found.status is PodStatus.BOUND and not brief:
            usage = yield from self._usage_of(group)
            return replace(found, deadlock=(yield from deadlock_of(state, info, usage)))
        if found.status in (PodStatus.BOUND, PodStatus.FINISHED, PodStatus.TERMINATING, PodStatus.HELD):
            return found
        if found.status is PodStatus.FITS and not info.membership_refusal:
            return (yield from self._waiting(info, found, budgets, patience, brief))
        status = PodStatus.REFUSED if found.status is PodStatus.FITS else found.status
        return replace(found, status=status, decision=self._filter.decide(info, exact=True).decision)

    def waiting(
        self, group: str, namespace: str, most: int, is_wanted: Callable[[Owner], bool] | None = None
    ) -> Steps[WaitingList]:
        """The group's first few waiting workloads: those of one namespace, or all if that is empty."""
        yield from self._state.gang_review.catch_up()
        return (yield from waiting_list(self._state, group, self._owner_of, namespace, most, is_wanted))

    def place_of(self, info: PodView) -> Place:
        return place_of(self._state, cast("PodInfo", info))

    def why_unaccepted(self, pod: QuotaPod) -> str:
        """What rules out the nodes for a pod, which need not exist."""
        return unsuited_text(unsuited_nodes(self._state, self._state.record_for(pod))) or "there are no nodes"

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

    def _waiting(
        self, info: PodInfo, found: Findings, budgets: Budgets, patience: float, brief: bool
    ) -> Steps[Findings]:
        state = self._state
        usage = GroupUsage() if brief else (yield from self._usage_of(state.groups[info.group]))
        deadlock = yield from deadlock_of(state, info, usage)
        if info.group not in state.groups or info.is_assigned:
            return replace(found, status=PodStatus.HELD) if info.is_assigned else found
        group, verdict = state.groups[info.group], self._filter.verdict(info, exact=True)
        found, workload = replace(found, decision=verdict.decision), state.workload_for(info)
        found = replace(found, spent_budgets=spent_budgets(state, verdict.decision))
        gang = state.gangs.unless_whole(info.pod)
        if gang and (gang.refusal or workload.group != info.group):
            judged = state.gang_review.workloads.even_if_too_large(gang)
            is_current = judged is not None and judged.group == info.group
            return (yield from self._held_up(info, found, judged if is_current else None))
        if workload.info is not info and verdict.decision.reason is Reason.INCOMPLETE_GANG:
            # The pod is beyond the minimum, whose fate is that of its first member.
            verdict = self._filter.verdict(workload.info, exact=True)
        if verdict.node is None:
            found = replace(_with_guarantee(state, found, workload), deadlock=deadlock)
        found, options = yield from self._with_flavors(found, workload, verdict.node is None)
        if state.groups.get(info.group) is not group or info.is_assigned:
            return replace(found, status=PodStatus.HELD) if info.is_assigned else found
        in_line, workload = workload, _chosen(state, workload, verdict)
        found = _for_choice(found, workload, options)
        if verdict.choice and verdict.choice is not workload and isinstance(workload, GangWorkload):
            # The gang has been admitted, and its members' flavors are settled.
            found = replace(found, flavors=verdict.choice.flavors, by_flavor=())
        if state.knows_nodes and not state.nodes.accepting(info.pod) and not gang:
            found = replace(found, unsuited=unsuited_nodes(state, info))
            if not info.has_unknown_node and not state.nodes.any_large_enough(info.pod.requests):
                return replace(found, status=PodStatus.LARGER_THAN_NODES)
        found = replace(found, status=(status := _standing(state, found, verdict)))
        if brief:
            return found
        decision = verdict.decision
        lacking = pool_lacks(state, workload) if status is PodStatus.NO_ROOM else decision.exceeded
        if status is PodStatus.NO_ROOM:
            lacking = [each for each in lacking if set(state.flavors.of(each)).isdisjoint(lacking)]
        others: list[QuotaInfo] = []
        if not decision.reason.never and status is not PodStatus.NO_NODE_ACCEPTS:
            place = queue_place(state, workload, verdict, usage.waiting)
            exceeded = found.decision.exceeded
            by_min = tuple(each for each in exceeded if _is_by_plain_min(state, workload, each))
            shares = _shares(state, workload, [each for each in exceeded if each not in by_min])
            found = replace(found, queue=place, shares=shares, by_plain_min=by_min)
            holders, others = yield from self._holders(group, workload.charge, lacking)
            found = replace(found, holders=holders)
        if status is PodStatus.REFUSED and decision.shortfalls and state.groups.get(info.group) is group:
            remedies = yield from find_remedies(state, workload, decision, others)
            found = replace(found, remedies=tuple(remedies))
        if verdict.node is None:
            found = yield from self._with_remedies_elsewhere(found, workload, options)
        if (
            status in (PodStatus.REFUSED, PodStatus.NO_ROOM)
            and not decision.reason.never
            and verdict.node is None
        ):
            found = yield from self._ways_out(in_line, workload, found, budgets, patience)
        return found

    def _with_flavors(
        self, found: Findings, workload: Workload, waits: bool
    ) -> Steps[tuple[Findings, _Options]]:
        state = self._state
        if not state.flavors.by_name:
            return found, {}
        options = yield from on_each_flavor(state, self._filter, workload)
        others = (yield from flavors_that_would_do(state, workload)) if waits else ()
        return replace(found, by_flavor=tuple(options.values()), other_flavors=others), options

    def _with_remedies_elsewhere(
        self, found: Findings, chosen: Workload, options: _Options
    ) -> Steps[Findings]:
        """On the other flavors where it is quota that refuses it. Those that have room come first."""
        if chosen.charge.is_open and found.remedies:
            return found
        state, remedies = self._state, {each.steps: each for each in found.remedies}
        refused = [
            each for each, it in options.items() if it.decision.shortfalls and each.charge != chosen.charge
        ]
        refused.sort(key=lambda each: not state.room.nodes_for(each.footprint, state.nodes.usable_by(each)))
        for choice in refused[:_FLAVORS_WITH_REMEDIES]:
            decision, others = options[choice].decision, list[QuotaInfo]()
            if (group := state.groups.get(choice.group)) and not decision.reason.never:
                _, others = yield from self._holders(group, choice.charge, decision.exceeded)
            if choice.group not in state.groups:
                break
            for each in (yield from find_remedies(state, choice, decision, others)):
                same = remedies.setdefault(each.steps, each)
                if same is not each and same.sufficient == each.sufficient:
                    remedies[each.steps] = replace(each, flavors=())
        return replace(found, remedies=tuple(remedies.values()))

    def _held_up(self, info: PodInfo, found: Findings, gang: GangWorkload | None) -> Steps[Findings]:
        """For a member of a gang that is not in the queue. Only one that is complete and valid has a workload."""
        state, decision, options = self._state, found.decision, _Options()
        if gang:
            found, options = yield from self._with_flavors(found, gang, waits=True)
            if gang.group not in state.groups:
                return replace(found, status=PodStatus.REFUSED)
            gang = next(
                (cast("GangWorkload", it) for it in options if options[it].decision == decision), gang
            )
            found = _for_choice(found, gang, options)
        if gang and decision.reason is Reason.GANG_TOO_LARGE:
            found = replace(found, status=PodStatus.NO_ROOM, unsuited=unsuited_nodes(state, info))
            return _with_guarantee(state, found, gang)
        remedies = (
            (yield from find_remedies(state, gang, decision, [])) if gang and decision.shortfalls else ()
        )
        found = replace(found, status=PodStatus.REFUSED, remedies=tuple(remedies))
        return (yield from self._with_remedies_elsewhere(found, gang, options)) if gang else found

    def _ways_out(
        self, in_line: Workload, workload: Workload, found: Findings, budgets: Budgets, patience: float
    ) -> Steps[Findings]:
        """What reclaim or backfill would do for work that waits for quota or room, or why they cannot.

        `workload` is `in_line` on the flavor that it comes nearest to starting on. Reclaim tries them all.
        """
        state, decision = self._state, found.decision
        if decision.reason is Reason.OVER_RUNTIME and (group := state.groups.get(workload.group)):
            idle = tuple((yield from idle_shares(state, group, decision)))
            found = replace(found, idle_shares=idle, would_backfill=would_backfill(state, workload, decision))
        if (group := state.groups.get(workload.group)) and (doubt := state.doubts.about(group)):
            return replace(found, doubt=doubt)
        reclaim = yield from reclaim_prospects(self._reclaimer, in_line, budgets, patience)
        if reclaim.stage is Stage.NO_VICTIMS if reclaim else found.status is PodStatus.NO_ROOM:
            needs = found.gang.needs if found.gang else None
            among = -1
            if state.knows_nodes and not needs and found.status is PodStatus.NO_ROOM and found.by_flavor:
                fitting = (each.flavors[0] for each in found.by_flavor if each.status is found.status)
                workload, among = in_line, sum(map(state.nodes.of_flavor, fitting))
            in_the_way = yield from obstacles(
                self._reclaimer, workload, needs, budgets, self._owner_of, among
            )
            found = replace(found, obstacles=in_the_way, unsuited=unsuited_nodes(state, workload.info))
        return replace(found, reclaim=reclaim)

    def _holders(
        self, group: QuotaInfo, charge: Charge, resources: list[str]
    ) -> Steps[tuple[tuple[Holder, ...], list[QuotaInfo]]]:
        holders, usages = [], dict[QuotaInfo, GroupUsage]()
        for resource in resources:
            others = yield from rivals(self._state, group, resource, charge.amounts[resource])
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


def _chosen(state: QuotaState, workload: Workload, verdict: Verdict) -> Workload:
    """The workload on the flavor that the verdict is for. That of an admitted gang is for just one member."""
    choice = verdict.choice
    if choice is None or not workload.charge.is_open:
        return workload
    if isinstance(choice, GangWorkload) == isinstance(workload, GangWorkload):
        return choice
    return min(choices(state, workload), key=lambda each: each.flavors != choice.flavors)


def _for_choice(found: Findings, choice: Workload, options: _Options) -> Findings:
    """Of a gang's mixtures of flavors, only this one is worth telling."""
    kept = {
        it.flavors: it for each, it in options.items() if len(it.flavors) == 1 or each.charge == choice.charge
    }
    found = replace(found, flavors=choice.flavors, by_flavor=tuple(kept.values()))
    if found.gang and found.gang.needs and choice.flavors in kept:
        return replace(found, gang=replace(found.gang, needs=kept[choice.flavors].needs))
    return found


def _is_by_plain_min(state: QuotaState, workload: Workload, resource: str) -> bool:
    account = state.groups[workload.group].accounts.get(resource)
    if account is None or account.plain is None:
        return False
    return account.plain.min_covers(workload.charge.amounts[account.plain.resource], state.options.scale_min)


def _standing(state: QuotaState, found: Findings, verdict: Verdict) -> PodStatus:
    """Of a waiting pod. `verdict` is that of its gang, if it waits with one."""
    if verdict.decision.reason is Reason.GANG_NO_ROOM:
        return PodStatus.NO_ROOM
    if not found.decision.fits:
        # A pod that no node accepts has no share and no turn to wait for.
        info = state.pods.infos.get(found.pod.uid)
        is_outside = found.unsuited and info and not info.is_demand and found.decision.reason in _OF_SHARES
        return PodStatus.NO_NODE_ACCEPTS if is_outside else PodStatus.REFUSED
    if verdict.node is not None:
        return PodStatus.FITS
    is_accepted = not state.knows_nodes or state.nodes.accepting(found.pod)
    return PodStatus.NO_ROOM if is_accepted else PodStatus.NO_NODE_ACCEPTS


def _with_guarantee(state: QuotaState, found: Findings, workload: Workload) -> Findings:
    found = replace(found, unchecked=_unchecked(state, found.pod))
    for guarantor, resources in guarantors(state, workload)[:1]:
        found = replace(found, guaranteed_by=guarantor.name, guaranteed_for=tuple(resources))
    return found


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


def _shares(state: QuotaState, workload: Workload, resources: list[str]) -> tuple[Share, ...]:
    """With the pod counted as demand, as it is when it is judged."""
    group = state.groups[workload.group]
    with Trial(state) as trial:
        trial.add_demand(group, workload.in_line.charge, -workload.info.is_demand)
        trial.add_demand(group, workload.charge)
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
        weight=account.stated_weight,
        stated_runtime=state.over_time.stated_shares.runtime(account) if state.options.half_life else 0,
        request=account.request,
        runtime=account.runtime(),
        used=account.used,
    )
