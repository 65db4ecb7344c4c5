"""Runtime is divisible and pods are not. Backfill hands out the room that shares leave idle."""

from __future__ import annotations

from dataclasses import replace

from quota.elastic.model.decision import Decision, Reason
from quota.elastic.model.pod import PodInfo, QuotaPod, most_important_first
from quota.elastic.nodes.room import NodeRoom
from quota.elastic.sharing.account import Account
from quota.elastic.sharing.limits import check_quota
from quota.elastic.sharing.quota_info import QuotaInfo
from quota.elastic.sharing.usage_delta import UsageDelta
from quota.elastic.state.quota_state import QuotaState
from quota.elastic.state.summary import scaled_min
from quota.steps import Steps, finish, in_slices


def reconsider(books: QuotaState, info: PodInfo, refusal: Decision) -> Decision:
    """Turn a refusal into a pass if the pod is one of those chosen to backfill."""
    group, uid, chosen = books.groups[info.group], info.pod.uid, books.backfill_plan
    if refusal.reason is not Reason.OVER_RUNTIME or info.pod.non_preemptible:
        return refusal
    if (chosen is not None and uid not in chosen) or not _Idle(books).has_room(group, info.pod):
        return refusal
    if chosen is None:
        unknown = uid not in books.pods.infos
        if unknown:
            books.pods.add(info)
        chosen = finish(plan_backfill(books))
        if unknown:
            books.pods.remove(info)
    return Decision(True, Reason.BACKFILL, group.name) if uid in chosen else refusal


def plan_backfill(books: QuotaState) -> Steps[frozenset[str]]:
    """The UIDs of the waiting pods that may go past their runtime, all at once.

    Room is first set aside for every waiting pod that is within its own share, and for groups that do not
    lend. The other pods then take what is left, most important first.
    """
    idle, nodes = _Idle(books), NodeRoom(books)
    own_share = replace(books.options, check_parent=False)
    within_share: list[PodInfo] = []
    past_share: list[PodInfo] = []
    placeable: dict[object, bool] = {}
    yield from nodes.add_nominees()
    for info in (yield from most_important_first(list(books.pods.pending.values()))):
        yield
        if not books.is_waiting(info) or info.pod.uid in books.nominations.by_uid:
            continue
        group, pod = books.groups[info.group], info.pod
        if not check_quota(group, pod, own_share, idle.claimed).fits:
            if not pod.non_preemptible:
                past_share.append(info)
            continue
        can_start = pod.non_preemptible or check_quota(group, pod, books.options, idle.claimed).fits
        if nodes.known and (shape := (pod.placement, pod.requests)) not in placeable:
            placeable[shape] = yield from _is_placeable(books, pod)
        if nodes.known and not placeable[pod.placement, pod.requests]:
            continue
        idle.claim(group, pod, can_start)
        if can_start:
            yield from nodes.take(pod)
        else:
            within_share.append(info)
    if within_share or past_share:
        yield from idle.set_aside_unlent()

    chosen = set()
    for candidates, is_claimed in ((within_share, True), (past_share, False)):
        for info in candidates:
            yield
            if not books.is_waiting(info) or not (group := books.groups[info.group]).shares:
                continue
            if idle.has_room(group, info.pod, is_claimed) and (yield from nodes.take(info.pod)):
                chosen.add(info.pod.uid)
                if not is_claimed:
                    idle.claim(group, info.pod)
    return frozenset(chosen)


def _is_placeable(books: QuotaState, pod: QuotaPod) -> Steps[bool]:
    for nodes in in_slices(list(books.nodes.nodes.values()), 256):
        if any(node.accepts(pod) for node in nodes):
            return True
        yield
    return False


class _Idle:
    """The room that nobody uses, and the claims on it."""

    def __init__(self, books: QuotaState) -> None:
        self._books = books
        self.claimed = UsageDelta(books.nominations.kept_from(""))
        self._fragile = set(books.nominations.growth)
        """Accounts with a claim that a pod past its runtime would block, by using up that runtime."""
        self._unlent: dict[Account, int] = {}
        """The part of its min that a group neither uses nor lends. It is claimed at the group's ancestors."""

    def has_room(self, group: QuotaInfo, pod: QuotaPod, is_claimed: bool = False) -> bool:
        for account, amount in group.charges(pod):
            more = 0 if is_claimed else amount
            for level in account.lineage():
                wanted = level.used + self.claimed.used[level] + more
                if wanted > (level.max if level.parent else level.capacity):
                    return False
                if level.parent and level in self._fragile and not level.runtime_at_least(wanted):
                    return False
                more = max(0, more - self._unlent.get(level, 0))
        return True

    def claim(self, group: QuotaInfo, pod: QuotaPod, is_fragile: bool = False) -> None:
        for account, amount in group.charges(pod):
            self._claim(account, amount)
            if pod.non_preemptible:
                self.claimed.non_preemptible[account] += amount
            if is_fragile:
                self._fragile.update(account.path)

    def set_aside_unlent(self) -> Steps[None]:
        options, by_depth = self._books.options, dict[int, list[Account]]()
        for groups in in_slices(list(self._books.tree), 512):
            for group in groups:
                if options.guarantee_usage or not group.spec.allow_lent_resource:
                    for account in group.accounts.values():
                        by_depth.setdefault(len(account.path), []).append(account)
            yield
        for depth in sorted(by_depth, reverse=True):
            for account in by_depth[depth]:
                unlent = scaled_min(account, options) - account.used - self.claimed.used[account]
                if unlent > 0 and account.parent:
                    self._claim(account.parent, unlent)
                    self._unlent[account] = unlent
                yield

    def _claim(self, account: Account, amount: int) -> None:
        for level in account.lineage():
            self.claimed.used[level] += amount
            if its_own := min(amount, self._unlent.get(level, 0)):
                self._unlent[level] -= its_own
                amount -= its_own
