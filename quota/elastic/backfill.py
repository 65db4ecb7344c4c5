"""Runtime is divisible and pods are not. Backfill hands out the room that shares leave idle."""

from __future__ import annotations

from dataclasses import replace

from quota.elastic.account import Account
from quota.elastic.admission import judge
from quota.elastic.books import Books
from quota.elastic.decision import Decision, Reason
from quota.elastic.pod import PodInfo, most_important_first
from quota.elastic.room import NodeRoom
from quota.elastic.steps import Steps, finish
from quota.elastic.summary import scaled_min
from quota.elastic.tally import Tally


def reconsider(books: Books, info: PodInfo, refusal: Decision) -> Decision:
    """Turn a refusal into a pass if the pod is one of those chosen to backfill."""
    group, uid = books.groups[info.group], info.pod.uid
    if refusal.reason is not Reason.OVER_RUNTIME or info.pod.non_preemptible:
        return refusal
    if not _has_room(books, info, books.nominations.kept_from(uid)):
        return refusal
    chosen = books.backfill_plan
    if chosen is None:
        unknown = uid not in books.pods.infos
        if unknown:
            books.pods.add(info)
        chosen = finish(plan_backfill(books))
        if unknown:
            books.pods.remove(info)
    return Decision(True, Reason.BACKFILL, group.name) if uid in chosen else refusal


def plan_backfill(books: Books) -> Steps[frozenset[str]]:
    """The UIDs of the waiting pods that may go past their runtime, all at once.

    Room is first set aside for every waiting pod that is within its own share, and for groups that do not
    lend. The other pods then take what is left, most important first.
    """
    claimed = Tally(books.nominations.kept_from(""))
    # Claims that a pod past its runtime would block, by using up the runtime of an ancestor that they share.
    fragile = Tally(claimed)
    within_share: list[PodInfo] = []
    past_share: list[PodInfo] = []
    nodes = NodeRoom(books)
    own_share = replace(books.options, check_parent=False)
    for nomination in books.nominations.by_uid.values():
        nodes.add(nomination.node, nomination.info.pod)
    for info in (yield from most_important_first(list(books.pods.pending.values()))):
        yield
        group, pod = books.groups.get(info.group), info.pod
        if not books.is_waiting(info) or group is None or pod.uid in books.nominations.by_uid:
            continue
        if judge(group, pod, own_share, claimed).fits:
            if nodes.known and not books.nodes.accepting(pod):
                continue
            if pod.non_preemptible or judge(group, pod, books.options, claimed).fits:
                fragile.add(group, pod)
                yield from nodes.take(pod)
            else:
                within_share.append(info)
            claimed.add(group, pod)
        elif not pod.non_preemptible:
            past_share.append(info)
    yield from _set_aside_unlent(books, claimed)

    chosen = set()
    for candidates in (within_share, past_share):
        for info in candidates:
            yield
            if not books.is_waiting(info) or not (group := books.groups[info.group]).shares:
                continue
            if candidates is within_share:
                claimed.add(group, info.pod, -1)
            if _has_room(books, info, claimed, fragile) and (yield from nodes.take(info.pod)):
                chosen.add(info.pod.uid)
            if candidates is within_share or info.pod.uid in chosen:
                claimed.add(group, info.pod)
    return frozenset(chosen)


def _has_room(books: Books, info: PodInfo, claimed: Tally, fragile: Tally | None = None) -> bool:
    for account, amount in books.groups[info.group].charges(info.pod):
        for level in account.lineage():
            ceiling = level.max if level.parent else level.capacity
            wanted = level.used + claimed.used[level] + amount
            if wanted > ceiling or (
                fragile and level.parent and fragile.used[level] and wanted > level.runtime()
            ):
                return False
    return True


def _set_aside_unlent(books: Books, claimed: Tally) -> Steps[None]:
    """Claim, at its ancestors, the part of its min that a group neither uses nor lends."""
    keepers: list[Account] = [
        account
        for group in books.tree
        if books.options.guarantee_usage or not group.spec.allow_lent_resource
        for account in group.accounts.values()
        if account.min
    ]
    for account in sorted(keepers, key=lambda account: -len(account.path)):
        yield
        idle = scaled_min(account, books.options) - account.used - claimed.used[account]
        if idle > 0 and account.parent:
            for level in account.parent.lineage():
                claimed.used[level] += idle
