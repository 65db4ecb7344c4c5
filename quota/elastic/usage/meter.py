"""Follows the groups' use into the ledger."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable

from quota.elastic.model.charge import Amounts, add_amounts
from quota.elastic.model.days import day_of, seconds_by_day
from quota.elastic.model.options import Options
from quota.elastic.sharing.quota_info import QuotaInfo
from quota.elastic.sharing.tree import QuotaTree
from quota.elastic.usage.ledger import Ledger
from quota.elastic.usage.owned import owned_part
from quota.elastic.usage.series import NOTHING, Parts, decayed, decayed_integral
from quota.steps import Steps

_GROUPS_IN_A_STEP = 32
_REST_FOR_A_GROUP = 0.001
"""Seconds between two passes over all the groups that use anything, for each of them."""

PodStart = tuple[float, str, Amounts]
"""When a pod started, its group and its charge."""
_Rises = defaultdict[float, tuple[Counter[str], Counter[str]]]
"""By time: how much a group's use rose, and that of its descendants."""


class Meter:
    """A pod's change only marks its group. The levels are read when the clock is about to move, as no time has passed.

    It leaves out a resource that nothing offers and no budget names, since pods and quotas can make up any number.
    What is left to do is kept here, so a caller may give up at any pause, and several may take turns.
    """

    def __init__(self, tree: QuotaTree, options: Options, is_offered: Callable[[str], bool]) -> None:
        self._tree, self._options, self._is_offered = tree, options, is_offered
        self.ledger = Ledger(0.0, options.half_life)
        self.stale: set[str] = set()
        """The groups whose use or spec may have changed."""
        self._in_use: set[str] = set()
        self._to_pass_up: set[str] = set()
        self._to_read: set[str] = set()
        self._were_read: set[str] = set()
        self._passed: dict[str, tuple[str, Amounts, Amounts]] = {}
        """By group: its parent, its use, and the part of that which the parent's accounts have too."""
        self._below: dict[str, dict[str, int]] = {}
        self._linked: dict[str, dict[str, int]] = {}
        """By parent: the sums of those two."""
        self._basis: object = None
        self._next_pass = 0.0
        self._revision = 0

    def start(self, now: float) -> None:
        """Forget all usage, and count from now."""
        self.ledger.now, self.ledger.by_group = now, {}
        self.ledger.unseen, self.ledger.trimmed = {}, set()
        self.ledger.revision += 1
        self.stale.update(self._tree.groups)

    def note_removed(self, name: str) -> None:
        """A caller that never moves the clock must not collect the names."""
        if name not in self._in_use and name not in self._passed:
            self.stale.discard(name)

    def advance(self, now: float, basis: object) -> Steps[set[str]]:
        """`basis` differs whenever an unmarked group's effective min may have moved. Returns the groups read."""
        ledger = self.ledger
        if is_full_pass := basis != self._basis and now >= self._next_pass:
            self.stale |= self._in_use
            self._basis, self._next_pass = basis, now + _REST_FOR_A_GROUP * len(self._in_use)
        self._to_pass_up |= self.stale
        self.stale.clear()
        count = 0
        while self._to_pass_up or self._to_read:
            if self._to_pass_up:
                self._pass_up(self._to_pass_up.pop())
            else:
                self._read(self._to_read.pop())
            if not (count := count + 1) % _GROUPS_IN_A_STEP:
                yield
        self._to_pass_up, self._to_read = set(), set()
        is_new_day = day_of(now) > day_of(ledger.now)
        ledger.now = max(ledger.now, now)
        if is_new_day:
            yield from ledger.forget_old()
        if is_full_pass or self._revision != ledger.revision:
            self._revision = ledger.revision
            yield from ledger.limit_left_over(self.is_current)
        names, self._were_read = self._were_read, set()
        return names

    def add_unseen(self, since: float, until: float, starts: Iterable[PodStart]) -> Steps[None]:
        """For a time in which nobody counted: add what the pods that ran at its end had used since it began."""
        steps = defaultdict[str, _Rises](lambda: defaultdict(lambda: (Counter(), Counter())))
        for count, (time, name, amounts) in enumerate(starts):
            if time < until and (group := self._tree.groups.get(name)):
                for each in group.lineage():
                    used, below = steps[each.name][max(since, time)]
                    used.update(amounts)
                    below.update({} if each is group else amounts)
            if not count % 128:
                yield
        for name, by_time in steps.items():
            used, below, times = Counter[str](), Counter[str](), sorted(by_time)
            for start, end in zip(times, [*times[1:], until], strict=True):
                used.update(by_time[start][0])
                below.update(by_time[start][1])
                if group := self._tree.groups.get(name):
                    self._add_span(name, start, end, self._levels(group, used, below))
                yield
        for day, seconds in seconds_by_day(since, until):
            self.ledger.unseen[day] = self.ledger.unseen.get(day, 0) + seconds
        self.ledger.revision += 1

    def counted(self, name: str) -> dict[str, tuple[float, float]]:
        """`Ledger.counted`, without the resources that have gone."""
        counted, in_use = self.ledger.counted(name), self._tree.groups[name].accounts
        return {key: it for key, it in counted.items() if key in in_use or self.is_current(name, key)}

    def is_current(self, name: str, resource: str) -> bool:
        """Whether neither the group nor the resource has gone."""
        if (group := self._tree.groups.get(name)) is None:
            return False
        budget = group.spec.budget
        return self._is_offered(self._tree.flavors.plain(resource)) or bool(
            budget and resource in budget.hours
        )

    def _add_span(self, name: str, start: float, end: float, levels: dict[str, Parts]) -> None:
        ledger = self.ledger
        for resource, parts in levels.items():
            series = ledger.open(name, resource)
            series.add_span(start, end, parts)
            if half_life := ledger.half_life:
                then = decayed_integral(parts[1], end - start, half_life)
                series.recent += decayed(then, ledger.now - end, half_life)

    def _pass_up(self, name: str) -> None:
        """Tell the group's parent of its use. That has no account for a resource which it does not count."""
        self._to_read.add(name)
        if name in self._passed:
            self._add_to_parent(*self._passed.pop(name), -1)
        group = self._tree.groups.get(name)
        if group and group.parent and group.parent.parent:
            self._to_pass_up.add(group.parent.name)
            if used := self._used(group):
                linked = {
                    key: each.used for key, each in group.accounts.items() if each.used and each.path[1:]
                }
                self._passed[name] = group.parent.name, used, linked
                self._add_to_parent(*self._passed[name], 1)

    def _add_to_parent(self, parent: str, used: Amounts, linked: Amounts, times: int) -> None:
        self._to_pass_up.add(parent)
        for sums, amounts in ((self._below, used), (self._linked, linked)):
            add_amounts(sums.setdefault(parent, {}), amounts, times)
            if not sums[parent]:
                del sums[parent]

    def _used(self, group: QuotaInfo) -> dict[str, int]:
        used = {resource: account.used for resource, account in group.accounts.items() if account.used}
        add_amounts(used, self._below.get(group.name, {}))
        add_amounts(used, self._linked.get(group.name, {}), -1)
        return used

    def _read(self, name: str) -> None:
        ledger, group = self.ledger, self._tree.groups.get(name)
        levels = self._levels(group, self._used(group), self._below.get(name, {})) if group else {}
        known = ledger.by_group.get(name, {})
        for resource in known.keys() | levels.keys():
            parts, series = levels.get(resource, NOTHING), known.get(resource)
            if series is None or parts != series.levels:
                ledger.open(name, resource).set_levels(parts)
        self._were_read.add(name)
        if levels:
            self._in_use.add(name)
        else:
            self._in_use.discard(name)

    def _levels(self, group: QuotaInfo, used: Amounts, below: Amounts) -> dict[str, Parts]:
        known = self.ledger.by_group.get(group.name, ())
        counted = {resource: amount for resource, amount in used.items() if amount > 0}
        owned = owned_part(group, counted, self._tree.flavors, self._options.scale_min)
        return {
            resource: (owned[resource], amount - owned[resource], min(amount, below.get(resource, 0)))
            for resource, amount in counted.items()
            if resource in known or self.is_current(group.name, resource)
        }
