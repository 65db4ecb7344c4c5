"""The limit on a group whose budget is spent: it starts only what a min covers."""

from __future__ import annotations

from quota.elastic.model.charge import Charge
from quota.elastic.model.decision import Shortfall
from quota.elastic.model.options import Options
from quota.elastic.sharing.account import Account
from quota.elastic.sharing.by_flavor import Exceeded, More, within_flavored_min
from quota.elastic.sharing.quota_info import QuotaInfo


def over_budget(group: QuotaInfo, charge: Charge, options: Options, more: More) -> Exceeded:
    """Where a spent budget bars the charge. No guarantee is touched: any min from there down to the group will do.

    Say a parent with a min of 8 has spent its budget, and one child still runs 10. Another child may start its own min.
    """
    over: Exceeded = []
    for account, amount in group.charges(charge) if group.is_over_budget else ():
        for owner, level in zip(group.lineage(), reversed(account.path), strict=False):
            if _is_guaranteed(owner, level, charge, options, more):
                break
            if level.is_spent:
                used, limit = level.used + more.get(level, 0), level.effective_min(options.scale_min)
                over.append((level, Shortfall(level.resource, amount, used, limit, "budget")))
                break
    return over


def _is_guaranteed(group: QuotaInfo, account: Account, charge: Charge, options: Options, more: More) -> bool:
    """Of a resource with flavors, either the plain min or the flavored one will do."""
    return any(
        each.min_covers(more.get(each, 0) + charge.amounts.get(each.resource, 0), options.scale_min)
        for each in filter(None, (account, account.plain))
    ) or (
        account.resource in group.flavored_mins and within_flavored_min(group, account, charge, options, more)
    )
