"""What a change causes: the difference between two futures, one with it and one without."""

from __future__ import annotations

import heapq
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Generic, TypeVar

import msgspec

from quota.elastic.model.spec import ROOT
from quota.elastic.predict.run import PodOutcome, RunOutcome, run_until_stable
from quota.elastic.predict.snapshot import Snapshot, dismantle, take_snapshot
from quota.elastic.queue.queue import Queue
from quota.elastic.reclaim.budgets import Budgets
from quota.elastic.sharing.account import UNLIMITED
from quota.elastic.specs.change import Change
from quota.elastic.state.figures import capacity_of
from quota.elastic.state.quota_state import QuotaState
from quota.steps import Steps, in_slices, sort_in_steps

T = TypeVar("T")


class GroupFigures(msgspec.Struct, frozen=True, gc=False):
    """Of one group and resource. A group outside the sharing has its max for a runtime."""

    group: str
    resource: str
    runtime: int | None
    """None for a pool that has no limit."""
    max: int | None
    used: int

    @property
    def excess(self) -> int:
        return 0 if self.runtime is None else max(0, self.used - self.runtime)


@dataclass(frozen=True, slots=True)
class Future:
    at_once: dict[tuple[str, str], GroupFigures]
    settled: dict[tuple[str, str], GroupFigures]
    outcome: RunOutcome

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
    """None where there is no such group, it does not count the resource, or the pool has no limit."""
    used: int


@dataclass(frozen=True, slots=True)
class Capped(Generic[T]):
    first: list[T]
    total: int


@dataclass(frozen=True, kw_only=True, slots=True)
class ChangeForecast:
    runtimes: Capped[RuntimeChange]
    started: Capped[PodOutcome]
    evicted: Capped[PodOutcome]
    held_back: Capped[PodOutcome]
    """Pods that would start without the change, and not with it."""
    spared: Capped[PodOutcome]
    """Pods that would be evicted without the change, and not with it."""
    stranded: Capped[PodOutcome]
    over_limit: Capped[GroupFigures]
    """Groups that end up further above their runtime than they would have."""


def simulate_change(
    state: QuotaState, evicted: Collection[str], change: Change, budgets: Budgets | None, most: int
) -> Steps[ChangeForecast]:
    """For a change that has passed review. It works on copies, which exist one at a time.

    With no `budgets` there is no reclaim. Each list has at most `most` entries.
    """
    snapshot = yield from take_snapshot(state, evicted)
    without = yield from _play(snapshot, budgets)
    with_ = yield from _play((yield from snapshot.after(change)), budgets)
    yield from snapshot.release()
    forecast = yield from _compare(without, with_, most)
    yield from without.release()
    yield from with_.release()
    return forecast


def _play(snapshot: Snapshot, budgets: Budgets | None) -> Steps[Future]:
    state = QuotaState(snapshot.options)
    queue = Queue(state)
    yield from snapshot.restore(state, queue)
    at_once = yield from _figures(state)
    outcome = yield from run_until_stable(state, queue, snapshot.leaving, budgets)
    future = Future(at_once, (yield from _figures(state)), outcome)
    yield from dismantle(state, queue)
    return future


def _compare(without: Future, with_: Future, most: int) -> Steps[ChangeForecast]:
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
    return ChangeForecast(
        runtimes=Capped(runtimes[:most], len(runtimes)),
        started=(yield from _only_in(changed.started, usual.started, most)),
        evicted=(yield from _only_in(changed.evicted, usual.evicted, most)),
        held_back=(yield from _only_in(usual.started, changed.started, most)),
        spared=(yield from _only_in(usual.evicted, changed.evicted, most)),
        stranded=(yield from _only_in(changed.stranded, usual.stranded, most)),
        over_limit=Capped(over[:most], len(over)),
    )


def _figures(state: QuotaState) -> Steps[dict[tuple[str, str], GroupFigures]]:
    found = {
        (ROOT, resource): GroupFigures(
            ROOT, resource, capacity and pool.runtime(), capacity, pool.used - pool.unshared_used
        )
        for resource, pool in state.tree.roots[""].accounts.items()
        if (capacity := capacity_of(pool)) != 0
    }
    for group in list(state.tree):
        for resource, ceiling in group.max.items():
            account = group.accounts[resource]
            runtime = account.runtime() if group.shares else ceiling
            found[group.name, resource] = GroupFigures(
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
        outcomes = [these[uid] for uid in uids if uid not in those]
        first = heapq.nsmallest(most, first + outcomes, key=lambda outcome: outcome.pod.key)
        total += len(outcomes)
        yield
    return Capped(first, total)
