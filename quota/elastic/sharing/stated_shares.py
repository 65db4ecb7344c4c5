"""With a half-life: the shares that the weights would give as they are written, beside those that history gives."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from quota.elastic.sharing.borrowers import NOT_SHORT, Child
from quota.elastic.sharing.calculator import RuntimeQuotaCalculator


@dataclass(eq=False, slots=True)
class _Twin:
    name: str
    min: int
    weight: int
    stated_weight: int
    capped_request: int = 0
    guaranteed: int = 0
    short_from: int = NOT_SHORT


class CalculatorWithHistory(RuntimeQuotaCalculator):
    """A second calculator has a twin of each child. It is told of those that have changed only when it is asked."""

    __slots__ = ("_behind", "_stated", "_twins")

    def __init__(self, scale_min: bool, keeps_mins: bool = False) -> None:
        super().__init__(scale_min, keeps_mins)
        self._stated = RuntimeQuotaCalculator(scale_min, keeps_mins)
        self._twins: dict[Child, _Twin] = {}
        self._behind: set[Child] = set()

    def remove(self, child: Child) -> None:
        super().remove(child)
        self._behind.discard(child)
        if twin := self._twins.pop(child, None):
            self._stated.remove(twin)

    def set_request(self, child: Child, request: int) -> None:
        super().set_request(child, request)
        self._behind.add(child)

    def stated_share(self, child: Child, total: int, asks: Mapping[Child, int]) -> int:
        if self.changed:
            self._catch_up()
        twins = self._twins
        for each in self._behind:
            if each not in twins:
                twins[each] = _Twin(each.name, each.min, each.stated_weight, each.stated_weight)
                self._stated.add(twins[each])
            self._stated.set_request(twins[each], each.capped_request)
            if twins[each].guaranteed != each.guaranteed:
                twins[each].guaranteed = each.guaranteed
                self._stated.changed.add(twins[each])
        self._behind.clear()
        return self._stated.stated_share(twins[child], total, {twins[each]: it for each, it in asks.items()})

    def _catch_up(self) -> None:
        self._behind |= self.changed
        super()._catch_up()
