"""Follows the groups' use into the ledger."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable

from quota.elastic.model.charge import Amounts, add_amounts
from quota.elastic.model.options import Options
from quota.elastic.sharing.quota_info import QuotaInfo
from quota.elastic.sharing.tree import QuotaTree
from quota.elastic.usage.ledger import Ledger
from quota.elastic.usage.owned import owned_part
from quota.elastic.usage.series import day_of, decayed, decayed_integral
from quota.steps import Steps, in_slices

_GROUPS_IN_A_STEP = 32
_REST_FOR_A_GROUP = 0.001
"""Seconds between two passes over all the groups that use anything, for each of them."""

Start = tuple[float, str, Amounts]
"""When a pod started, its group and its charge."""


class Meter:
    """A pod's change only marks its group. The levels are read when the clock is about to move, as no time has passed.

    It leaves out a resource that the group does not count and that nothing offers, since pods can make up any number.
    """

    def __init__(self, tree: QuotaTree, options: Options, is_offered: Callable[[str], bool]) -> None:
        self._tree, self._options, self._is_offered = tree, options, is_offered
        self.ledger = Ledger(0.0, options.half_life)
        self.stale: set[str] = set()
        """The groups whose use or spec may have changed."""
        self._in_use: set[str] = set()
        self._unlinked: dict[str, tuple[list[str], Amounts]] = {}
        """By group: its ancestors, and its use of the resources that they have no account for."""
        self._from_below: dict[str, dict[str, int]] = {}
        """By ancestor: the sum of that."""
        self._basis: object = None
        self._next_pass = 0.0
        self._revision = 0

    def start(self, now: float) -> None:
        """Forget all usage, and count from now."""
        self.ledger.now, self.ledger.by_group = now, {}
        self.ledger.revision += 1
        self.stale.update(self._tree.groups)

    def note_removed(self, name: str) -> None:
        """A caller that never moves the clock must not collect the names."""
        if name not in self._in_use and name not in self._unlinked:
            self.stale.discard(name)

    def advance(self, now: float, basis: object) -> Steps[set[str]]:
        """`basis` differs whenever an unmarked group's effective min may have moved. Returns the groups read."""
        ledger = self.ledger
        if is_full_pass := basis != self._basis and now >= self._next_pass:
            self.stale |= self._in_use
            self._basis, self._next_pass = basis, now + _REST_FOR_A_GROUP * len(self._in_use)
        marked, names = list(self.stale), set[str]()
        self.stale.clear()
        for some in in_slices(marked, _GROUPS_IN_A_STEP):
            for name in some:
                names.update(self._pass_up(name))
            yield
        for some in in_slices(list(names), _GROUPS_IN_A_STEP):
            for name in some:
                self._read(name)
            yield
        is_new_day = day_of(now) > day_of(ledger.now)
        ledger.now = max(ledger.now, now)
        if is_new_day:
            yield from ledger.forget_old()
        if is_full_pass or self._revision != ledger.revision:
            self._revision = ledger.revision
            yield from ledger.limit_left_over(self._is_current)
        return names

    def add_unseen(self, since: float, until: float, starts: Iterable[Start]) -> Steps[None]:
        """For a time in which nobody counted: add what the pods that ran at its end had used since it began."""
        steps = defaultdict[str, defaultdict[float, Counter[str]]](lambda: defaultdict(Counter))
        for count, (time, name, amounts) in enumerate(starts):
            if time < until and (group := self._tree.groups.get(name)):
                for each in group.lineage():
                    steps[each.name][max(since, time)].update(amounts)
            if not count % 128:
                yield
        for name, by_time in steps.items():
            used, times = Counter[str](), sorted(by_time)
            for start, end in zip(times, [*times[1:], until], strict=True):
                used.update(by_time[start])
                if group := self._tree.groups.get(name):
                    self._add_span(group, start, end, used)
                yield
        self.ledger.revision += 1

    def counted(self, name: str) -> dict[str, tuple[float, float]]:
        """`Ledger.counted`, without the resources that have gone."""
        counted, in_use = self.ledger.counted(name), self._tree.groups[name].accounts
        return {key: it for key, it in counted.items() if key in in_use or self._is_current(name, key)}

    def _is_current(self, name: str, resource: str) -> bool:
        group = self._tree.groups.get(name)
        return group is not None and (
            resource in group.max or self._is_offered(self._tree.flavors.plain(resource))
        )

    def _add_span(self, group: QuotaInfo, start: float, end: float, used: Amounts) -> None:
        ledger = self.ledger
        for resource, (owned, borrowed) in self._levels(group, used).items():
            series = ledger.open(group.name, resource)
            series.add_span(start, end, owned, borrowed)
            if half_life := ledger.half_life:
                then = decayed_integral(borrowed, end - start, half_life)
                series.recent += decayed(then, ledger.now - end, half_life)

    def _pass_up(self, name: str) -> list[str]:
        """Returns the groups whose levels this one is or was a part of."""
        before, amounts = self._unlinked.pop(name, ([], {}))
        for each in before if amounts else ():
            add_amounts(self._from_below.setdefault(each, {}), amounts, -1)
            if not self._from_below[each]:
                del self._from_below[each]
        group = self._tree.groups.get(name)
        if group is None or not (above := [each.name for each in group.lineage()][1:]):
            return [name, *before]
        amounts = {
            resource: account.used
            for resource, account in group.accounts.items()
            if account.used and len(account.path) < 2
        }
        self._unlinked[name] = above, amounts
        for each in above if amounts else ():
            add_amounts(self._from_below.setdefault(each, {}), amounts)
        return [name, *before, *above]

    def _read(self, name: str) -> None:
        ledger, levels = self.ledger, {}
        if group := self._tree.groups.get(name):
            used = {resource: account.used for resource, account in group.accounts.items() if account.used}
            add_amounts(used, self._from_below.get(name, {}))
            levels = self._levels(group, used)
        known = ledger.by_group.get(name, {})
        for resource in known.keys() | levels.keys():
            level, series = levels.get(resource, (0.0, 0.0)), known.get(resource)
            if series is None or level != (series.owned, series.borrowed):
                series = ledger.open(name, resource)
                series.owned, series.borrowed = level
        if levels:
            self._in_use.add(name)
        else:
            self._in_use.discard(name)

    def _levels(self, group: QuotaInfo, used: Amounts) -> dict[str, tuple[float, float]]:
        flavors, known = self._tree.flavors, self.ledger.by_group.get(group.name, ())
        used = {
            resource: amount
            for resource, amount in used.items()
            if amount
            and (resource in group.max or resource in known or self._is_offered(flavors.plain(resource)))
        }
        owned = owned_part(group, used, flavors, self._options.scale_min)
        return {resource: (owned[resource], amount - owned[resource]) for resource, amount in used.items()}
