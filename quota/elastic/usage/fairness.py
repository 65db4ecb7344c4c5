"""With a half-life, groups that have borrowed less lately get spare capacity first."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection

from quota.elastic.model.charge import Charge
from quota.elastic.model.order import PastBorrowing
from quota.elastic.sharing.account import FULL_FAVOUR, UNLIMITED, Account
from quota.elastic.sharing.by_flavor import More
from quota.elastic.sharing.quota_info import QuotaInfo
from quota.elastic.sharing.tree import QuotaTree
from quota.elastic.usage.ledger import Ledger
from quota.steps import Steps, in_slices

_HALVINGS = 6
"""Of the weight of the sibling that has borrowed the most. No weight falls further."""
_STEPS_IN_A_HALVING = 8
"""Sharing costs a step for each distinct weight, so there are few."""
_SETTLED_AFTER = 16
"""Half-lives of unchanged use, after which history stands still."""


class Fairness:
    """A group's *history* is what it has borrowed lately, in seconds of its weight's part of the pool.

    Among siblings, the longest history halves a weight six times, and one half as long three times. So equal histories
    leave the proportions as they are, and a difference is paid back until they are equal.

    Say a and b have equal weights and no mins, on 8 GPUs. a has borrowed 24 GPU-hours lately, and b 16. Their weights
    count for 1/64 and 1/16, so a gets 2 GPUs and b gets 6.
    """

    def __init__(
        self, tree: QuotaTree, ledger: Ledger, half_life: float, on_change: Callable[[Collection[str]], None]
    ) -> None:
        self._tree, self._ledger, self._half_life, self._on_change = tree, ledger, half_life, on_change
        self._short_history = min(half_life / 8, 3600.0)
        """Seconds. Shorter histories count for less in proportion, so that old and small ones fade."""
        self.weighed_at = self.changed_at = -math.inf
        self._revision = 0

    def go_on_from(self, other: Fairness) -> Steps[None]:
        """For a copy that is played forward: it has the other's weights, until that would weigh anew."""
        self.weighed_at, self.changed_at = other.weighed_at, other.changed_at
        for group in list(self._tree):
            original = other._tree.groups.get(group.name, group)
            for resource, account in group.accounts.items():
                if account.path and (theirs := original.accounts.get(resource)):
                    account.fair_part, account.history = theirs.fair_part, theirs.history
                    if account.set_favour(theirs.favour):
                        self._on_change(())
            yield

    def past_borrowing(self, group: QuotaInfo, charge: Charge, earlier: More) -> PastBorrowing:
        """Its place among those that backfill: the longest history in what it asks for, of each group from the top.

        What its own group borrows now, or has `earlier` turns for, counts at once, as if it had run for a while.
        """
        longest: list[float] = []
        for account, _ in group.charges(charge):
            for depth, level in enumerate(account.path if account.plain is None else ()):
                history = level.history
                if level is account and level.fair_part:
                    borrowed = level.used + earlier.get(level, 0) - level.min
                    history += self._short_history * max(0, borrowed) / level.fair_part
                longest[depth : depth + 1] = [max([history, *longest[depth : depth + 1]])]
        return tuple(longest)

    def next_deadline(self) -> float:
        """For a clock that jumps. History moves ever more slowly while use stays as it is."""
        quiet = self.weighed_at - self.changed_at
        if self.changed_at == -math.inf or quiet > _SETTLED_AFTER * self._half_life:
            return math.inf
        return max(self.weighed_at, self.changed_at) + max(self._interval, self._short_history / 8, quiet / 8)

    def advance(self, has_use_changed: bool) -> Steps[None]:
        ledger = self._ledger
        if has_use_changed:
            self.changed_at = ledger.now
        if ledger.now < self.weighed_at + self._interval and self._revision == ledger.revision:
            return
        self.weighed_at, self._revision = ledger.now, ledger.revision
        families: dict[Account, dict[Account, float]] = {}
        for groups in in_slices(list(self._tree), 64):
            for account in (each for group in groups for each in group.accounts.values()):
                if account.path and account.parent:
                    series = ledger.find(account.name, account.resource)
                    families.setdefault(account.parent, {})[account] = series.recent if series else 0.0
            yield
        for parent, recent in families.items():
            yield from self._weigh(parent, recent)

    @property
    def _interval(self) -> float:
        """Seconds between two passes over the groups."""
        return min(60.0, max(1.0, 0.05 * len(self._tree.groups)))

    def _weigh(self, parent: Account, recent: dict[Account, float]) -> Steps[None]:
        pool, weights = min(parent.max, parent.root.runtime()), sum(each.stated_weight for each in recent)
        longest, weighed = self._short_history, list[Account]()
        for accounts in in_slices(list(recent), 512):
            for each in accounts:
                each.fair_part = (
                    pool * (each.stated_weight or 1) / (weights or 1) if pool < UNLIMITED // 2 else 0
                )
                each.history = recent[each] / each.fair_part if each.fair_part else 0.0
                if self._is_weighed(each):
                    longest = max(longest, each.history)
                    weighed.append(each)
            yield
        favours = {each: _favour(each.history / longest) for each in weighed}
        best = max((favours[each] for each in weighed if each.capped_request > each.min), default=FULL_FAVOUR)
        for accounts in in_slices(list(recent), 128):
            if sum(each.set_favour(favours.get(each, best)) for each in accounts):
                self._on_change(())
            yield

    def _is_weighed(self, account: Account) -> bool:
        """The cpu and memory beside a min of devices count as borrowed. That must not set back a group's other work."""
        group = self._tree.groups.get(account.name)
        if group is None or not account.stated_weight:
            return False
        if account.min or "/" in account.resource:
            return True
        return not any(amount and "/" in name for name, amount in group.min.amounts.items())


def _favour(share_of_longest: float) -> int:
    halvings = round(min(1, share_of_longest) * _HALVINGS * _STEPS_IN_A_HALVING) / _STEPS_IN_A_HALVING
    return round(FULL_FAVOUR / math.exp2(halvings))
