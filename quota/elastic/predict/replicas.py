"""How many of some pods that do not exist yet would start now. The books are the same at every pause."""

from __future__ import annotations

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from quota.elastic.model.decision import Decision
from quota.elastic.model.pod import PodInfo, PodState, QuotaPod
from quota.elastic.nodes.room import NodeRoom, pool_lacks
from quota.elastic.nodes.table import footprint
from quota.elastic.sharing.account import Account
from quota.elastic.sharing.quota_info import QuotaInfo
from quota.elastic.state.quota_state import QuotaState
from quota.steps import Steps


@dataclass(frozen=True, slots=True)
class Replicas:
    pod: QuotaPod
    """It stands for them all. Its UID must be no real pod's; if it is not `schedulable`, no quota is asked."""
    count: int


@dataclass(frozen=True, slots=True)
class Start:
    count: int
    refusal: Decision | None = None
    """What the next pod would be told, if it is quota that stops it and not a lack of room."""
    lacking: tuple[str, ...] = ()
    """The resources that the pool lacks for the next pod, where nodes are not known."""


def predict_starts(books: QuotaState, batches: Sequence[Replicas]) -> Steps[list[Start]]:
    """All become demand at once, and then start in order. The work does not grow with their number."""
    room = NodeRoom(books)
    yield from room.add_nominees()
    rehearsal = _Rehearsal(books, room)
    demands = []
    for batch in batches:
        demands.append(rehearsal.ask(batch))
        yield
    starts = []
    for batch, is_demand in zip(batches, demands, strict=True):
        starts.append((yield from rehearsal.start(batch, is_demand)))
        yield
    return starts


class _Rehearsal:
    """Its amounts are by the names of group and resource, since accounts may come and go at any pause."""

    def __init__(self, books: QuotaState, room: NodeRoom) -> None:
        self._books, self._room = books, room
        self._demand: Counter[tuple[str, str]] = Counter()
        self._used: Counter[tuple[str, str]] = Counter()
        self._non_preemptible: Counter[tuple[str, str]] = Counter()

    def ask(self, batch: Replicas) -> bool:
        """Count the pods as demand if the engine would, and return whether it would."""
        info = self._info(batch.pod, False)
        if batch.pod.node_name:
            return False
        with _leaving_no_accounts([(self._books.groups[info.group], name) for name in batch.pod.requests]):
            self._books.pods.add(info)
            is_demand = info.is_demand
            self._books.pods.remove(info)
        if is_demand:
            _count(self._demand, info, batch.count)
        return is_demand

    def start(self, batch: Replicas, is_demand: bool) -> Steps[Start]:
        info = self._info(batch.pod, is_demand)
        if batch.pod.node_name:
            self._room.add(batch.pod.node_name, batch.pod, batch.count)
            start = Start(batch.count)
        else:
            with self._on_the_books(info):
                start = self._admitted(info, batch.count)
            if (
                self._room.known
                and (placed := (yield from self._place(batch.pod, start.count))) < start.count
            ):
                start = Start(placed)
        _count(self._used, info, start.count)
        if not is_demand:
            _count(self._demand, info, start.count)
        if batch.pod.non_preemptible:
            _count(self._non_preemptible, info, start.count)
        return start

    def _info(self, pod: QuotaPod, is_demand: bool) -> PodInfo:
        group, membership_refusal = self._books.membership.resolve(pod.quota, pod.namespace)
        return PodInfo(pod, PodState.PENDING, None, group, membership_refusal, is_demand)

    def _admitted(self, info: PodInfo, most: int) -> Start:
        """As many as pass the quota and, where nodes are not known, fit in the pool."""
        books, pod, group = self._books, info.pod, self._books.groups[info.group]

        def stop(count: int) -> Start | None:
            if pod.schedulable and not (decision := books.decide(info, exact=True)).fits:
                return Start(count, decision)
            lacking = () if self._room.known else tuple(pool_lacks(books, info))
            return Start(count, lacking=lacking) if lacking else None

        def stop_after(count: int) -> Start | None:
            # Not in a `UsageDelta`, which moves no share: guaranteed use does, as does use outside the sharing.
            group.add_use(pod, count)
            try:
                return stop(count)
            finally:
                group.add_use(pod, -count)

        count = bisect_left(range(most), True, key=lambda ahead: stop_after(ahead) is not None)
        return (stop_after(count) if count < most else None) or Start(count)

    def _place(self, pod: QuotaPod, count: int) -> Steps[int]:
        """Fill one node after another, and return how many found room."""
        left, amounts = count, footprint(pod)
        while left and (node := (yield from self._room.find(pod))):
            # With all but one counted on the node, what the last one lacks tells how many are too many.
            self._room.add(node, pod, left - 1)
            lack = self._room.lack(node, pod)
            excess = min(left, max((-(-short // amounts[name]) for name, short in lack.items()), default=0))
            self._room.add(node, pod, 1 - excess)
            left = excess
            yield
        return count - left

    @contextmanager
    def _on_the_books(self, info: PodInfo) -> Iterator[None]:
        """Nothing inside may pause, or other calls would see these pods."""
        groups = self._books.groups
        asked = ((info.group, resource) for resource in info.pod.requests)
        keys = [key for key in {*self._demand, *asked} if key[0] in groups]
        with _leaving_no_accounts([(groups[name], resource) for name, resource in keys]):
            accounts = {key: groups[key[0]].account(key[1]) for key in keys}
            self._post(accounts, 1)
            try:
                yield
            finally:
                self._post(accounts, -1)

    def _post(self, accounts: dict[tuple[str, str], Account], sign: int) -> None:
        for key, account in accounts.items():
            account.add_demand(sign * self._demand[key])
            if used := self._used[key]:
                account.add_use(sign * used)
            if used := self._non_preemptible[key]:
                account.add_non_preemptible(0, sign * used)


def _count(totals: Counter[tuple[str, str]], info: PodInfo, count: int) -> None:
    for resource, amount in info.pod.requests.amounts.items():
        totals[info.group, resource] += amount * count


@contextmanager
def _leaving_no_accounts(wanted: list[tuple[QuotaInfo, str]]) -> Iterator[None]:
    """Close whichever of these accounts, and of their roots', are opened inside."""
    roots = [(group.root, resource) for group, resource in wanted]
    new = [(group, resource) for group, resource in wanted + roots if resource not in group.accounts]
    try:
        yield
    finally:
        for group, resource in new:
            if account := group.accounts.pop(resource, None):
                account.unlink()
