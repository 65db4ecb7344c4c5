"""The part of the state that moves with the clock: usage, and the budgets and weights that follow from it."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from quota.elastic.state.spending import Spending
from quota.elastic.usage.fairness import Fairness
from quota.elastic.usage.ledger import Ledger
from quota.elastic.usage.meter import Meter
from quota.steps import Steps

if TYPE_CHECKING:
    from quota.elastic.state.quota_state import QuotaState


class OverTime:
    """It counts usage as the clock moves, and then lets the budgets and the weights follow."""

    def __init__(self, state: QuotaState) -> None:
        self._state, tree, half_life = state, state.tree, state.options.half_life
        self.meter = Meter(tree, state.options, self._is_offered)
        self.ledger = self.meter.ledger
        self.spending = Spending(tree, state.options, self.ledger, state.note_groups)
        self.fairness = Fairness(tree, self.ledger, half_life, state.note_groups) if half_life else None
        self.is_counting = False

    @property
    def has_rules(self) -> bool:
        """Whether any verdict depends on usage."""
        return bool(self.fairness or self.spending.budgeted)

    def start(self, now: float) -> None:
        """Forget all usage, and count from now."""
        self.is_counting = True
        self.meter.start(now)

    def go_on_from(self, ledger: Ledger) -> Steps[None]:
        """For a copy of the state, once it has its groups and pods."""
        if self.has_rules:
            self.start(ledger.now)
            yield from self.ledger.copy_from(ledger)
            yield from self.advance(ledger.now)

    def advance(self, now: float) -> Steps[None]:
        """It does nothing where usage is neither asked for nor needed."""
        state = self._state
        if not self.is_counting:
            if not self.has_rules:
                return
            self.start(now)
        scaled = [
            (pool, pool.runtime())
            for root in state.tree.roots.values()
            for pool in root.accounts.values()
            if pool.is_divided and pool.runtime() < pool.calculator.mins
        ]
        offered = state.nodes.capacity.checked, state.stated_capacity, state.capacity_off_nodes
        changed = yield from self.meter.advance(now, (state.spec_version, scaled, offered))
        if self.spending.budgeted:
            yield from self.spending.advance(changed, scaled)
        if self.fairness:
            yield from self.fairness.advance(bool(changed))

    def next_deadline(self) -> float:
        """It matters only to pods that wait, since `advance` makes up for any time that has passed."""
        if not (self.has_rules and self._state.pods.pending):
            return math.inf
        if self.meter.stale:
            return self._state.now
        due = self.spending.alarms.next_check
        return min(due, self.fairness.next_deadline()) if self.fairness else due

    def _is_offered(self, resource: str) -> bool:
        state = self._state
        stated = state.flavors.with_plain_totals(state.stated_capacity) if state.stated_capacity else ()
        return (
            state.nodes.capacity.is_listed(resource)
            or resource in stated
            or resource in state.capacity_off_nodes
        )
