"""The runtimes that the weights would give as they are written, with no history."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import cast

from quota.elastic.sharing.account import Account
from quota.elastic.sharing.calculator import RuntimeQuotaCalculator


@dataclass(eq=False, slots=True)
class _Child:
    name: str
    min: int
    weight: int
    capped_request: int = 0
    guaranteed: int = 0


_Family = tuple[RuntimeQuotaCalculator, dict[Account, _Child]]


class StatedShares:
    """It keeps a second calculator for each parent that it is asked about."""

    def __init__(self, memo: dict[object, object]) -> None:
        """`memo` is emptied whenever a total changes."""
        self._memo = memo
        self.families: dict[Account, _Family] = {}

    def runtime(self, account: Account, if_asked: bool = False) -> int:
        """With `if_asked`, what it would be if the group and its ancestors asked for all."""
        above = account.root
        total = above.runtime()
        for level in account.path:
            calculator, children = self._family(above)
            total = (calculator.share_if_asked if if_asked else calculator.runtime)(children[level], total)
            above, total = level, min(total, level.max) if if_asked else total
        return total

    def _family(self, parent: Account) -> _Family:
        if parent not in self.families:
            self.families[parent] = parent.calculator.empty_copy(), {}
        elif (self, parent) in self._memo:
            return self.families[parent]
        self._memo[self, parent] = True
        calculator, children = self.families[parent]
        for account, child in list(children.items()):
            if account.parent is not parent or (child.min, child.weight) != (
                account.min,
                account.stated_weight,
            ):
                calculator.remove(children.pop(account))
        for account in cast("Iterable[Account]", parent.calculator.children):
            if account not in children:
                children[account] = _Child(account.name, account.min, account.stated_weight)
                calculator.add(children[account])
            child = children[account]
            if (child.capped_request, child.guaranteed) != (account.capped_request, account.guaranteed):
                child.capped_request, child.guaranteed = account.capped_request, account.guaranteed
                calculator.changed.add(child)
        return calculator, children
