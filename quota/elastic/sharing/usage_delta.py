"""Use that is counted beside the accounts: that of pods which are about to start or, if negative, to go."""

from __future__ import annotations

from quota.elastic.model.charge import Charge, add_amounts, remainder
from quota.elastic.sharing.account import Account
from quota.elastic.sharing.quota_info import QuotaInfo


class UsageDelta:
    """It moves no runtime. To ask what a real change would do to the runtimes, use a `Trial`."""

    __slots__ = ("non_preemptible", "used")

    def __init__(self) -> None:
        self.used: dict[Account, int] = {}
        """At the group's own accounts and at each ancestor's. No entry is zero."""
        self.non_preemptible: dict[Account, int] = {}

    @classmethod
    def of(cls, group: QuotaInfo, charge: Charge) -> UsageDelta:
        delta = cls()
        for account, amount in group.charges(charge):
            level: Account | None = account
            while level is not None:
                delta.used[level] = amount
                level = level.parent
        if charge.non_preemptible:
            delta.non_preemptible = dict(delta.used)
        return delta

    def add(self, other: UsageDelta, times: int = 1) -> None:
        add_amounts(self.used, other.used, times)
        if other.non_preemptible:
            add_amounts(self.non_preemptible, other.non_preemptible, times)

    def on_path(self, group: QuotaInfo, charge: Charge) -> UsageDelta:
        """A copy of just the part that bears on this charge."""
        part = UsageDelta()
        if self.used or self.non_preemptible:
            for resource in charge.amounts:
                level = group.accounts.get(resource) or (
                    None if group.shares else group.root.accounts.get(resource)
                )
                while level is not None:
                    if level in self.used:
                        part.used[level] = self.used[level]
                    if level in self.non_preemptible:
                        part.non_preemptible[level] = self.non_preemptible[level]
                    level = level.parent
        return part

    def less(self, other: UsageDelta) -> UsageDelta:
        """What is left of it once the other is taken off, where that is above zero."""
        left = UsageDelta()
        left.used = remainder(self.used, [other.used])
        if self.non_preemptible:
            left.non_preemptible = remainder(self.non_preemptible, [other.non_preemptible])
        return left
