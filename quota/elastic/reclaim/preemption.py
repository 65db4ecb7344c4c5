"""A second opinion on the victims that kube-scheduler picks by priority, knowing nothing of quota."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from quota.elastic.admission.admit import admit
from quota.elastic.admission.trial import Trial
from quota.elastic.model.pod import SYSTEM_CRITICAL_PRIORITY, PodInfo, QuotaPod
from quota.elastic.model.workload import Workload
from quota.elastic.queue.filter import Filter
from quota.elastic.reclaim.victim_order import victim_order
from quota.elastic.sharing.account import Account
from quota.elastic.sharing.usage_delta import UsageDelta
from quota.elastic.state.quota_state import QuotaState


def acceptable_nodes(
    state: QuotaState, filter_: Filter, pod: QuotaPod, victims_by_node: Mapping[str, Iterable[str]]
) -> list[str]:
    """The nodes whose victims may go, and whose going would let the pod pass quota."""
    if pod.priority >= SYSTEM_CRITICAL_PRIORITY:
        return list(victims_by_node)
    info = state.pods.infos.get(pod.uid) or state.record_for(pod)
    kept = filter_.kept_nodes(info, passed=False)
    return [
        node
        for node, uids in victims_by_node.items()
        if not state.nodes.only(node) & kept and _accepts(state, info, uids)
    ]


def _accepts(state: QuotaState, preemptor: PodInfo, uids: Iterable[str]) -> bool:
    victims = [info for uid in set(uids) if (info := state.pods.infos.get(uid)) and info.is_assigned]
    shared = {group.name for group in state.groups[preemptor.group].lineage()}
    gone = UsageDelta()
    for victim in sorted(victims, key=victim_order, reverse=True):
        if victim.pod.terminates_at is None and not _may_take(state, preemptor, victim, shared, gone):
            return False
        gone.add(UsageDelta.of(state.groups[victim.group], victim.charge))
    if preemptor.is_assigned or preemptor.membership_refusal:
        return preemptor.is_assigned
    with Trial(state) as trial:
        # Their demand stays, since their controllers will replace them.
        for victim in victims:
            trial.add_use(state.groups[victim.group], victim.charge, -1)
        trial.count_as_demand(preemptor)
        return admit(state, Workload.of(preemptor), backfill=False).decision.fits


def _may_take(
    state: QuotaState, preemptor: PodInfo, victim: PodInfo, shared: set[str], gone: UsageDelta
) -> bool:
    """Whether the victim runs on borrowed capacity, or its going leaves every guarantee whole."""
    if victim.pod.non_preemptible:
        return False
    charges = state.groups[victim.group].charges(victim.charge)

    def apart(account: Account) -> list[tuple[Account, int]]:
        return [
            (level, level.used - gone.used.get(level, 0))
            for level in account.path
            if level.name not in shared
        ]

    return any(
        preemptor.charge.amounts.get(account.resource)
        and all(used > level.runtime() for level, used in apart(account))
        for account, _ in charges
    ) or all(
        used - amount >= level.scaled_min(state.options.scale_min)
        for account, amount in charges
        for level, used in apart(account)
    )
