"""The limit on a group whose budget is spent: it starts only what a guarantee covers."""

from __future__ import annotations

from quota.elastic.model.charge import Charge
from quota.elastic.model.decision import Shortfall
from quota.elastic.model.options import Options
from quota.elastic.sharing.by_flavor import Exceeded, More
from quota.elastic.sharing.guarantee import guaranteed_path
from quota.elastic.sharing.quota_info import QuotaInfo


def over_budget(group: QuotaInfo, charge: Charge, options: Options, more: More) -> Exceeded:
    """Where a spent budget bars the charge. No guarantee is touched: any min from there down to the group will do.

    Say a parent with a min of 8 has spent its budget, and one child still runs 10. Another child may start its own min.
    """
    over: Exceeded = []
    for account, amount in group.charges(charge) if group.is_over_budget else ():
        guaranteed = guaranteed_path(group, account, charge, options, more)
        for level in reversed(account.path[len(guaranteed) :]):
            if level.is_spent:
                used, limit = level.used + more.get(level, 0), level.effective_min(options.scale_min)
                over.append((level, Shortfall(level.resource, amount, used, limit, "budget")))
                break
    return over
