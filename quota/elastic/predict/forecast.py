"""What a change causes: the difference between two futures, one with it and one without."""

from __future__ import annotations

import heapq
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from typing import Generic, TypeVar

import msgspec

from quota.elastic.model.spec import ROOT
from quota.elastic.predict.left_out import LeftOut, LostNamespace, homes, left_out
from quota.elastic.predict.run import PodOutcome, RunOutcome, run_until_stable
from quota.elastic.predict.snapshot import Snapshot, dismantle, take_snapshot
from quota.elastic.queue.queue import Queue
from quota.elastic.reclaim.disruption_budgets import DisruptionBudgets, no_disruption_budgets
from quota.elastic.sharing.account import UNLIMITED
from quota.elastic.specs.change import Change
from quota.elastic.state.figures import capacity_of, is_shown
from quota.elastic.state.quota_state import QuotaState
from quota.steps import Steps, drain, in_slices, sort_in_steps

T = TypeVar("T")


class GroupAmounts(msgspec.Struct, frozen=True, gc=False):
    """Of one group and resource. A group outside the sharing has its max for a runtime."""

    group: str
    resource: str
    runtime: int | None
    """None for a pool that has no limit."""
    max: int | None
    used: int
    is_shown: bool = True
    by_min: bool = False
    """Of a flavor: whether the group is within its plain min, so that it is held only to the max."""

    @property
    def excess(self) -> int:
        limit = self.max if self.by_min else self.runtime
        return 0 if limit is None else max(0, self.used - limit)


@dataclass(frozen=True, slots=True)
class Future:
    at_once: dict[tuple[str, str], GroupAmounts]
    settled: dict[tuple[str, str], GroupAmounts]
    outcome: RunOutcome

    def release(self) -> Steps[None]:
        """Free the entries bit by bit."""
        run = self.outcome
        return drain(self.at_once, self.settled, run.started, run.evicted, run.stranded, run.preemptors)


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
    over_limit: Capped[GroupAmounts]
    """Groups that end up further above their runtime than they would have."""
    lost_namespaces: Capped[LostNamespace]
    unlimited: Capped[str]
    """Those of them that have pods, and would have no ceiling."""
    group_gone: Capped[PodOutcome]
    """Pods that name a group which the change deletes."""
    shielded: Capped[PodOutcome]
    """Pods that the change would evict too, if their disruption budgets allowed it."""
    preemptors: Capped[PodOutcome]
    """Pods for which kube-scheduler may preempt others with the change, and not without it."""
    is_cut_short: bool


def simulate_change(
    state: QuotaState, evicted: Collection[str], change: Change, budgets: DisruptionBudgets | None, most: int
) -> Steps[ChangeForecast]:
    """For a change that has passed review. It works on copies, which exist one at a time.

    With no `budgets` there is no reclaim. Each list has at most `most` entries.
    """
    snapshot = yield from take_snapshot(state, evicted)
    changed = yield from snapshot.after(change)
    without, old_homes = yield from _run_on_a_copy(snapshot, budgets, homes)
    with_, left = yield from _run_on_a_copy(
        changed, budgets, lambda copy: left_out(copy, snapshot, old_homes)
    )
    forecast = yield from _compare(without, with_, left, most)
    futures = [without, with_]
    if with_.outcome.met_a_budget:
        # A budget recovers as pods become ready, so it only puts an eviction off.
        for each in (snapshot, changed):
            futures.append((yield from _run_on_a_copy(each, no_disruption_budgets, homes))[0])
        anyway = {uid: it for future in futures[:-1] for uid, it in future.outcome.evicted.items()}
        forecast = replace(
            forecast, shielded=(yield from _only_in(futures[-1].outcome.evicted, anyway, most))
        )
    yield from snapshot.release()
    for future in futures:
        yield from future.release()
    return replace(forecast, is_cut_short=any(future.outcome.is_cut_short for future in futures))


def _run_on_a_copy(
    snapshot: Snapshot, budgets: DisruptionBudgets | None, read: Callable[[QuotaState], Steps[T]]
) -> Steps[tuple[Future, T]]:
    """Also returns what `read` finds in the copy, before any pod starts or is evicted."""
    state = QuotaState(snapshot.options)
    queue, state.evicts = Queue(state), budgets is not None
    yield from snapshot.restore(state, queue)
    at_once, found = (yield from _amounts(state)), (yield from read(state))
    outcome = yield from run_until_stable(state, queue, snapshot.leaving, budgets)
    future = Future(at_once, (yield from _amounts(state)), outcome)
    yield from dismantle(state, queue)
    return future, found


def _compare(without: Future, with_: Future, lost: LeftOut, most: int) -> Steps[ChangeForecast]:
    """Each list is by name, and has at most `most` entries."""
    runtimes, over = [], []
    for keys in in_slices((yield from sort_in_steps([*{**without.at_once, **with_.at_once}], tuple)), 256):
        for key in keys:
            old, new = without.at_once.get(key), with_.at_once.get(key)
            before, after = old.runtime if old else None, new.runtime if new else None
            if before != after and any(each and each.is_shown for each in (old, new)):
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
        lost_namespaces=Capped(lost.namespaces[:most], len(lost.namespaces)),
        unlimited=Capped(lost.unlimited[:most], len(lost.unlimited)),
        group_gone=(yield from _only_in(lost.pods, {}, most)),
        shielded=Capped([], 0),
        preemptors=(yield from _only_in(changed.preemptors, usual.preemptors, most)),
        is_cut_short=False,
    )


def _amounts(state: QuotaState) -> Steps[dict[tuple[str, str], GroupAmounts]]:
    found = {
        (ROOT, resource): GroupAmounts(
            ROOT, resource, capacity and pool.runtime(), capacity, pool.used - pool.unshared_used
        )
        for resource, pool in state.tree.roots[""].accounts.items()
        if (capacity := capacity_of(pool)) != 0
    }
    for group in list(state.tree):
        for resource, ceiling in group.max.items():
            account = group.accounts[resource]
            runtime = account.runtime() if group.shares else ceiling
            found[group.name, resource] = GroupAmounts(
                group.name,
                resource,
                runtime,
                None if ceiling == UNLIMITED else ceiling,
                account.used,
                is_shown(state.flavors, group, account),
                bool(account.plain and account.plain.min_covers(0, state.options.scale_min)),
            )
            yield
    return found


def _only_in(
    these: Mapping[str, PodOutcome], those: Mapping[str, PodOutcome], most: int
) -> Steps[Capped[PodOutcome]]:
    """A gang is one entry, under its first pod. The total is in pods."""
    first: list[PodOutcome] = []
    gangs: dict[str, list[PodOutcome]] = {}
    total = 0
    for uids in in_slices(list(these)):
        outcomes = [these[uid] for uid in uids if uid not in those]
        for each in outcomes:
            if each.gang:
                gangs.setdefault(each.gang, []).append(each)
        first = heapq.nsmallest(most, first + [each for each in outcomes if not each.gang], key=_name)
        total += len(outcomes)
        yield
    for key in heapq.nsmallest(most, gangs):
        first.append(_as_one(gangs[key]))
        yield
    return Capped(heapq.nsmallest(most, first, key=_name), total)


def _as_one(members: list[PodOutcome]) -> PodOutcome:
    requests = Counter[str]()
    for each, count in Counter(member.pod.requests for member in members).items():
        requests.update({resource: amount * count for resource, amount in each.amounts.items()})
    first = min(members, key=lambda each: each.pod.key)
    return msgspec.structs.replace(first, pods=len(members), gang_requests=requests)


def _name(outcome: PodOutcome) -> str:
    return outcome.gang or outcome.pod.key
