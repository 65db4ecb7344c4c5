"""Which budgets are spent. `sharing/by_budget.py` has what that bars."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterable

from quota.elastic.model.budget import allowance, period_around
from quota.elastic.model.days import DAY, day_of
from quota.elastic.model.options import Options
from quota.elastic.sharing.account import UNLIMITED, Account
from quota.elastic.sharing.quota_info import QuotaInfo
from quota.elastic.sharing.tree import QuotaTree
from quota.elastic.state.deadlines import Deadlines
from quota.elastic.state.set_index import SetIndex
from quota.elastic.usage.ledger import Ledger
from quota.resources import counts_millis
from quota.steps import Steps

_NEARLY = 0.001
"""Seconds. A budget that would last no longer is spent, or rounding could put that off for ever."""


class Spending:
    """What a spent budget bars is no demand either, so its share goes to others.

    Say a group has a min of 2, runs 6 and asks for 20. Its request is capped at 6, so its pods are no easier to evict
    than before. The cap follows them down as they end, to 2.
    """

    def __init__(
        self, tree: QuotaTree, options: Options, ledger: Ledger, on_change: Callable[[Collection[str]], None]
    ) -> None:
        self._tree, self._options, self._ledger, self._on_change = tree, options, ledger, on_change
        self.budgeted: set[str] = set()
        self.spent: set[str] = set()
        self.alarms = Deadlines()
        """By group: when a budget will run out at today's use, or a spent one's period ends."""
        self._seen: tuple[int, object] = (0, None)
        self._unreviewed: set[str] = set()
        self._waiting = SetIndex[Account, Account]()
        """At and below a spent budget: the children that wait within their min, or have such children."""

    def used(self, group: QuotaInfo, resource: str) -> float:
        """In the period that is under way, in the engine's amounts times seconds."""
        series, budget = self._ledger.find(group.name, resource), group.spec.budget
        return (
            series.total_from(period_around(budget, day_of(self._ledger.now))[0]) if series and budget else 0
        )

    def used_hours(self, group: QuotaInfo) -> dict[str, float]:
        """The same of each resource that its budget names, in the units that the budget is written in."""
        return {
            resource: self.used(group, resource) / 3600 / (1000 if counts_millis(resource) else 1)
            for resource in (group.spec.budget.hours if group.spec.budget else ())
        }

    def renews_at(self, group: QuotaInfo) -> float:
        budget = group.spec.budget
        return period_around(budget, day_of(self._ledger.now)).stop * DAY if budget else math.inf

    def follow_specs(self, groups: Iterable[QuotaInfo]) -> None:
        """Call it with the groups that were placed anew or deleted, parents first."""
        for group in groups:
            exists = self._tree.groups.get(group.name) is group
            if exists and group.spec.budget:
                self.budgeted.add(group.name)
            elif group.name in self.budgeted:
                self.budgeted.remove(group.name)
            else:
                group.is_over_budget = bool(group.parent and group.parent.is_over_budget)
                self._note_waiting_above(group)
                continue
            if self._review(group):
                self._on_change([each.name for each in self._mark(group)])
            group.is_over_budget = any(each.name in self.spent for each in group.lineage())
            self._note_waiting_above(group)
        self._cap_all()

    def advance(self, changed: set[str], scaled_pools: object) -> Steps[None]:
        """`changed` names the groups whose use has changed. `scaled_pools` differs when effective mins may have."""
        ledger = self._ledger
        (revision, pools), self._seen = self._seen, (ledger.revision, scaled_pools)
        self._unreviewed |= self.budgeted if revision != ledger.revision else changed & self.budgeted
        self._unreviewed.update(self.alarms.take_due(ledger.now))
        if pools != scaled_pools and self._cap_all():
            self._on_change(list(self.spent))
        while self._unreviewed:
            group = self._tree.groups.get(self._unreviewed.pop())
            if group and self._review(group):
                self._on_change([each.name for each in self._mark(group)])
            if not len(self._unreviewed) % 64:
                yield

    def follow_pod(self, *names: str) -> bool:
        """Call it with the groups that a changed pod is and was in. Returns whether a request's cap has changed."""
        groups = filter(None, map(self._tree.groups.get, set(names)))
        return bool(sum(self.cap(each) for each in groups if each.is_over_budget))

    def cap(self, group: QuotaInfo) -> bool:
        """Call it when the use or demand of a group that `is_over_budget` has changed. Returns whether a cap moved."""
        changed = False
        for each in group.lineage():
            if each.name in self.spent:
                changed |= self._cap_own(each)
            self._note_waiting(each)
        return changed

    def _review(self, group: QuotaInfo) -> bool:
        """Returns whether any of its accounts has become spent, or ceased to be."""
        budget = group.spec.budget if group.shares and group.name in self.budgeted else None
        now, spent, due = self._ledger.now, set[str](), math.inf
        allowances = {resource: allowance(budget, resource) for resource in budget.hours} if budget else {}
        for resource, allowed in allowances.items():
            series, left = self._ledger.find(group.name, resource), allowed - self.used(group, resource)
            level = series.owned + series.borrowed if series else 0
            if left <= level * _NEARLY:
                spent.add(resource)
                due = min(due, self.renews_at(group) if allowed else math.inf)
            elif level:
                due = min(due, max(now + left / level, math.nextafter(now, math.inf)))
        self.alarms.times.pop(group.name, None)
        if due < math.inf:
            self.alarms.set(group.name, due)
        changed = False
        for resource, account in group.accounts.items():
            changed |= account.is_spent != (resource in spent)
            account.is_spent = resource in spent
        changed |= bool(spent) != (group.name in self.spent)
        self.spent.discard(group.name)
        self.spent.update([group.name] if spent else ())
        self._cap_own(group)
        self.cap(group)
        return changed

    def _mark(self, group: QuotaInfo) -> list[QuotaInfo]:
        """Set `is_over_budget` on the group and its descendants, and return them."""
        groups = [group, *self._tree.descendants(group.name)]
        for each in groups:
            each.is_over_budget = any(level.name in self.spent for level in each.lineage())
        for each in reversed(groups):
            self._note_waiting(each)
        self.cap(group)
        return groups

    def _note_waiting_above(self, group: QuotaInfo) -> None:
        for each in group.lineage() if self._waiting or group.is_over_budget else ():
            self._note_waiting(each)

    def _note_waiting(self, group: QuotaInfo) -> None:
        if not self.spent:
            self._waiting.clear()
        for account in group.accounts.values() if group.parent and group.parent.is_over_budget else ():
            if len(account.path) < 2:
                continue
            parent = account.path[-2]
            if account.min and (account.used < min(account.min, account.request) or account in self._waiting):
                self._waiting.add(parent, account)
            elif account in self._waiting.get(parent, ()):
                self._waiting.remove(parent, account)

    def _cap_all(self) -> bool:
        return bool(sum(self.cap(group) for group in map(self._tree.groups.get, self.spent) if group))

    def _cap_own(self, group: QuotaInfo) -> bool:
        changed = False
        for account in group.accounts.values():
            cap = UNLIMITED
            if account.path and (account.is_spent or (account.plain and account.plain.is_spent)):
                cap = max(account.effective_min(self._options.scale_min), self._needed(account))
            changed |= account.cap_request(cap)
        return changed

    def _needed(self, account: Account) -> int:
        """What it uses, and what it and its descendants wait for within their mins."""
        needed = account.used
        for child in list(self._waiting.get(account, ())):
            if child.parent is not account:
                self._waiting[account].remove(child)
                self._waiting.pop(child, None)
            elif child.capped_request > child.used:
                needed += self._needed(child) - child.used
        return max(needed, min(account.request, account.effective_min(self._options.scale_min)))
