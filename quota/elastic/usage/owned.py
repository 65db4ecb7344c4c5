"""Which part of a group's use is owned, and which is borrowed."""

from __future__ import annotations

from quota.elastic.model.charge import Amounts
from quota.elastic.model.flavor import Flavors
from quota.elastic.sharing.quota_info import QuotaInfo


def owned_part(group: QuotaInfo, used: Amounts, flavors: Flavors, scale_min: bool) -> dict[str, float]:
    """Use within the effective min is owned. What flavored mins leave of a plain one covers all flavors alike.

    Say a group has a min of 8 GPUs, of which 2 are H100s, and runs 6 H100s and 8 A100s. Its flavored min covers 2
    H100s. The other 6 of its min cover half of the other 12 GPUs, so it owns 4 H100s and 4 A100s.
    """
    owned: dict[str, float] = {}
    for resource, amount in used.items():
        account = group.accounts.get(resource)
        owned[resource] = min(amount, account.effective_min(scale_min)) if account and account.min else 0
    for resource, amount in used.items() if group.has_flavors else ():
        names = [name for name in flavors.of(resource) if name in used]
        by_flavor = sum(owned[name] for name in names)
        if (left := owned[resource] - by_flavor) > 0:
            for name in names:
                owned[name] += (used[name] - owned[name]) * left / (amount - by_flavor)
    return owned
