"""Choosing the pods whose eviction makes up for a lack."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

from quota.elastic.account import Account
from quota.elastic.books import Books
from quota.elastic.candidates import Candidates
from quota.elastic.nodes import footprint
from quota.elastic.outlook import Outlook
from quota.elastic.pod import PodInfo, PodState, QuotaPod, importance
from quota.elastic.quota_info import QuotaInfo
from quota.elastic.steps import Steps

Place = Account | str
"""Where something is lacking: in an account, or a resource of the chosen node."""

Budgets = Callable[[QuotaPod], Mapping[str, int]]
"""The disruption budgets that evicting a pod draws on, by name, with the evictions that each allows now."""


@dataclass(frozen=True, slots=True)
class Round:
    """What all plans of one round share."""

    books: Books
    outlook: Outlook
    candidates: Candidates
    budgets: Budgets
    spent: Counter[str]


def resource_of(place: Place) -> str:
    return place if isinstance(place, str) else place.resource


def relief(books: Books, info: PodInfo, node: str) -> dict[Place, int]:
    """What a pod gives back by leaving."""
    given: dict[Place, int] = {}
    for account, amount in books.groups[info.group].charges(info.pod):
        for level in account.lineage():
            given[level] = amount
    if info.pod.node_name == node:
        given.update(footprint(info.pod).items())
    return given


class Selection:
    """Victims for one claimant on one node; with no claimant, for a group's use above its max."""

    def __init__(
        self, round_: Round, group: QuotaInfo, claimant: QuotaPod | None, node: str, lack: Mapping[Place, int]
    ) -> None:
        self._round, self._group, self._claimant, self.node, self._lack = round_, group, claimant, node, lack
        self._shared = {each.name for each in group.lineage()}
        self._resources = {resource_of(place) for place in lack}
        self._preempts = any(isinstance(place, Account) and place.name == group.name for place in lack)
        self._given = Counter[Place]()
        self._spent = Counter[str]()
        self._taken: dict[PodInfo, dict[Place, int]] = {}

    @property
    def victims(self) -> list[PodInfo]:
        return list(self._taken)

    def unmet(self, where: Callable[[Place], bool] = lambda _: True) -> list[Place]:
        return [place for place, amount in self._lack.items() if self._given[place] < amount and where(place)]

    def take(
        self, candidates: Iterable[PodInfo], where: Callable[[Place], bool] = lambda _: True
    ) -> Steps[None]:
        """Take, in order, each that may be taken and helps in the places meant, until those lack nothing."""
        books, unmet = self._round.books, self.unmet(where)
        for count, info in enumerate(candidates, 1):
            if not unmet:
                return
            if not count % 32:
                yield
            if info in self._taken or books.pods.infos.get(info.pod.uid) is not info:
                continue
            if not self._may_take(info):
                continue
            given = relief(books, info, self.node)
            if any(given.get(place) for place in unmet) and self._draw_on_budgets(info.pod):
                self._taken[info] = given
                self._given.update(given)
                unmet = self.unmet(where)

    def spare(self) -> None:
        """Give back, most important first, each victim that the rest can do without."""
        for info in sorted(self._taken, key=lambda info: importance(info.pod)):
            given = self._taken[info]
            if all(
                self._given[place] - given[place] >= amount
                for place, amount in self._lack.items()
                if place in given
            ):
                self._given.subtract(self._taken.pop(info))

    def _may_take(self, info: PodInfo) -> bool:
        books, outlook, pod = self._round.books, self._round.outlook, info.pod
        if info.state is not PodState.BOUND or pod.terminates_at is not None or pod.uid in outlook.leaving:
            return False
        if self._claimant and info.group == self._group.name:
            return self._preempts and pod.priority < self._claimant.priority and not pod.non_preemptible
        group = books.groups[info.group]
        node = books.nodes.nodes.get(pod.node_name)
        if node and not node.ready:
            return False
        return any(
            account.path
            and account.resource in self._resources
            and (self._is_over(account) or (not self._claimant and group is self._group))
            and not self._round.candidates.is_safe(info, account)
            for account, _ in group.charges(pod)
        )

    def _is_over(self, account: Account) -> bool:
        """Whether the group, and each ancestor that it does not share with the claimant, is over its runtime."""
        return all(
            self._round.outlook.used(level) - self._given[level] > level.runtime()
            for level in reversed(account.path)
            if level is account or level.name not in self._shared
        )

    def _draw_on_budgets(self, pod: QuotaPod) -> bool:
        budgets = self._round.budgets(pod)
        if any(self._round.spent[name] + self._spent[name] >= allowed for name, allowed in budgets.items()):
            return False
        self._spent.update(budgets.keys())
        return True
