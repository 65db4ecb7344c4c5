"""Why a pod that a scheduler is trying to place has not started, and what would let it."""

from __future__ import annotations

from dataclasses import replace
from typing import cast

from quota.elastic.admission.admit import Verdict
from quota.elastic.admission.node_choice import pool_lacks
from quota.elastic.explain.deadlock import deadlock_of
from quota.elastic.explain.findings import (
    Findings,
    PodStatus,
    ReclaimStage,
)
from quota.elastic.explain.flavor_facts import ByChoice, chosen_form, for_choice, with_flavors
from quota.elastic.explain.holders import GroupUsage, Holders
from quota.elastic.explain.idle_shares import idle_shares, would_backfill
from quota.elastic.explain.obstacles import obstacles, unsuited_nodes
from quota.elastic.explain.prospects import reclaim_prospects
from quota.elastic.explain.queue_place import queue_place
from quota.elastic.explain.remedies import find_remedies
from quota.elastic.explain.shares import with_shares
from quota.elastic.model.decision import Reason
from quota.elastic.model.pod import PodInfo, QuotaPod
from quota.elastic.model.workload import GangWorkload, Workload
from quota.elastic.nodes.packing import EVERY_NODE
from quota.elastic.queue.filter import Filter
from quota.elastic.reclaim.disruption_budgets import DisruptionBudgets
from quota.elastic.reclaim.reclaimer import Reclaimer
from quota.elastic.sharing.quota_info import QuotaInfo
from quota.elastic.state.quota_state import QuotaState
from quota.elastic.state.unmet import guarantors
from quota.steps import Steps

_FLAVORS_WITH_REMEDIES = 4
_OF_SHARES = (Reason.OVER_RUNTIME, Reason.QUEUED, Reason.KEPT_FOR_ANOTHER)


class WaitingPodExplainer:
    """For one explanation. The pod may start, and its group may go, at any pause, so both are looked at again."""

    def __init__(
        self,
        filter_: Filter,
        reclaimer: Reclaimer,
        holders: Holders,
        budgets: DisruptionBudgets,
        patience: float,
    ) -> None:
        self._state, self._filter, self._reclaimer = reclaimer.state, filter_, reclaimer
        self._holders, self._budgets, self._patience = holders, budgets, patience

    def explain(self, info: PodInfo, found: Findings, brief: bool) -> Steps[Findings]:
        state = self._state
        usage = GroupUsage() if brief else (yield from self._holders.usage_of(state.groups[info.group]))
        deadlock = yield from deadlock_of(state, info, usage)
        if info.group not in state.groups or info.is_assigned:
            return replace(found, status=PodStatus.HELD) if info.is_assigned else found
        group, verdict = state.groups[info.group], self._filter.verdict(info, exact=True)
        found, workload = replace(found, decision=verdict.decision), state.workload_for(info)
        gang = state.gangs.unless_whole(info.pod)
        if gang and (gang.refusal or workload.group != info.group):
            as_a_whole = state.gang_review.workloads.even_if_too_large(gang)
            is_current = as_a_whole is not None and as_a_whole.group == info.group
            return (yield from self._outside_the_queue(info, found, as_a_whole if is_current else None))
        if workload.info is not info and verdict.decision.reason is Reason.INCOMPLETE_GANG:
            # The pod is beyond the gang's minimum, so it waits for whatever the first member waits for.
            verdict = self._filter.verdict(workload.info, exact=True)
        if verdict.node is None:
            found = replace(_with_guarantee(state, found, workload), deadlock=deadlock)
        found, options = yield from with_flavors(state, self._filter, found, workload, verdict.node is None)
        if state.groups.get(info.group) is not group or info.is_assigned:
            return replace(found, status=PodStatus.HELD) if info.is_assigned else found
        in_line, workload = workload, chosen_form(state, workload, verdict)
        found = for_choice(found, workload, options)
        if verdict.choice and verdict.choice is not workload and isinstance(workload, GangWorkload):
            # The gang has been admitted, and its members' flavors are settled.
            found = replace(found, flavors=verdict.choice.flavors, by_flavor=())
        if state.knows_nodes and not state.nodes.accepting(info.pod) and not gang:
            found = replace(found, unsuited=unsuited_nodes(state, info))
            if not info.has_unknown_node and not state.nodes.any_large_enough(info.pod.requests):
                return replace(found, status=PodStatus.LARGER_THAN_NODES)
        found = replace(found, status=_status(state, found, verdict))
        if brief:
            return found
        found = yield from self._with_causes(found, group, workload, verdict, usage)
        if verdict.node is not None:
            return found
        found = yield from self._with_remedies_elsewhere(found, workload, options)
        if found.status in (PodStatus.REFUSED, PodStatus.NO_ROOM) and not verdict.decision.reason.never:
            found = yield from self._with_ways_out(in_line, workload, found)
        return found

    def _with_causes(
        self, found: Findings, group: QuotaInfo, workload: Workload, verdict: Verdict, usage: GroupUsage
    ) -> Steps[Findings]:
        """Adds its place in the queue, the shares, who holds what it lacks, and the remedies on its own flavor."""
        state, decision, status = self._state, verdict.decision, found.status
        lacking = decision.exceeded
        if status is PodStatus.NO_ROOM:
            lacking = pool_lacks(state, workload)
            lacking = [each for each in lacking if set(state.flavors.of(each)).isdisjoint(lacking)]
        others: list[QuotaInfo] = []
        if not decision.reason.never and status is not PodStatus.NO_NODE_ACCEPTS:
            found = replace(found, queue=queue_place(state, workload, verdict, usage.waiting))
            found = with_shares(state, found, workload)
            holders, others = yield from self._holders.of(group, workload.charge, lacking)
            found = replace(found, holders=holders)
        if status is PodStatus.REFUSED and decision.shortfalls and state.groups.get(group.name) is group:
            remedies = yield from find_remedies(state, workload, decision, others)
            found = replace(found, remedies=tuple(remedies))
        return found

    def _with_remedies_elsewhere(
        self, found: Findings, chosen: Workload, options: ByChoice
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
                _, others = yield from self._holders.of(group, choice.charge, decision.exceeded)
            if choice.group not in state.groups:
                break
            for each in (yield from find_remedies(state, choice, decision, others)):
                same = remedies.setdefault(each.steps, each)
                if same is not each and same.sufficient == each.sufficient:
                    remedies[each.steps] = replace(each, flavors=())
        return replace(found, remedies=tuple(remedies.values()))

    def _outside_the_queue(
        self, info: PodInfo, found: Findings, gang: GangWorkload | None
    ) -> Steps[Findings]:
        """For a member of a gang that is not in the queue. Only one that is complete and valid has a workload."""
        state, decision, options = self._state, found.decision, ByChoice()
        if gang:
            found, options = yield from with_flavors(state, self._filter, found, gang, waits=True)
            if gang.group not in state.groups:
                return replace(found, status=PodStatus.REFUSED)
            gang = next(
                (cast("GangWorkload", it) for it in options if options[it].decision == decision), gang
            )
            found = for_choice(found, gang, options)
        if gang and decision.reason is Reason.GANG_TOO_LARGE:
            found = replace(found, status=PodStatus.NO_ROOM, unsuited=unsuited_nodes(state, info))
            return _with_guarantee(state, found, gang)
        remedies = (
            (yield from find_remedies(state, gang, decision, [])) if gang and decision.shortfalls else ()
        )
        found = replace(found, status=PodStatus.REFUSED, remedies=tuple(remedies))
        return (yield from self._with_remedies_elsewhere(found, gang, options)) if gang else found

    def _with_ways_out(self, in_line: Workload, workload: Workload, found: Findings) -> Steps[Findings]:
        """What reclaim or backfill would do for work that waits for quota or room, or why they cannot.

        `workload` is `in_line` on the flavor that it comes nearest to starting on. Reclaim tries them all.
        """
        state, decision = self._state, found.decision
        if decision.reason is Reason.OVER_RUNTIME and (group := state.groups.get(workload.group)):
            idle = tuple((yield from idle_shares(state, group, decision)))
            found = replace(found, idle_shares=idle, would_backfill=would_backfill(state, workload, decision))
        if (group := state.groups.get(workload.group)) and (doubt := state.doubts.about(group)):
            return replace(found, doubt=doubt)
        reclaim = yield from reclaim_prospects(self._reclaimer, in_line, self._budgets, self._patience)
        is_blocked = (
            reclaim.stage is ReclaimStage.NO_VICTIMS if reclaim else found.status is PodStatus.NO_ROOM
        )
        if is_blocked:
            needs = found.gang.needs if found.gang else None
            among = EVERY_NODE
            if state.knows_nodes and not needs and found.status is PodStatus.NO_ROOM and found.by_flavor:
                fitting = (each.flavors[0] for each in found.by_flavor if each.status is found.status)
                workload, among = in_line, sum(map(state.nodes.of_flavor, fitting))
            in_the_way = yield from obstacles(
                self._reclaimer, workload, needs, self._budgets, self._holders.owner_of, among
            )
            found = replace(found, obstacles=in_the_way, unsuited=unsuited_nodes(state, workload.info))
        return replace(found, reclaim=reclaim)


def _status(state: QuotaState, found: Findings, verdict: Verdict) -> PodStatus:
    """`verdict` is that of the pod's gang, if it waits with one."""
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
