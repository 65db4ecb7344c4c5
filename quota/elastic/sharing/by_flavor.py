"""The limits on a resource that is counted both plain and by flavor. Neither's runtime undoes the other's min.

Say a team has a min of 32 H100s, and also runs 24 borrowed A100s. Its plain runtime may be used up, but it may still
start its H100s, and then has to give A100s back. And a team with a plain min of 8 may run those on H100s, whatever its
share of them, if no flavored min claims them.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from quota.elastic.model.charge import Amounts, Charge
from quota.elastic.model.decision import Shortfall
from quota.elastic.model.options import Options
from quota.elastic.sharing.account import Account
from quota.elastic.sharing.quota_info import QuotaInfo

Exceeded = list[tuple[Account, Shortfall]]
More = Mapping[Account, int]
"""Use that is counted beside the accounts'."""


def within_flavored_min(
    group: QuotaInfo, plain: Account, charge: Charge, options: Options, more: More
) -> bool:
    """Whether flavored mins cover all of the charge's resource. If its flavor is open, whether they could."""
    covered = 0
    for each in group.flavored_mins.get(plain.resource, ()):
        if (left := each.min - each.used - more.get(each, 0)) <= 0:
            continue
        if charge.is_open:
            covered += left
        elif (amount := charge.amounts.get(each.resource)) and each.min_covers(
            more.get(each, 0) + amount, options.scale_min
        ):
            covered += amount
    return covered >= charge.amounts[plain.resource]


def split(
    group: QuotaInfo, charge: Charge, options: Options, more: More, lost: Amounts | None, evicts: bool = False
) -> tuple[Amounts, Exceeded]:
    """The part of a charge that ordinary runtimes decide on, and where the rest would pass a limit.

    Where nodes keep a flavor from being overused, a group is held to its share of it only while another waits for that
    flavor alone; or if it `evicts`, since its victims may then do so.
    """
    ordinary: dict[str, int] = {}
    over: Exceeded = []
    for resource, amount in charge.amounts.items():
        account = group.accounts.get(resource)
        if account is None or not amount:
            continue
        if plain := account.plain:
            pool = account.root.runtime(lost.get(resource, 0) if lost else 0)
            if not _is_uncontended(account, amount, pool, more):
                wanted = more.get(plain, 0) + charge.amounts.get(plain.resource, 0)
                takes_all = plain.min_covers(wanted, options.scale_min) or not (
                    evicts or _has_rivals(account)
                )
                over += _over_share(account, amount, pool, more, options, takes_all, evicts)
        elif resource in group.flavored_mins and within_flavored_min(group, account, charge, options, more):
            over += [
                (level, Shortfall(resource, amount, used, level.max, "max"))
                for level in account.path[0 if options.check_parent else -1 :]
                if (used := level.used + more.get(level, 0)) + amount > level.max
            ]
        else:
            ordinary[resource] = amount
    return ordinary, over


def _has_rivals(account: Account) -> bool:
    """Whether the weights must decide: another group waits for the flavor, or only the sum of the shares limits it."""
    above = account.root
    for level in account.path:
        if above.child_request - level.capped_request > above.used - level.used or not level.weight:
            return True
        above = level
    return not account.root.is_just_nodes


def _is_uncontended(account: Account, amount: int, pool: int, more: More) -> bool:
    """Whether it fits even if every other group gets all that it asks for."""
    above, left = account.root, pool
    for level in account.path:
        left = min(level.max, left - above.child_request + level.capped_request)
        if level.used + more.get(level, 0) + amount > left or not level.weight:
            return False
        above = level
    return True


def _over_share(
    account: Account, amount: int, pool: int, more: More, options: Options, takes_all: bool, evicts: bool
) -> Iterator[tuple[Account, Shortfall]]:
    """A pod that accepts several flavors is demand on none. So the limit is what the group would get if it asked.

    With `takes_all`, it is all that others' mins of the flavor leave. A max that is only the plain one's is left to
    the plain resource. A pod that `evicts` is always given the share, since getting below the max may not be enough.
    """
    above, total = account.root, pool
    for level in account.path:
        calculator = above.calculator
        total = (calculator.unclaimed if takes_all else calculator.share_if_asked)(level, total)
        above, total, used = level, min(total, level.max), level.used + more.get(level, 0)
        if used + amount <= total or not (options.check_parent or level is account):
            continue
        if account.root.unlent_mins and account.is_kept_below(level, amount, more):
            continue
        if evicts or used + amount <= level.max:
            yield level, Shortfall(level.resource, amount, used, total, "runtime")
        elif level.has_own_max:
            yield level, Shortfall(level.resource, amount, used, level.max, "max")
