"""What a change causes: the difference between two futures, one with it and one without."""

from __future__ import annotations

import heapq
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Generic, TypeVar

import msgspec

from quota.elastic.manager import GroupQuotaManager, books_of
from quota.elastic.model.spec import ROOT
from quota.elastic.predict.run import Outcome, PodOutcome, settle
from quota.elastic.predict.snapshot import Snapshot, add_groups, add_nodes_and_pods
from quota.elastic.reclaim.victims import Budgets
from quota.elastic.sharing.account import UNLIMITED
from quota.elastic.state.quota_state import QuotaState
from quota.steps import Steps, in_slices, sort_in_steps

T = TypeVar("T")


class Figures(msgspec.Struct, frozen=True, gc=False):
    """Of one group and resource. A group outside the sharing has its max for a runtime."""

    group: str
    resource: str
    runtime: int
    max: int | None
    used: int

    @property
    def excess(self) -> int:
        return max(0, self.used - self.runtime)


@dataclass(frozen=True, slots=True)
class Future:
    at_once: dict[tuple[str, str], Figures]
    settled: dict[tuple[str, str], Figures]
    outcome: Outcome

    def release(self) -> Steps[None]:
        """Free the entries bit by bit."""
        outcome = self.outcome
        for entries in (self.at_once, self.settled, outcome.started, outcome.evicted, outcome.stranded):
            while entries:
                entries.popitem()
                yield


class RuntimeChange(msgspec.Struct, frozen=True, gc=False):
    group: str
    resource: str
    before: int | None
    after: int | None
    """None where there is no such group, or it does not count the resource."""
    used: int


@dataclass(frozen=True, slots=True)
class Capped(Generic[T]):
    first: list[T]
    total: int


@dataclass(frozen=True, kw_only=True, slots=True)
class Forecast:
    runtimes: Capped[RuntimeChange]
    started: Capped[PodOutcome]
    evicted: Capped[PodOutcome]
    held_back: Capped[PodOutcome]
    """Pods that would start without the change, and not with it."""
    spared: Capped[PodOutcome]
    """Pods that would be evicted without the change, and not with it."""
    stranded: Capped[PodOutcome]
    over_limit: Capped[Figures]
    """Groups that end up further above their runtime than they would have."""


def play(
    manager: GroupQuotaManager, snapshot: Snapshot, now: float, budgets: Budgets | None
) -> Steps[Future]:
    """Fill an empty manager, and let it settle."""
    yield from add_groups(manager, snapshot)
    yield from add_nodes_and_pods(manager, snapshot)
    at_once = yield from _figures(books_of(manager))
    outcome = yield from settle(manager, snapshot.leaving, now, budgets)
    return Future(at_once, (yield from _figures(books_of(manager))), outcome)


def compare(without: Future, with_: Future, most: int) -> Steps[Forecast]:
    """Each list is by name, and has at most `most` entries."""
    runtimes, over = [], []
    for keys in in_slices((yield from sort_in_steps([*{**without.at_once, **with_.at_once}], tuple)), 256):
        for key in keys:
            old, new = without.at_once.get(key), with_.at_once.get(key)
            before, after = old.runtime if old else None, new.runtime if new else None
            if before != after:
                runtimes.append(RuntimeChange(*key, before, after, new.used if new else 0))
            anyway, left = without.settled.get(key), with_.settled.get(key)
            if left and left.excess > (anyway.excess if anyway else 0):
                over.append(left)
        yield
    usual, changed = without.outcome, with_.outcome
    return Forecast(
        runtimes=Capped(runtimes[:most], len(runtimes)),
        started=(yield from _only_in(changed.started, usual.started, most)),
        evicted=(yield from _only_in(changed.evicted, usual.evicted, most)),
        held_back=(yield from _only_in(usual.started, changed.started, most)),
        spared=(yield from _only_in(usual.evicted, changed.evicted, most)),
        stranded=(yield from _only_in(changed.stranded, usual.stranded, most)),
        over_limit=Capped(over[:most], len(over)),
    )


def _figures(books: QuotaState) -> Steps[dict[tuple[str, str], Figures]]:
    found = {
        (ROOT, resource): Figures(
            ROOT, resource, pool.runtime(), pool.capacity, pool.used - pool.unshared_used
        )
        for resource, pool in books.tree.roots[""].accounts.items()
        if pool.capacity
    }
    for group in list(books.tree):
        for resource, ceiling in group.max.items():
            account = group.accounts[resource]
            runtime = account.runtime() if group.shares else ceiling
            found[group.name, resource] = Figures(
                group.name, resource, runtime, None if ceiling == UNLIMITED else ceiling, account.used
            )
            yield
    return found


def _only_in(
    these: Mapping[str, PodOutcome], those: Mapping[str, PodOutcome], most: int
) -> Steps[Capped[PodOutcome]]:
    first: list[PodOutcome] = []
    total = 0
    for uids in in_slices(list(these)):
        fates = [these[uid] for uid in uids if uid not in those]
        first = heapq.nsmallest(most, first + fates, key=lambda fate: fate.pod.key)
        total += len(fates)
        yield
    return Capped(first, total)
