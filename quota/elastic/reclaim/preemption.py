"""A second opinion on the victims that kube-scheduler picks by priority, knowing nothing of quota."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from quota.elastic.model.pod import SYSTEM_CRITICAL_PRIORITY, PodInfo, PodState, QuotaPod, importance
from quota.elastic.sharing.account import Account
from quota.elastic.sharing.usage_delta import UsageDelta
from quota.elastic.state.quota_state import QuotaState
from quota.elastic.state.summary import scaled_min


def acceptable_nodes(
    books: QuotaState, pod: QuotaPod, victims_by_node: Mapping[str, Iterable[str]]
) -> list[str]:
    """The nodes whose victims may go, and whose going would let the pod pass quota."""
    if pod.priority >= SYSTEM_CRITICAL_PRIORITY:
        return list(victims_by_node)
    info = books.pods.infos.get(pod.uid)
    if info is None:
        info = PodInfo(pod, PodState.PENDING, None, *books.membership.resolve(pod.quota, pod.namespace))
    kept = books.nominations.nodes_kept_from(pod)
    return [
        node for node, uids in victims_by_node.items() if node not in kept and _accepts(books, info, uids)
    ]


def _accepts(books: QuotaState, preemptor: PodInfo, uids: Iterable[str]) -> bool:
    victims = [info for uid in set(uids) if (info := books.pods.infos.get(uid)) and info.is_assigned]
    shared = {group.name for group in books.groups[preemptor.group].lineage()}
    gone, outside = UsageDelta(), []
    for victim in sorted(victims, key=lambda info: importance(info.pod), reverse=True):
        if victim.pod.terminates_at is None and not _may_take(books, preemptor, victim, shared, gone):
            return False
        if (group := books.groups[victim.group]).shares:
            gone.add(group, victim.pod, -1)
        else:
            outside.append((group, victim.pod))
    # What a pod outside the sharing gives back goes to the pool and moves shares, which no tally does.
    for group, pod in outside:
        group.add_use(pod, -1)
    fits = preemptor.is_assigned or books.decide(preemptor, gone).fits
    for group, pod in outside:
        group.add_use(pod, 1)
    return fits


def _may_take(
    books: QuotaState, preemptor: PodInfo, victim: PodInfo, shared: set[str], gone: UsageDelta
) -> bool:
    """Whether the victim runs on borrowed capacity, or its going leaves every guarantee whole."""
    if victim.pod.non_preemptible:
        return False
    charges = books.groups[victim.group].charges(victim.pod)

    def apart(account: Account) -> list[Account]:
        return [level for level in account.path if level.name not in shared]

    return any(
        preemptor.pod.requests.amounts.get(account.resource)
        and all(level.used + gone.used[level] > level.runtime() for level in apart(account))
        for account, _ in charges
    ) or all(
        level.used + gone.used[level] - amount >= scaled_min(level, books.options)
        for account, amount in charges
        for level in apart(account)
    )
