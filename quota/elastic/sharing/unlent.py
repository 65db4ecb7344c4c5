"""How much of the mins that groups do not lend stands idle, below each account of one resource."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from quota.elastic.sharing.account import Account


class IdleMins:
    """Say parent p does not lend its min of 8, and uses 2. Then 6 are idle below the root, and none below p."""

    __slots__ = ("_base", "_below", "_idle", "_kept", "_more")

    def __init__(
        self, kept: Mapping[Account, int], more: Mapping[Account, int], base: IdleMins | None = None
    ) -> None:
        """`more` is use that is counted beside the accounts'. With a `base`, it holds only what differs from that."""
        self._kept, self._more, self._base = kept, more, base
        self._below: dict[Account, int] = {}
        self._idle: dict[Account, int] = {}
        """The same with each account's own min."""

    def below(self, account: Account) -> int:
        found = self._below.get(account)
        return found if found is not None else self._base.below(account) if self._base else 0

    def used(self, account: Account) -> int:
        return (self._base.used(account) if self._base else account.used) + self._more.get(account, 0)

    def after(self, change: Mapping[Account, int], pool: Account) -> IdleMins:
        """With this much more use, at a cost that only the change sets. It holds until the accounts change."""
        if not change:
            return self
        changed = IdleMins(self._kept, change, self)
        changed.recount(each for each in change if each.root is pool)
        return changed

    def recount(self, accounts: Iterable[Account]) -> None:
        """Those whose use, or whose kept min, has changed."""
        for account in accounts:
            for level in reversed(account.path):
                idle = max(self.below(level), self._kept.get(level, 0) - self.used(level))
                if (more := idle - self._with_own(level)) and level.parent:
                    self._idle[level], self._below[level.parent] = idle, self.below(level.parent) + more

    def _with_own(self, account: Account) -> int:
        found = self._idle.get(account)
        return found if found is not None else self._base._with_own(account) if self._base else 0


class UnlentMins:
    """Of a root that has such mins below it. Nothing is computed until it is asked for, and then only what changed."""

    def __init__(self, pool: Account) -> None:
        self._pool = pool
        self.keepers: set[Account] = set()
        self.changed: set[Account] = set()
        """Add an account here when its use, or what is reserved in it, moves."""
        self.revision = 0
        """Goes up when a change has been followed."""
        self.exceed_the_pool = False
        """Whether the pool cannot cover some keeper's min."""
        self._alike: dict[object, list[Account]] = {}
        """The keepers that keep the same amount of any pool."""
        self._kept: dict[Account, int] = {}
        self._scaled_to: int | None = None
        self._views: dict[bool, IdleMins] = {}

    def forget(self) -> None:
        """Call it when an account joins or leaves the sharing."""
        self._alike, self._kept, self._scaled_to, self._views = {}, {}, None, {}
        self.changed.clear()

    def idle(self, scale: bool, reserved: Mapping[Account, int] | None = None) -> IdleMins:
        """As things are, or beside `reserved`, which is always the same running total."""
        if self._scaled_to != (total := min(self._pool.runtime(), self._pool.calculator.mins)):
            self._scaled_to = total
            self._rescale(scale)
        if self.changed:
            for each in self._views.values():
                each.recount(self.changed)
            self.changed.clear()
            self.revision += 1
        if (view := self._views.get(reserved is None)) is None:
            view = self._views[reserved is None] = IdleMins(self._kept, {} if reserved is None else reserved)
            view.recount(self.keepers)
        return view

    def _rescale(self, scale: bool) -> None:
        for each in () if self._alike else self.keepers:
            self._alike.setdefault((each.parent, each.min, each.unlent), []).append(each)
        self.exceed_the_pool = False
        for alike in self._alike.values():
            first = alike[0]
            self.exceed_the_pool |= first.effective_min(True) < first.min
            if (kept := first.scaled_unlent(scale)) != self._kept.get(first):
                self._kept.update(dict.fromkeys(alike, kept))
                self.changed.update(alike)


def left_idle(change: Mapping[Account, int], accounts: Iterable[Account], scale: bool) -> dict[Account, int]:
    """How much more stands idle below each of the accounts after this change of use.

    Say a group does not lend 2 GPUs, and its only pod has 3. When that goes, 2 are left idle below the root.
    """
    views: dict[Account, tuple[IdleMins, IdleMins]] = {}
    idle: dict[Account, int] = {}
    for each in accounts:
        if mins := (pool := each.root).unlent_mins:
            if pool not in views:
                views[pool] = (now := mins.idle(scale)), now.after(change, pool)
            before, after = views[pool]
            idle[each] = max(0, after.below(each) - before.below(each))
    return idle
