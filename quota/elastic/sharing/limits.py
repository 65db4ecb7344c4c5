"""The rules that a pod must pass, in order: its group's runtime, min if non-preemptible, each ancestor."""

from __future__ import annotations

from quota.elastic.model.decision import Decision, Reason, Shortfall
from quota.elastic.model.options import Options
from quota.elastic.model.pod import QuotaPod
from quota.elastic.model.spec import SYSTEM
from quota.elastic.sharing.account import Account
from quota.elastic.sharing.quota_info import QuotaInfo
from quota.elastic.sharing.usage_delta import UsageDelta
from quota.elastic.state.reservations import Nominations


def check_quota(
    group: QuotaInfo, pod: QuotaPod, options: Options, extra: UsageDelta | None = None, exact: bool = False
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
            if used + amount <= low or not (options.check_parent or level is account):
                continue
            if used + amount > level.max and high <= level.max:
                over.append((level, Shortfall(resource, amount, used, level.max, "max")))
                continue
            if low != high and (exact or used + amount <= high):
                low = high = level.runtime()
            if used + amount > high:
                over.append((level, Shortfall(resource, amount, used, high, "runtime", low != high)))
    if over or pod.non_preemptible:
        return _first_refusal(group, pod, options, over, extra)
    return group.fits


def check_reservations(
    group: QuotaInfo, pod: QuotaPod, options: Options, nominations: Nominations, extra: UsageDelta | None
) -> Decision:
    """Decide for a pod that fits as things are, given the room that is kept for nominees."""
    if group.name == SYSTEM:
        return group.fits
    kept = taken = nominations.kept_from(pod.uid)
    root = group.root
    if extra:
        levels = [level for account, _ in group.charges(pod) for level in account.lineage()]
        taken = UsageDelta.within([*levels, *root.accounts.values()], [kept, extra])
    decision = check_quota(group, pod, options, taken)
    if not decision.fits:
        return Decision(False, Reason.KEPT_FOR_ANOTHER, group.name, decision.limited_by, decision.shortfalls)
    short = tuple(
        Shortfall(resource, amount, pool.used + taken.used[pool], pool.capacity, "capacity")
        for resource, amount in pod.requests.amounts.items()
        if amount
        and (resource in group.max or not group.shares)
        and (pool := root.accounts.get(resource))
        and (
            (kept.used[pool] and pool.used + taken.used[pool] + amount > pool.capacity)
            or (not group.shares and _squeezes_a_nominee(nominations, pool, amount))
        )
    )
    return Decision(False, Reason.KEPT_FOR_ANOTHER, group.name, root.name, short) if short else decision


def _squeezes_a_nominee(nominations: Nominations, pool: Account, amount: int) -> bool:
    """Whether taking this much off the pool would leave a nominee without the runtime that it was promised."""
    squeezed = {
        account: account.runtime(amount)
        for account, growth in nominations.growth.items()
        if account.path
        and account.root is pool
        and not account.runtime_at_least(account.used + growth, amount)
    }
    return any(account.runtime_at_least(runtime + 1) for account, runtime in squeezed.items())


def over_min(group: QuotaInfo, pod: QuotaPod, extra: UsageDelta | None) -> tuple[Shortfall, ...]:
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
    group: QuotaInfo,
    pod: QuotaPod,
    options: Options,
    over: list[tuple[Account, Shortfall]],
    extra: UsageDelta | None,
) -> Decision:
    """The figures come from the first rule that fails, but a limit that can never be met sets the reason."""
    name = limited_by = group.name
    short = tuple([shortfall for level, shortfall in over if level.name == name])
    reason = Reason.OVER_RUNTIME
    if not short and (short := over_min(group, pod, extra)):
        reason = Reason.OVER_MIN
    elif not short:
        if not over:
            return group.fits
        failed = {level.name for level, _ in over}
        limited_by = next(ancestor.name for ancestor in group.lineage() if ancestor.name in failed)
        short = tuple([shortfall for level, shortfall in over if level.name == limited_by])
    for shortfall in short:
        if shortfall.limit_kind == "max":
            reason = Reason.OVER_MAX
    return _never(group, pod, options, short) or Decision(False, reason, name, limited_by, short)


def _never(
    group: QuotaInfo, pod: QuotaPod, options: Options, short: tuple[Shortfall, ...]
) -> Decision | None:
    """The refusal of a pod that would not fit even if it were alone: by a max, else by a min."""
    by_max: list[tuple[Account, int]] = []
    by_min: list[tuple[Account, int]] = []
    promised = group.spec.min if pod.non_preemptible else ()
    for resource, amount in pod.requests.amounts.items():
        level = own = group.accounts.get(resource)
        while level is not None:
            if amount > level.max:
                by_max.append((level, amount))
            elif (promised or not level.weight) and level.path and amount > level.min:
                cannot_borrow = not level.weight and (pod.non_preemptible or not options.backfill)
                if cannot_borrow or (level is own and resource in promised):
                    by_min.append((level, amount))
            level = level.parent
    if not by_max and not by_min:
        return None
    name = next(
        each.name for each in group.lineage() if any(a.name == each.name for a, _ in by_max or by_min)
    )
    outgrown = {
        level.resource: Shortfall(level.resource, amount, level.used, level.max, "max")
        if by_max
        else Shortfall(level.resource, amount, level.non_preemptible_used, level.min, "min")
        for level, amount in by_max or by_min
        if level.name == name
    }
    weightless = not by_max and not (name == group.name and any(each in promised for each in outgrown))
    return Decision(
        False,
        Reason.LARGER_THAN_MAX if by_max else Reason.LARGER_THAN_MIN,
        group.name,
        name,
        tuple(outgrown.get(each.resource, each) for each in short),
        "a weight of zero cannot borrow" if weightless else "",
        tuple(outgrown.values()),
    )
