"""Does a charge fit its group's limits? The queue, the filter, reclaim and predictions all ask here.

Each function takes an optional `extra`: use that is not in the accounts but must be counted, such as reservations.
"""

from __future__ import annotations

from quota.elastic.model.charge import Amounts, Charge
from quota.elastic.model.decision import Decision, Reason, Shortfall
from quota.elastic.model.options import Options
from quota.elastic.sharing.account import Account
from quota.elastic.sharing.by_budget import over_budget
from quota.elastic.sharing.by_flavor import Exceeded, split
from quota.elastic.sharing.guarantee import beyond_guarantee, guaranteed_runtimes
from quota.elastic.sharing.quota_info import QuotaInfo
from quota.elastic.sharing.usage_delta import UsageDelta


def check_quota(
    group: QuotaInfo,
    charge: Charge,
    options: Options,
    extra: UsageDelta | None = None,
    exact: bool = False,
    lost: Amounts | None = None,
) -> Decision:
    """Decide for a charge that is counted as demand and not as used.

    The rules, in order: its group's runtime, min if it is non-preemptible, and each ancestor's runtime.
    """
    over = over_runtime(group, charge, options, extra, exact, lost)
    if over or charge.non_preemptible:
        return _first_refusal(group, charge, options, over, extra)
    return group.fits


def over_runtime(
    group: QuotaInfo,
    charge: Charge,
    options: Options,
    extra: UsageDelta | None = None,
    exact: bool = False,
    lost: Amounts | None = None,
    evicts: bool = False,
) -> Exceeded:
    """Where on its path the charge would pass a runtime or a spent budget, if the pool were smaller by `lost`.

    It walks down from the root with bounds on each runtime, and works one out only where they leave the answer
    open, or for `exact` figures. A group outside the sharing has its max for a runtime.
    """
    accounts, amounts = group.accounts, charge.amounts
    over: Exceeded = []
    if group.has_flavors:
        amounts, over = split(group, charge, options, extra.used if extra else {}, lost, evicts)
    for resource, amount in amounts.items():
        account = accounts.get(resource)
        if account is None or not amount:
            continue
        if not account.path:
            used = account.used + extra.used.get(account, 0) if extra else account.used
            if used + amount > account.max:
                over.append((account, Shortfall(resource, amount, used, account.max, "max")))
            continue
        above, less = account.root, lost.get(resource, 0) if lost else 0
        pool = above.capacity - above.unshared_used - less
        low = high = pool if pool > 0 else 0
        for level in account.path:
            low, high = above.calculator.bounds(level, low, high)
            above = level
            used = level.used + extra.used.get(level, 0) if extra else level.used
            if used + amount <= low or not (options.check_parent or level is account):
                continue
            if used + amount > level.max and high <= level.max:
                over.append((level, Shortfall(resource, amount, used, level.max, "max")))
                continue
            if account.root.unlent_mins and account.is_kept_below(level, amount, extra.used if extra else {}):
                continue
            if low != high and (exact or used + amount <= high):
                low = high = level.runtime(less)
            if used + amount > high:
                over.append((level, Shortfall(resource, amount, used, high, "runtime", low != high)))
    if over and (options.half_life or group.is_over_budget):
        over = beyond_guarantee(over, group, charge, options, extra.used if extra else {}, lost)
    if group.is_over_budget:
        over += over_budget(group, charge, options, extra.used if extra else {})
    return over


def quota_lack(
    group: QuotaInfo, charge: Charge, options: Options, extra: UsageDelta, lost: Amounts
) -> dict[Account, int]:
    """How much must be freed in each account on the path, for the charge to be within its runtime."""
    by_flavor = dict(split(group, charge, options, extra.used, lost, True)[1]) if group.has_flavors else {}
    lack: dict[Account, int] = {}
    guaranteed = guaranteed_runtimes(group, charge, options, extra.used, lost)
    for level, short in over_runtime(group, charge, options, extra, lost=lost, evicts=True):
        is_exact = level in by_flavor or short.limit_kind == "budget"
        limit = short.limit if is_exact else level.runtime(lost.get(level.resource, 0))
        lack[level] = max(
            lack.get(level, 0), short.used + short.requested - max(limit, guaranteed.get(level, 0))
        )
    return lack


def over_min(group: QuotaInfo, charge: Charge, extra: UsageDelta | None = None) -> tuple[Shortfall, ...]:
    """Where a non-preemptible charge would take its group past min. Resources that min omits are free."""
    if not charge.non_preemptible:
        return ()
    more = extra.non_preemptible if extra else {}
    return tuple(
        Shortfall(account.resource, amount, used, account.min, "min")
        for account, amount in group.charges(charge)
        if account.resource in group.min
        and (used := account.non_preemptible_used + more.get(account, 0)) + amount > account.min
    )


def over_max(
    group: QuotaInfo,
    charge: Charge,
    extra: UsageDelta | None = None,
    is_used: bool = False,
    own_only: bool = False,
) -> bool:
    """Whether the charge would pass a max on its path; or does, if it is counted as used already."""
    more = extra.used if extra else {}
    return any(
        level.used + more.get(level, 0) + (0 if is_used else amount) > level.max
        for account, amount in group.charges(charge)
        for level in ((account,) if own_only else account.lineage())
    )


def excess_over_max(group: QuotaInfo, freed: UsageDelta | None = None) -> dict[Account, int]:
    """By how much a group that shares is above its max, once so much is freed."""
    return {
        account: excess
        for account in group.accounts.values()
        if account.used > account.max
        and account.path
        and (excess := account.used - (freed.used.get(account, 0) if freed else 0) - account.max) > 0
    }


def over_capacity(
    group: QuotaInfo, charge: Charge, extra: UsageDelta | None = None, lost: Amounts | None = None
) -> Exceeded:
    """Where the charge would take more than its tree has in all, less `lost`."""
    pools, more = group.root.accounts, extra.used if extra else {}
    over: Exceeded = []
    for resource, amount in charge.amounts.items():
        if amount and (resource in group.max or not group.shares) and resource in pools:
            pool = pools[resource]
            used = pool.used + more.get(pool, 0) if more else pool.used
            if used + amount > (capacity := pool.capacity - lost.get(resource, 0) if lost else pool.capacity):
                over.append((pool, Shortfall(resource, amount, used, capacity, "capacity")))
    return over


def fits_alone(
    group: QuotaInfo, charge: Charge, options: Options, own_only: bool = False, services_stay: bool = False
) -> bool:
    """Whether the charge would fit today's runtimes, or just its own group's, if all the pods on its path ended.

    Its group's DaemonSet and static pods never do, nor its services with `services_stay`.
    """
    guaranteed: dict[Account, int] = {}
    if group.is_over_budget or options.half_life:
        ended = {level: -level.used for account in group.accounts.values() for level in account.path}
        if over_budget(group, charge, options, ended):
            return False
        guaranteed = guaranteed_runtimes(group, charge, options, ended)
    if lasting := group.service_use if services_stay else group.daemon_use:
        amounts = {
            resource: amount and amount + lasting.get(resource, 0)
            for resource, amount in charge.amounts.items()
        }
        if _outgrown(group, charge, options):
            return False
        charge = Charge(amounts, is_open=charge.is_open)
    if group.has_flavors:
        ended = {level: -level.used for account, _ in group.charges(charge) for level in account.path}
        ordinary, over = split(group, charge, options, ended, None)
        if _outgrown(group, charge, options) or any(
            (level.name == group.name or not own_only) and short.requested > guaranteed.get(level, 0)
            for level, short in over
        ):
            return False
        charge = Charge(ordinary, charge.non_preemptible)
    return not _outgrown(group, charge, options) and all(
        level.runtime_at_least(amount) or amount <= guaranteed.get(level, 0)
        for account, amount in group.charges(charge)
        for level in account.path[0 if options.check_parent and not own_only else -1 :]
    )


def larger_than_max(group: QuotaInfo, charge: Charge, options: Options) -> bool:
    return any(each.limit_kind == "max" for _, each in _outgrown(group, charge, options))


def _first_refusal(
    group: QuotaInfo,
    charge: Charge,
    options: Options,
    over: Exceeded,
    extra: UsageDelta | None,
) -> Decision:
    """The figures come from the first rule that fails, but a limit that can never be met sets the reason."""
    name = limited_by = group.name
    if is_barred := group.is_over_budget and any(each.limit_kind == "budget" for _, each in over):
        over = [each for each in over if each[1].limit_kind == "budget"]
    if group.has_flavors:
        over.sort(key=lambda each: each[1].resource)
    short = tuple([shortfall for level, shortfall in over if level.name == name])
    reason = Reason.OVER_BUDGET if is_barred else Reason.OVER_RUNTIME
    if not short and (short := over_min(group, charge, extra)):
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
    if outgrown := _outgrown(group, charge, options):
        return _never(group, charge, outgrown, short)
    return Decision(False, reason, name, limited_by, short)


def _outgrown(group: QuotaInfo, charge: Charge, options: Options) -> Exceeded:
    """The limits that the charge passes by itself, whatever the runtimes: the maxes, else the mins that bind it."""
    by_max: Exceeded = []
    by_min: Exceeded = []
    promised = group.min if charge.non_preemptible else ()
    for resource, amount in charge.amounts.items():
        level = own = group.accounts.get(resource)
        while level is not None:
            if amount > level.max and level.has_own_max:
                by_max.append((level, Shortfall(resource, amount, level.used, level.max, "max")))
            elif (promised or not level.weight) and level.path and amount > level.min:
                cannot_borrow = not (level.weight or level.plain) and (
                    charge.non_preemptible or not options.backfill
                )
                if cannot_borrow or (level is own and resource in promised):
                    by_min.append(
                        (level, Shortfall(resource, amount, level.non_preemptible_used, level.min, "min"))
                    )
            level = level.parent
    return by_max or by_min


def _never(group: QuotaInfo, charge: Charge, limits: Exceeded, short: tuple[Shortfall, ...]) -> Decision:
    """The refusal of a charge that has outgrown these limits. It names the nearest group that has one."""
    name = next(each.name for each in group.lineage() if any(level.name == each.name for level, _ in limits))
    outgrown = {level.resource: shortfall for level, shortfall in limits if level.name == name}
    by_max = limits[0][1].limit_kind == "max"
    promised = group.min if charge.non_preemptible and name == group.name else ()
    weightless = not by_max and not any(each in promised for each in outgrown)
    return Decision(
        False,
        Reason.LARGER_THAN_MAX if by_max else Reason.LARGER_THAN_MIN,
        group.name,
        name,
        tuple(outgrown.get(each.resource, each) for each in short),
        "a weight of zero cannot borrow" if weightless else "",
        tuple(outgrown.values()),
    )
