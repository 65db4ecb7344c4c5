"""The rules that a pod must pass, in order: its group's runtime, min if non-preemptible, each ancestor."""

from __future__ import annotations

from quota.elastic.account import Account
from quota.elastic.decision import Decision, Reason, Shortfall
from quota.elastic.pod import QuotaPod
from quota.elastic.quota_info import QuotaInfo
from quota.elastic.spec import SYSTEM
from quota.elastic.tally import Tally


def judge(
    group: QuotaInfo, pod: QuotaPod, check_parent: bool, extra: Tally | None = None, exact: bool = False
) -> Decision:
    """Decide for a pod that is counted as demand and not as used. `extra` counts as used too."""
    accounts = group.accounts
    over: list[tuple[Account, Shortfall]] = []
    for resource, amount in pod.requests.amounts.items():
        account = accounts.get(resource)
        if account is None or not amount:
            continue
        if not account.path:
            used = account.used + extra.used[account] if extra else account.used
            if used + amount > account.max:
                over.append((account, Shortfall(resource, amount, used, account.max, "max")))
            continue
        above = account.root
        low = high = above.capacity - above.unshared_used if above.capacity > above.unshared_used else 0
        for level in account.path:
            low, high = above.calculator.bounds(level, low, high)
            above = level
            used = level.used + extra.used[level] if extra else level.used
            if used + amount <= low or not (check_parent or level is account):
                continue
            if used + amount > level.max and high <= level.max:
                over.append((level, Shortfall(resource, amount, used, level.max, "max")))
                continue
            if low != high and (exact or used + amount <= high):
                low = high = level.runtime()
            if used + amount > high:
                over.append((level, Shortfall(resource, amount, used, high, "runtime", low != high)))
    if over or pod.non_preemptible:
        return _first_refusal(group, pod, over, extra)
    return group.fits


def judge_kept(
    group: QuotaInfo, pod: QuotaPod, check_parent: bool, kept: Tally, extra: Tally | None
) -> Decision:
    """Decide for a pod that fits as things are, given the room that is kept for nominees."""
    if group.name == SYSTEM:
        return group.fits
    taken = Tally(kept, extra) if extra else kept
    decision = judge(group, pod, check_parent, taken)
    if not decision.fits:
        return Decision(False, Reason.KEPT_FOR_ANOTHER, group.name, decision.limited_by, decision.shortfalls)
    root = group.root
    short = tuple(
        Shortfall(resource, amount, pool.used + taken.used[pool], pool.capacity, "capacity")
        for resource, amount in pod.requests.amounts.items()
        if amount
        and (resource in group.max or not group.shares)
        and (pool := root.accounts.get(resource))
        and kept.used[pool]
        and pool.used + taken.used[pool] + amount > pool.capacity
    )
    return Decision(False, Reason.KEPT_FOR_ANOTHER, group.name, root.name, short) if short else decision


def over_min(group: QuotaInfo, pod: QuotaPod, extra: Tally | None) -> tuple[Shortfall, ...]:
    """Where a non-preemptible pod would take its group past min. Resources that min omits are free."""
    if not pod.non_preemptible:
        return ()
    return tuple(
        Shortfall(account.resource, amount, used, account.min, "min")
        for account, amount in group.charges(pod)
        if account.resource in group.spec.min
        and (used := account.non_preemptible_used + (extra.non_preemptible[account] if extra else 0)) + amount
        > account.min
    )


def _first_refusal(
    group: QuotaInfo, pod: QuotaPod, over: list[tuple[Account, Shortfall]], extra: Tally | None
) -> Decision:
    """The figures come from the first rule that fails, but a limit that can never be met sets the reason."""
    name = group.name
    short = [shortfall for level, shortfall in over if level.name == name]
    past_min = over_min(group, pod, extra)
    never_min = any(shortfall.requested > shortfall.limit for shortfall in past_min)
    if past_min and not short:
        return Decision(False, Reason.LARGER_THAN_MIN if never_min else Reason.OVER_MIN, name, name, past_min)
    if not over:
        return group.fits
    limited_by = name
    if not short:
        failed = {level.name for level, _ in over}
        limited_by = next(ancestor.name for ancestor in group.lineage() if ancestor.name in failed)
        short = [shortfall for level, shortfall in over if level.name == limited_by]
    reason = Reason.OVER_RUNTIME
    for shortfall in short:
        level: Account | None = group.accounts[shortfall.resource]
        while level is not None:
            if shortfall.requested > level.max:
                return _larger_than(level, group, short)
            level = level.parent
        if shortfall.limit_kind == "max":
            reason = Reason.OVER_MAX
    return Decision(False, Reason.LARGER_THAN_MIN if never_min else reason, name, limited_by, tuple(short))


def _larger_than(limit: Account, group: QuotaInfo, short: list[Shortfall]) -> Decision:
    ceilings = next(each for each in group.lineage() if each.name == limit.name).accounts
    figures = tuple(
        Shortfall(each.resource, each.requested, ceiling.used, ceiling.max, "max")
        if (ceiling := ceilings.get(each.resource)) and each.requested > ceiling.max
        else each
        for each in short
    )
    return Decision(False, Reason.LARGER_THAN_MAX, group.name, limit.name, figures)
