"""What a guarantee covers, and the rule that neither history nor a budget keeps that from starting.

Say a group has a min of 8 GPUs, and its pods ask for 5 cores beside each GPU. History or a spent budget may leave it a
runtime of 2 cores. Its first 8 pods are still judged by the cores that it would get without either.
"""

from __future__ import annotations

from collections.abc import Iterable

from quota.elastic.model.charge import Amounts, Charge
from quota.elastic.model.options import Options
from quota.elastic.sharing.account import FULL_FAVOUR, UNLIMITED, Account
from quota.elastic.sharing.by_flavor import Exceeded, More, within_flavored_min
from quota.elastic.sharing.quota_info import QuotaInfo

ALWAYS_REQUESTED = ("cpu", "memory")


def names_in_min(group: QuotaInfo, account: Account) -> bool:
    """A min of zero for cpu or memory is as good as none, or no pod at all would be covered."""
    return account.resource in group.min and bool(account.min or account.resource not in ALWAYS_REQUESTED)


def within_min(group: QuotaInfo, charge: Charge, options: Options, more: More | None = None) -> bool:
    """Whether the group's effective min covers the charge, on the resources that its min names.

    Of a resource with flavors, either the plain min or the flavored one will do.
    """
    more, covered = more or {}, False
    for account, amount in group.charges(charge):
        if account.plain is None and names_in_min(group, account):
            if not account.min_covers(more.get(account, 0) + amount, options.scale_min) and not (
                group.flavored_mins and within_flavored_min(group, account, charge, options, more)
            ):
                return False
            covered = True
    return covered


def within_guarantee(group: QuotaInfo, charge: Charge, options: Options, more: More | None = None) -> bool:
    """`within_min`, if only on its devices: a min of those is of no use without the cpu and memory beside them."""
    devices = {resource: amount for resource, amount in charge.amounts.items() if "/" in resource}
    return within_min(group, charge, options, more) or (
        bool(devices) and within_min(group, Charge(devices, is_open=charge.is_open), options, more)
    )


def is_served_first(group: QuotaInfo, charge: Charge, options: Options, more: More | None = None) -> bool:
    """Whether it has the tier `WITHIN_MIN`. Else history or a budget would give its room to other groups first."""
    covers = within_guarantee if options.half_life or group.is_over_budget else within_min
    return covers(group, charge, options, more)


def is_served_next(group: QuotaInfo, charge: Charge, options: Options) -> bool:
    """Whether it has the tier `WITHIN_ANCESTORS_MIN`, for the same reason."""
    return bool(options.half_life or group.is_over_budget) and any(
        each is not group and set_back_on(each, charge, options) and within_guarantee(each, charge, options)
        for each in group.lineage()
    )


def rests_on_history(group: QuotaInfo, charge: Charge, options: Options, more: More) -> bool:
    """Whether it fits a runtime only because history gives its group more than the written weights do.

    It must not be served first then, or other groups' history would lose their guaranteed pods the room.
    """
    return any(
        account.used + wanted > account.stated_runtimes(dict.fromkeys(account.path, UNLIMITED))[-1]
        for account, amount in group.charges(charge)
        if account.path and account.plain is None
        if not account.min_covers(wanted := more.get(account, 0) + amount, options.scale_min)
        if account.runtime_at_least(account.used + wanted)
    )


def set_back_on(group: QuotaInfo, charge: Charge, options: Options) -> list[str]:
    """The charge's resources of which history or a budget may have lowered the group's runtime."""
    return [
        account.resource
        for account, _ in group.charges(charge)
        if group.is_over_budget or (options.half_life and any(it.favour < FULL_FAVOUR for it in account.path))
    ]


def guaranteed_path(
    group: QuotaInfo, account: Account, charge: Charge, options: Options, more: More
) -> tuple[Account, ...]:
    """The part of the account's path on which history and budgets do not count against the charge.

    It runs from the top down to the nearest group whose guarantee covers the charge, or just this resource of it.
    """
    for owner, level in zip(group.lineage(), reversed(account.path), strict=False):
        if _covers(owner, level, charge, options, more) or within_guarantee(owner, charge, options, more):
            return level.path
    return ()


def guaranteed_runtimes(
    group: QuotaInfo,
    charge: Charge,
    options: Options,
    more: More,
    lost: Amounts | None = None,
    resources: Iterable[str] | None = None,
) -> dict[Account, int]:
    """The runtimes that a guaranteed charge may go by, where they are higher than the accounts' own.

    On the `guaranteed_path` they are what the written weights give if the groups ask for all, so no budget caps them.
    Below an ancestor's guarantee, history still divides what that gets of a resource which its min does not cover.
    """
    runtimes: dict[Account, int] = {}
    if not (options.half_life or group.is_over_budget):
        return runtimes
    for account in filter(None, map(group.accounts.get, charge.amounts if resources is None else resources)):
        amount = charge.amounts[account.resource]
        if not (amount and (path := guaranteed_path(group, account, charge, options, more))):
            continue
        less, above = lost.get(account.resource, 0) if lost else 0, path[-1]
        runtimes |= zip(path, above.stated_runtimes(dict.fromkeys(path, UNLIMITED), less), strict=True)
        wanted = more.get(above, 0) + amount
        for level in () if above.min_covers(wanted, options.scale_min) else account.path[len(path) :]:
            runtimes[level], above = above.calculator.runtime(level, runtimes[above]), level
    return runtimes


def beyond_guarantee(
    over: Exceeded,
    group: QuotaInfo,
    charge: Charge,
    options: Options,
    more: More,
    lost: Amounts | None = None,
) -> Exceeded:
    """Without the runtimes that are too small only because of history or a budget, if the charge is guaranteed."""
    resources = {level.resource for level, short in over if short.limit_kind == "runtime"}
    runtimes = guaranteed_runtimes(group, charge, options, more, lost, resources)
    return [(level, short) for level, short in over if short.used + short.requested > runtimes.get(level, 0)]


def _covers(group: QuotaInfo, account: Account, charge: Charge, options: Options, more: More) -> bool:
    """Of a resource with flavors, either the plain min or the flavored one will do."""
    return any(
        each.min_covers(more.get(each, 0) + charge.amounts.get(each.resource, 0), options.scale_min)
        for each in filter(None, (account, account.plain))
    ) or (
        account.resource in group.flavored_mins and within_flavored_min(group, account, charge, options, more)
    )
