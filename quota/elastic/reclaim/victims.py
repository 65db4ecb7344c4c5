"""Who may be evicted for whom, and a set of victims that grows until it makes up for a lack."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from quota.elastic.model.pod import PodInfo, PodState
from quota.elastic.reclaim.budgets import Budgets
from quota.elastic.reclaim.candidates import Candidates
from quota.elastic.reclaim.projection import ProjectedUsage
from quota.elastic.reclaim.terminating import Place, places, resource_of
from quota.elastic.reclaim.victim_order import victim_order
from quota.elastic.sharing.account import Account
from quota.elastic.sharing.quota_info import QuotaInfo
from quota.elastic.state.quota_state import QuotaState
from quota.steps import Steps

_BETWEEN_PAUSES = 64


@dataclass(frozen=True, slots=True)
class Round:
    """What all plans of one round share."""

    state: QuotaState
    projection: ProjectedUsage
    candidates: Candidates
    budgets: Budgets
    spent: Counter[str]


class Selection:
    """Victims for one claimant on one node; with no claimant, for a group's use above its max.

    A claimant that lacks quota in its own group may only displace pods of that group. Any other may only take
    borrowed use. Were one to do both, two groups could take a node from each other for ever.

    Say the claimant lacks 4 GPUs on a node where group a, which is 2 over its runtime, has pods of 1 and 3. Taking the
    3 first would leave a within its runtime and the 1 safe. Taking the 1 first leaves a over, so both may go.
    """

    def __init__(
        self, round_: Round, group: QuotaInfo, claimant: PodInfo | None, node: str, lack: Mapping[Place, int]
    ) -> None:
        self._round, self._group, self._claimant, self.node = round_, group, claimant, node
        self._short = dict(lack)
        """What is still lacking. It may be negative."""
        self._shared = {each.name for each in group.lineage()}
        self._resources = {resource_of(place) for place in lack}
        self._preempts = any(isinstance(place, Account) and place.name == group.name for place in lack)
        self._given = Counter[Place]()
        self._lost = Counter[str]()
        self._spent = Counter[str]()
        self._taken: dict[PodInfo, tuple[dict[Place, int], list[str], Mapping[str, int]]] = {}
        """What each victim gives back, the budgets that it draws on, and the capacity that goes with it."""

    @property
    def victims(self) -> list[PodInfo]:
        """In an order in which each may be taken."""
        return list(self._taken)

    def unmet(self, on_node: bool = False) -> list[Place]:
        return [
            at for at, short in self._short.items() if short > 0 and (not on_node or isinstance(at, tuple))
        ]

    def take(self, candidates: Iterable[PodInfo], on_node: bool = False) -> Steps[None]:
        """Take, in order, each that may be taken and helps, until nothing lacks; or nothing on the node."""
        unmet = self.unmet(on_node)
        for count, info in enumerate(candidates, 1):
            if not unmet:
                return
            if not count % _BETWEEN_PAUSES:
                yield
            if self._add(info, unmet):
                unmet = self.unmet(on_node)

    def explore(
        self, candidates: Sequence[PodInfo], tried: set[frozenset[PodInfo]], most: int
    ) -> Steps[bool]:
        """Try the candidates in every order, until nothing lacks or `most` sets of them have been tried.

        Order matters because a group can lose pods only while it is over its runtime.
        """
        if not (unmet := self.unmet()):
            return True
        if len(tried) >= most or (taken := frozenset(self._taken)) in tried:
            return False
        tried.add(taken)
        kinds = set()
        for info in candidates:
            yield
            kind = (info.group, info.pod.requests, info.pod.node_name == self.node)
            if kind not in kinds and self._add(info, unmet):
                kinds.add(kind)
                if (yield from self.explore(candidates, tried, most)):
                    return True
                self._give_back(info)
        return False

    def spare(self) -> Steps[None]:
        """Give back, most important first, each victim that the rest can do without."""
        for count, info in enumerate(sorted(self.victims, key=victim_order), 1):
            gives = self._taken[info][0]
            if all(short + gives[place] <= 0 for place, short in self._short.items() if place in gives):
                self._give_back(info)
            if not count % _BETWEEN_PAUSES:
                yield

    def may_take(self, info: PodInfo) -> bool:
        state, pod = self._round.state, info.pod
        if pod.uid in self._round.projection.leaving or state.pods.infos.get(pod.uid) is not info:
            return False
        if info.state is not PodState.BOUND or pod.terminates_at is not None or not pod.evictable:
            return False
        if not state.nodes.is_ready(pod.node_name):
            return False
        group, claimant = state.groups[info.group], self._claimant and self._claimant.pod
        if claimant and (self._preempts or group is self._group):
            outranks = claimant.may_preempt and pod.priority < claimant.priority and not pod.non_preemptible
            return self._preempts and group is self._group and outranks
        return any(
            account.path
            and account.resource in self._resources
            and not self._round.candidates.is_safe(info, account)
            and (group is self._group or self._is_over(account))
            for account, _ in group.charges(info.charge)
        )

    def _add(self, info: PodInfo, unmet: list[Place]) -> bool:
        state, pod = self._round.state, info.pod
        if info in self._taken or not self.may_take(info):
            return False
        gives = places(state.groups[info.group], info, pod.node_name)
        if not any(place in gives for place in unmet):
            return False
        budgets = self._round.budgets(pod)
        if any(self._round.spent[name] + self._spent[name] >= allowed for name, allowed in budgets.items()):
            return False
        lost = pod.requests.amounts if state.takes_capacity_along(pod) else {}
        if lost and self._shrinks_a_needed_share(lost):
            return False
        self._taken[info] = gives, list(budgets), lost
        self._count(info, 1)
        return True

    def _give_back(self, info: PodInfo) -> None:
        self._count(info, -1)
        del self._taken[info]

    def _count(self, info: PodInfo, sign: int) -> None:
        gives, budgets, lost = self._taken[info]
        for place, amount in gives.items():
            self._given[place] += sign * amount
            if place in self._short:
                self._short[place] -= sign * amount
        for name in budgets:
            self._spent[name] += sign
        for name, amount in lost.items():
            self._lost[name] += sign * amount

    def _is_over(self, account: Account) -> bool:
        """Whether the group, and each ancestor that it does not share with the claimant, is over its runtime."""
        return not any(
            level.runtime_at_least(self._round.projection.used(level) - self._given[level])
            for level in reversed(account.path)
            if level is account or level.name not in self._shared
        )

    def _shrinks_a_needed_share(self, lost: Mapping[str, int]) -> bool:
        """Whether losing this much capacity lowers a runtime of the claimant's, or might a nominee's."""
        if self._claimant is None:
            return False
        projection, pools = self._round.projection, self._group.root.accounts
        if any(pools.get(name) in projection.arriving.used for name in lost):
            return True
        for account, _ in self._group.charges(self._claimant.charge):
            before = projection.lost[account.resource]
            after = before + self._lost[account.resource] + lost.get(account.resource, 0)
            if not all(level.runtime_at_least(level.runtime(before), after) for level in account.path):
                return True
        return False
