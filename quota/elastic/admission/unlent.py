"""What a group does not lend counts as taken, in each max above it and in the pool, so that it can start at any time.

Runtimes alone do not see to that. Say 8 GPUs are the mins of a keeper, which lends none of its 4, and of an owner. A
third group has borrowed the owner's 4. The owner is then within its runtime, but the free 4 are the keeper's.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator

from quota.elastic.admission.ahead import Ahead
from quota.elastic.model.charge import Amounts, Charge
from quota.elastic.model.decision import NOT_LENT, Decision, Reason, Shortfall
from quota.elastic.model.options import Options, schedules
from quota.elastic.sharing.account import Account
from quota.elastic.sharing.by_flavor import Exceeded, within_flavored_min
from quota.elastic.sharing.quota_info import QuotaInfo
from quota.elastic.sharing.unlent import IdleMins, UnlentMins
from quota.elastic.sharing.usage_delta import UsageDelta
from quota.elastic.state.quota_state import QuotaState

IdleIn = Callable[[Account, UnlentMins], IdleMins]
"""For a root: its idle mins beside whatever else is to be counted as used."""


def check_unlent(state: QuotaState, group: QuotaInfo, charge: Charge) -> Decision:
    """Quota's answer, with nothing reserved, for a charge that fits its runtimes."""
    if not (over := over_unlent(group, charge, state.options, unreserved(state))):
        return group.fits
    return Decision(False, Reason.OVER_RUNTIME, group.name, *nearest(over), NOT_LENT)


def nearest(over: Exceeded) -> tuple[str, tuple[Shortfall, ...]]:
    """The lowest group whose limit is passed, and how."""
    name = max((level for level, _ in over), key=lambda level: len(level.path)).name
    short = (each for level, each in over if level.name == name)
    return name, tuple(sorted(short, key=lambda each: each.resource))


def unreserved(state: QuotaState) -> IdleIn:
    return lambda _, mins: mins.idle(state.options.scale_min)


def beside_reserved(state: QuotaState, ahead: Ahead, more: UsageDelta | None = None) -> IdleIn:
    reserved, change = state.reservations.quota.used, ahead.less_than_all()
    if more:
        change.add(more)
    return lambda pool, mins: mins.idle(state.options.scale_min, reserved).after(change.used, pool)


def over_unlent(
    group: QuotaInfo,
    charge: Charge,
    options: Options,
    idle_in: IdleIn,
    in_share: bool = True,
    lost: Amounts | None = None,
) -> Exceeded:
    """Where the charge would take what is not lent, if the capacity were smaller by `lost`.

    Where the engine only answers, a charge `in_share` is judged by runtimes alone. So it is where usage is guaranteed,
    or mins exceed the pool and are not scaled: no group need then be above its runtime, and the wait would have no end.
    """
    over: Exceeded = []
    if in_share and (options.guarantee_usage or not schedules(options)):
        return over
    for account, amount in group.charges(charge):
        pool = account.root
        if not (account.path and (mins := pool.unlent_mins)):
            continue
        before = idle_in(pool, mins)
        if in_share and mins.exceed_the_pool and not options.scale_min:
            continue
        capacity = pool.capacity - (lost.get(pool.resource, 0) if lost else 0)
        passed = [
            (level, short)
            for level, short in _passed(account, amount, before, capacity)
            if options.check_parent or not in_share or level in (account, pool)
        ]
        if passed and not (in_share and _goes_by_flavor(group, account, charge, options, idle_in)):
            over += passed
    return over


def _passed(
    account: Account, amount: int, before: IdleMins, capacity: int
) -> Iterator[tuple[Account, Shortfall]]:
    """Above a group that has kept all of the amount idle, it takes nothing that was not counted already."""
    after = None
    for level in account.lineage():
        limit, kind = (level.max, "max") if level.parent else (capacity, "capacity")
        if not (was_idle := before.below(level)) or before.used(level) + was_idle + amount <= limit:
            continue
        after = after or before.after(dict.fromkeys(account.lineage(), amount), account.root)
        idle = after.below(level)
        if idle and was_idle - idle < amount and (used := before.used(level) + idle) + amount > limit:
            yield level, Shortfall(level.resource, amount, used, limit, kind)


def _goes_by_flavor(
    group: QuotaInfo, plain: Account, charge: Charge, options: Options, idle_in: IdleIn
) -> bool:
    """Whether a flavored min goes first: it is not lent either, or its group's own borrowing is in its way."""
    if plain.resource not in group.flavored_mins:
        return False
    used = {
        each: idle_in(each.root, mins).used(each) if (mins := each.root.unlent_mins) else each.used
        for each in (plain, *group.flavored_mins[plain.resource])
    }
    wanted = {each: n + asked for each, n in used.items() if (asked := charge.amounts.get(each.resource))}
    return within_flavored_min(
        group, plain, charge, options, {it: n - it.used for it, n in used.items()}
    ) and (
        charge.is_open
        or not plain.runtime_at_least(wanted.pop(plain))
        or all(n <= each.unlent for each, n in wanted.items())
    )
