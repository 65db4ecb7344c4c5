"""Pods counted on the side: what the books would say if they were running, or were gone."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence

from quota.elastic.model.pod import QuotaPod
from quota.elastic.sharing.account import Account
from quota.elastic.sharing.quota_info import QuotaInfo


class UsageDelta:
    __slots__ = ("non_preemptible", "used")

    def __init__(self, *parts: UsageDelta | None) -> None:
        self.used: Counter[Account] = Counter()
        self.non_preemptible: Counter[Account] = Counter()
        for part in parts:
            if part is not None:
                self.used.update(part.used)
                self.non_preemptible.update(part.non_preemptible)

    @classmethod
    def within(cls, accounts: Iterable[Account], parts: Sequence[UsageDelta]) -> UsageDelta:
        """The sum of the parts, in these accounts only."""
        total = cls()
        for account in accounts:
            total.used[account] = sum([part.used.get(account, 0) for part in parts])
            total.non_preemptible[account] = sum([part.non_preemptible.get(account, 0) for part in parts])
        return total

    def add(self, group: QuotaInfo, pod: QuotaPod, sign: int = 1) -> None:
        for account, amount in group.charges(pod):
            for level in account.lineage():
                self.used[level] += sign * amount
                if pod.non_preemptible:
                    self.non_preemptible[level] += sign * amount
