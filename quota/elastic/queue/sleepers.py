"""What each group waits for, once the pass has found that nothing in it can start."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from quota.elastic.admission.admit import tier_of
from quota.elastic.model.charge import Charge
from quota.elastic.model.order import Rank, Tier, rank
from quota.elastic.queue.verdicts import OverOwnLimit
from quota.elastic.queue.waiting import Waiting
from quota.elastic.sharing.account import UNLIMITED, Account
from quota.elastic.sharing.guarantee import guaranteed_runtimes, set_back_on
from quota.elastic.sharing.limits import over_runtime
from quota.elastic.sharing.quota_info import QuotaInfo
from quota.elastic.state.deadlines import Deadlines
from quota.elastic.state.quota_state import QuotaState
from quota.steps import Steps, in_slices

_Range = tuple[Account, int, int]
"""An account, and the range that its runtime is in: from the least to just past the most."""
_Guarantee = tuple[Charge, list[int]]
"""What waits, and its `_guaranteed_runtimes`, which can move while the runtimes stay."""


class RoomWait(NamedTuple):
    rank: Rank
    """The best that any of the group's workloads could have."""
    has_quota: bool
    """Whether one of them may fit its group's runtime, and not just backfill."""
    has_nominee: bool
    """Whether a nominee of the group cannot start yet. It is then looked at whenever anything is freed."""
    over_own_limit: OverOwnLimit
    services_revision: int
    """`over_own_limit` counts only until a service comes or goes, since that may change who can be the head."""


class WaitConditions(NamedTuple):
    """What the groups of a settled queue wait for."""

    room: dict[str, RoomWait]
    runtimes: dict[str, list[_Range]]
    guarantees: dict[str, list[_Guarantee]]
    alarms: Deadlines


class Sleepers:
    """A group sleeps until its own pods change, or what it waits for does.

    A group at its max waits for nothing else. One that uses 6 of a runtime of 7, and whose smallest pod asks for 2,
    waits for its runtime to reach 8. One that has quota waits for room: it is looked at when something is freed, and
    then only if its least request has a node.
    """

    def __init__(self, state: QuotaState, waiting: Waiting) -> None:
        self._state, self._table, self._waiting = state, state.reservations, waiting
        self._services = state.nodes.drained(services_stay=True)
        self.for_room: dict[str, RoomWait] = {}
        self._runtimes: dict[str, list[_Range]] = {}
        self._guarantees: dict[str, list[_Guarantee]] = {}

    @property
    def following_runtimes(self) -> int:
        """About how many groups `check_runtimes` has to go through."""
        return len(self._runtimes) + len(self._guarantees)

    def add(self, name: str, over_own_limit: OverOwnLimit) -> None:
        """Note what the group waits for, in place of what it did."""
        self.remove(name)
        group, index = self._state.groups.get(name), self._waiting.groups.get(name)
        if group is None or not (index or name in self._table.turns or name in self._table.nominees):
            return
        head, nominees = self._table.heads.get(name), self._table.nominees.get(name, {}).values()
        tiers, ranges = self._prospects(group)
        has_quota = any(not tier.backfills for tier in tiers)
        if name in self._table.turns or nominees or has_quota:
            levels = [level for account in group.accounts.values() for level in account.path]
            ranges = [(level, runtime := level.runtime(), runtime + 1) for level in levels]
        elif head and tiers:
            charges = group.charges(head.workload.charge)
            ranges += [
                (level, amount, UNLIMITED + 1) for account, amount in charges for level in account.path
            ]
        if ranges:
            self._runtimes[name] = ranges
        if self._state.options.half_life or group.is_over_budget:
            self._follow_guarantees(group)
        ranks = [each.rank for each in nominees if not (each.can_start or each.is_held)]
        has_nominee = bool(ranks)
        if index and tiers:
            ranks.append(rank(min(tiers), index.first().order))
            if head and not head.is_own_group_only:
                ranks.append(rank(min(tiers), head.workload.order, head.since))
        if ranks:
            over = over_own_limit
            if over is not OverOwnLimit.NONE and not has_quota:
                # It is not woken at each rise of its runtimes, and such a rise may let a workload before its head
                # reserve. So it can be skipped only if its head is first in line.
                is_first = head and index and head.workload is index.first()
                over = OverOwnLimit.HEAD if is_first else OverOwnLimit.NONE
            self.for_room[name] = RoomWait(min(ranks), has_quota, has_nominee, over, self._services.revision)

    def remove(self, name: str) -> None:
        for table in (self._runtimes, self._guarantees, self.for_room):
            table.pop(name, None)

    def over_own_limit(self, wait: RoomWait) -> OverOwnLimit:
        return wait.over_own_limit if wait.services_revision == self._services.revision else OverOwnLimit.NONE

    def check_runtimes(self, wake: Callable[[str], None]) -> Steps[None]:
        """Wake the groups for which a runtime has moved far enough to matter."""
        for some in in_slices(list(self._runtimes.items()), 32):
            for name, ranges in some:
                for account, least, past in ranges:
                    if (least and not account.runtime_at_least(least)) or (
                        past <= account.max and account.runtime_at_least(past)
                    ):
                        wake(name)
                        break
            yield
        for names in in_slices(list(self._guarantees), 8):
            for group in filter(None, map(self._state.groups.get, names)):
                seen = self._guarantees.get(group.name, ())
                if any(self._guaranteed_runtimes(group, charge) != runtimes for charge, runtimes in seen):
                    wake(group.name)
            yield

    def conditions(self, alarms: Deadlines) -> WaitConditions:
        room = {
            name: it._replace(over_own_limit=self.over_own_limit(it)) for name, it in self.for_room.items()
        }
        return WaitConditions(room, dict(self._runtimes), dict(self._guarantees), alarms.copy())

    def resume(self, waits: WaitConditions) -> Steps[None]:
        """From the conditions of the state that this one is a copy of."""
        self._guarantees, groups, revision = waits.guarantees, self._state.groups, self._services.revision
        self.for_room = {name: it._replace(services_revision=revision) for name, it in waits.room.items()}
        for name, ranges in waits.runtimes.items():
            self._runtimes[name] = [
                (own, least, past)
                for account, least, past in ranges
                if (group := groups.get(account.name)) and (own := group.accounts.get(account.resource))
            ]
            yield

    def _prospects(self, group: QuotaInfo) -> tuple[list[Tier], list[_Range]]:
        """The tiers that its least requests would start in if they had room, and the runtimes that are too small."""
        state, index = self._state, self._waiting.groups.get(group.name)
        tiers, ranges = list[Tier](), list[_Range]()
        for least in index.least() if index else ():
            own = [it for it in over_runtime(group, least.charge, state.options) if it[0].name == group.name]
            if not own or (group.flavored_mins and least.charge.is_open):
                tiers.append(tier_of(state, least, group.fits))
                continue
            account, short = max(own, key=lambda each: each[1].used + each[1].requested > each[0].max)
            if short.used + short.requested <= account.max:
                ranges.append((account, 0, short.used + short.requested))
                tiers += [Tier.BACKFILL] if state.options.backfill else []
        return tiers, ranges

    def _follow_guarantees(self, group: QuotaInfo) -> None:
        index = self._waiting.groups.get(group.name)
        waiting = [each.charge for each in index.least()] if index else []
        waiting += [alike[-1].workload.charge for alike in self._table.turns.get(group.name, {}).values()]
        if waiting and any(each.min for each in group.lineage()):
            self._guarantees[group.name] = [(it, self._guaranteed_runtimes(group, it)) for it in waiting]

    def _guaranteed_runtimes(self, group: QuotaInfo, charge: Charge) -> list[int]:
        """A turn's tier goes by them too, even where its group has not been set back."""
        options = self._state.options
        resources = None if group.name in self._table.turns else set_back_on(group, charge, options)
        return [*guaranteed_runtimes(group, charge, options, {}, resources=resources).values()]
