"""The victims that have been taken for one claimant so far, and what they add up to."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple, TypeVar

from quota.elastic.model.charge import Amounts
from quota.elastic.model.pod import PodInfo
from quota.elastic.reclaim.candidates import Candidates
from quota.elastic.reclaim.claims import Claim, Right
from quota.elastic.reclaim.disruption_budgets import DisruptionBudgets
from quota.elastic.reclaim.projection import ProjectedUsage
from quota.elastic.reclaim.terminating import Place, places, resource_of
from quota.elastic.reclaim.unlent_lack import UnlentLack
from quota.elastic.reclaim.victim_order import Harm, harm_of
from quota.elastic.sharing.account import Account
from quota.elastic.sharing.quota_info import QuotaInfo
from quota.elastic.state.gangs import GangInfo
from quota.elastic.state.quota_state import QuotaState

K = TypeVar("K")


@dataclass(frozen=True, slots=True)
class Round:
    """What all plans of one round share."""

    state: QuotaState
    projection: ProjectedUsage
    candidates: Candidates
    budgets: DisruptionBudgets
    spent: Counter[str]
    safe_until: set[float] = field(default_factory=set)
    """When the pods that only their `min_runtime` has saved will have had it."""

    def claim(self, group: QuotaInfo, claimant: PodInfo) -> Claim:
        return Claim(self.state, group, claimant.charge, self.projection.change_for(group, claimant.charge))


class Taken(NamedTuple):
    gives: dict[Place, int]
    budgets: list[str]
    capacity: Amounts
    """What the pool loses with it."""
    right: Right | None
    goes_with: PodInfo
    """The owner, or the member of its gang, that brought it along; or else the pod itself."""
    kind: object
    """Victims of one kind have replacements with the same claim."""
    gang: GangInfo | None
    breaks: GangInfo | None
    """Its gang, if it has brought that along."""


class VictimSet:
    """For one pod on one node, or one gang on several; with no claimant, for a group's use above its max."""

    def __init__(
        self,
        round_: Round,
        group: QuotaInfo,
        claimant: PodInfo | None,
        node: str,
        lack: Mapping[Place, int],
        by_guarantee: bool = True,
        preempts: bool = False,
        may_break: float = math.inf,
    ) -> None:
        """With `preempts` it takes its own group's pods although it has quota. It spares gangs above `may_break`."""
        self._round, self._state, self._group, self._claimant = round_, round_.state, group, claimant
        self.node, self.claimant_uid = node, claimant.pod.uid if claimant else ""
        self._claim = round_.claim(group, claimant) if claimant else None
        self._by_guarantee, self._may_break = by_guarantee, may_break
        self.short = dict(lack)
        """What is still lacking. It may be negative."""
        self._resources = {resource_of(place) for place in lack}
        self._accounts = {at for at in lack if isinstance(at, Account)}
        """Those that are in `short`."""
        self.preempts = preempts or any(each.name == group.name for each in self._accounts)
        self._doubtful = round_.projection.doubtful()
        self._given = Counter[Place]()
        self._lost = Counter[str]()
        self._spent = Counter[str]()
        self._taken: dict[PodInfo, Taken] = {}
        self._of_gangs: dict[GangInfo, dict[PodInfo, None]] = {}
        """The victims that are members."""
        self._broken: dict[GangInfo, PodInfo] = {}
        """The gangs that go whole, and the member that brought each along."""
        self._kinds: dict[object, dict[PodInfo, None]] = {}
        self._in_vain: set[object] = set()
        """The kinds of pods that have been tried since the victims or the lack last changed."""
        self._lack, self._unlent = lack, None
        if claimant and self._state.tree.non_lending:
            self._unlent = UnlentLack(self._state.options, round_.projection, group, claimant.charge)

    @property
    def victims(self) -> list[PodInfo]:
        """In an order in which each may be taken."""
        return list(self._taken)

    @property
    def harm(self) -> Harm:
        whole = sum(len(self._of_gangs[gang]) for gang in self._broken)
        return harm_of(self._state, self._taken, self._round.projection.hurt, self._cuts_into_min(), whole)

    def has(self, info: PodInfo) -> bool:
        return info in self._taken

    def goes_with_its_gang(self, victim: PodInfo) -> bool:
        return self._state.gangs.of(victim.pod) in self._broken

    def brings_its_gang(self, victim: PodInfo) -> bool:
        """Whether the gang cannot spare it, so that the remaining members were taken with it."""
        return self._taken[victim].breaks is not None

    def right_to(self, victim: PodInfo) -> Right | None:
        """None for a pod of the claimant's own group, and where there is no claimant."""
        return self._taken[victim].right

    def unmet(self, on_node: bool = False) -> list[Place]:
        return [at for at in self.short if self._is_unmet(at, on_node)]

    def is_still_there(self) -> bool:
        """Whether no victim has gone, or been taken for another, during a pause."""
        pods, leaving = self._state.pods.infos, self._round.projection.leaving
        return all(pods.get(info.pod.uid) is info and info.pod.uid not in leaving for info in self._taken)

    def _is_unmet(self, place: Place, on_node: bool) -> bool:
        return self.short.get(place, 0) > 0 and (not on_node or isinstance(place, tuple))

    def _helps(self, info: PodInfo, on_node: bool) -> bool:
        """Whether any place that the pod `gives` is lacking; or lacking on the node."""
        short, node = self.short, self._round.projection.node_of(info)
        for name in (*info.footprint, *info.ties.gives):
            if short.get((node, name), 0) > 0:
                return True
        charges = (
            self._state.groups[info.group].charges(info.charge) if self._accounts and not on_node else ()
        )
        return any(short.get(level, 0) > 0 for account, _ in charges for level in account.lineage())

    def gives(self, info: PodInfo) -> dict[Place, int]:
        return places(self._state.groups[info.group], info, self._round.projection.node_of(info))

    def _cuts_into_min(self) -> bool:
        claim, groups, used = self._claim, self._state.groups, partial(self._used, True)
        accounts = {
            account
            for info, taken in self._taken.items()
            if taken.right and info.pod.terminates_at is None and info.group in groups
            for account, _ in groups[info.group].charges(info.charge)
        }
        return claim is not None and not all(
            claim.has_its_min(each, used)
            for each in accounts
            if claim.is_above_min(each, self._used_at_first)
        )

    def _used_at_first(self, account: Account) -> int:
        return self._used(True, account) + self._given[account]

    def _used(self, is_working: bool, account: Account) -> int:
        """A working pod is not evicted on the strength of its group's pods that do no work, or are about to go."""
        doubtful = self._doubtful.used.get(account, 0) if is_working else 0
        idle = self._unlent.idle_below(account) if self._unlent else 0
        return self._round.projection.used(account) + idle - self._given[account] - doubtful

    def _can_do_without(self, infos: list[PodInfo]) -> bool:
        gives = Counter[Place]()
        for each in infos:
            gives.update(self._taken[each].gives)
        if not (self._unlent and self._unlent.matters):
            return all(self.short[place] + n <= 0 for place, n in gives.items() if place in self.short)
        for each in infos:
            self._count(each, self._taken[each], -1)
        is_enough = all(self.short.get(place, 0) <= 0 for place in gives)
        for each in infos:
            self._count(each, self._taken[each], 1)
        return is_enough

    def _drop(self, infos: list[PodInfo]) -> None:
        for info in infos:
            self._count(info, self._taken.pop(info), -1)

    def _count(self, info: PodInfo, taken: Taken, sign: int) -> None:
        self._in_vain.clear()
        _note(self._kinds, taken.kind, info, sign)
        if taken.gang:
            _note(self._of_gangs, taken.gang, info, sign)
        if taken.breaks and sign > 0:
            self._broken[taken.breaks] = info
        elif taken.breaks:
            del self._broken[taken.breaks]
        for place, amount in taken.gives.items():
            self._given[place] += sign * amount
            if place in self.short:
                self.short[place] -= sign * amount
        for name in taken.budgets:
            self._spent[name] += sign
        for name, amount in taken.capacity.items():
            self._lost[name] += sign * amount
        if self._unlent:
            self._unlent.count(taken.gives, sign)
            if self._unlent.matters:
                self._recount_quota(self._unlent.lack(self._lost))

    def _recount_quota(self, unlent: dict[Account, int]) -> None:
        """`unlent` is what lacks because of the mins that are not lent, with the victims gone."""
        for level in self._accounts:
            del self.short[level]
        left = {at: n - self._given[at] for at, n in self._lack.items() if isinstance(at, Account)} | unlent
        self.short.update(left.items())
        self._accounts = set(left)


def _note(index: dict[K, dict[PodInfo, None]], key: K, info: PodInfo, sign: int) -> None:
    if sign > 0:
        index.setdefault(key, {})[info] = None
        return
    del index[key][info]
    if not index[key]:
        del index[key]
