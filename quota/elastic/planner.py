"""Plans that let one waiting pod run, or bring one group back under its max. Planning changes nothing."""

from __future__ import annotations

import enum
from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass

from quota.elastic.account import Account
from quota.elastic.admission import over_min
from quota.elastic.books import Books
from quota.elastic.candidates import Candidates, Ranked
from quota.elastic.outlook import Outlook
from quota.elastic.pod import PodInfo, QuotaPod
from quota.elastic.quota_info import QuotaInfo
from quota.elastic.steps import Steps, finish
from quota.elastic.victims import Budgets, Place, Round, Selection, relief, resource_of

_NODES_COMPARED = 16
"""The search stops at this many nodes that could be freed, tried in the order of their least important pod."""


class Cause(enum.Enum):
    BORROWED = "borrowed"
    PREEMPTED = "preempted"
    OVER_MAX = "over_max"


@dataclass(frozen=True, slots=True)
class Victim:
    pod: QuotaPod
    group: str
    cause: Cause


@dataclass(frozen=True, slots=True)
class Plan:
    group: str
    claimant: QuotaPod | None
    """None where the plan is for the group's use above its max."""
    node: str
    resources: tuple[str, ...]
    """What is lacking."""
    victims: tuple[Victim, ...]
    """Empty where pods that are terminating anyway make the room."""
    awaited: tuple[str, ...]
    """The UIDs of the victims, and of the terminating pods whose room goes to this claimant."""
    free_at: float
    """When the last grace period that the plan depends on ends."""


def no_budgets(_: QuotaPod) -> dict[str, int]:
    return {}


class Planner:
    """One round of plans. Each counts on the earlier ones, so that together they free no room twice."""

    def __init__(
        self, books: Books, now: float, budgets: Budgets = no_budgets, evicted: Collection[str] = ()
    ) -> None:
        self._books, self._now, self._spec_version = books, now, books.spec_version
        self._outlook = Outlook(books, now, evicted)
        self._candidates = Candidates(books, self._outlook)
        self._round = Round(books, self._outlook, self._candidates, budgets, Counter())
        self._awaited: set[str] = set()
        self._hopeless: set[object] = set()

    @property
    def outdated(self) -> bool:
        """Whether a spec has changed since the round began. It then makes no more plans."""
        return self._spec_version != self._books.spec_version

    def for_pod(self, info: PodInfo, may_evict: Callable[[], bool] = lambda: True) -> Steps[Plan | None]:
        """A plan for a waiting pod, if it is blocked and evictions that are allowed would let it run.

        `may_evict` is asked once the pod is known to be blocked and entitled, before victims are sought.
        """
        books, outlook, pod = self._books, self._outlook, info.pod
        yield from outlook.catch_up()
        if self.outdated or not books.is_waiting(info) or not (group := books.groups[info.group]).shares:
            return None
        if over_min(group, pod, outlook.arriving) or pod.uid in (books.backfill_plan or ()):
            return None
        lack = self._quota_lack(group, pod)
        preempts = any(account.name == group.name for account in lack)
        if preempts and not (yield from self._outranks_any(group, pod)):
            return None
        if not self._quota_lack(group, pod, now=True) and (yield from outlook.room_now.find(pod)) is not None:
            return None
        node = yield from outlook.room.find(pod)
        if node is not None and not lack:
            return self._confirm(group, info, node, [])
        shape = (group.name, pod.requests, pod.placement, pod.priority if preempts else None)
        if not may_evict() or shape in self._hopeless:
            return None
        own = (yield from self._candidates.of_group(group)) if preempts else Ranked()
        selection = yield from self._search(group, pod, lack, node, own)
        if selection is None:
            self._hopeless.add(shape)
            return None
        return self._confirm(group, info, selection.node, selection.victims)

    def for_max(self, group: QuotaInfo, may_evict: Callable[[], bool] = lambda: True) -> Steps[Plan | None]:
        """A plan that takes away as much of a group's use above its max as may be taken."""
        yield from self._outlook.catch_up()
        if self.outdated or not (lack := self._above_max(group)) or not may_evict():
            return None
        selection = Selection(self._round, group, None, "", lack)
        yield from selection.take((yield from self._candidates.borrowers(group)).pods)
        return self._confirm(group, None, "", selection.victims)

    def _above_max(self, group: QuotaInfo) -> dict[Place, int]:
        return {
            account: excess
            for account in group.accounts.values()
            if account.path and (excess := self._outlook.used(account) - account.max) > 0
        }

    def _quota_lack(self, group: QuotaInfo, pod: QuotaPod, now: bool = False) -> dict[Account, int]:
        """How much must be freed in each account: once the leaving pods have gone, or `now`."""
        outlook, lack = self._outlook, {}
        for account, amount in group.charges(pod):
            levels = account.path if self._books.options.check_parent else (account,)
            # Where nodes are known it is they that fill up, and the pool binds only to keep nominees' room.
            if not outlook.room.known or outlook.arriving.used[account.root]:
                levels = (*levels, account.root)
            for level in levels:
                wanted = (level.used if now else outlook.used(level)) + outlook.arriving.used[level] + amount
                limit = level.runtime() if level.parent else level.capacity
                if wanted > limit:
                    lack[level] = wanted - limit
        return lack

    def _outranks_any(self, group: QuotaInfo, pod: QuotaPod) -> Steps[bool]:
        if not pod.may_preempt or any(amount > account.runtime() for account, amount in group.charges(pod)):
            return False
        own = yield from self._candidates.of_group(group)
        return bool(own.pods) and own.pods[0].pod.priority < pod.priority

    def _search(
        self, group: QuotaInfo, pod: QuotaPod, lack: dict[Account, int], free_node: str | None, own: Ranked
    ) -> Steps[Selection | None]:
        def on_node(place: Place) -> bool:
            return isinstance(place, str)

        def complete(selection: Selection) -> Steps[bool]:
            yield from selection.take(own.pods, lambda at: isinstance(at, Account) and at.name == group.name)
            if short := {place.name for place in selection.unmet() if isinstance(place, Account)}:
                ancestors = [*group.lineage(), group.root]
                highest = [each for each in ancestors if each.name in short][-1:]
                for above in highest if group.name not in short else ():
                    yield from selection.take((yield from self._candidates.borrowers(above)).pods)
            return not selection.unmet()

        if free_node is not None:
            selection = Selection(self._round, group, pod, free_node, {**lack})
            return selection if (yield from complete(selection)) else None
        borrowers = yield from self._candidates.borrowers(group.root)
        usable = set(self._books.nodes.accepting(pod))
        found: list[Selection] = []
        compared = 0
        for node in own.by_node | borrowers.by_node:
            yield
            if node not in usable or node not in self._books.nodes.nodes:
                continue
            there = [*own.by_node.get(node, ()), *borrowers.by_node.get(node, ())]
            # A small pod can end its group's borrowing and so shield the large one that would have been enough.
            for order in (there, sorted(there, key=lambda info: -_size(info.pod, pod))):
                needs: dict[Place, int] = {**lack, **self._outlook.room.lack(node, pod)}
                selection = Selection(self._round, group, pod, node, needs)
                yield from selection.take(order, on_node)
                if not selection.unmet(on_node):
                    compared += 1
                    if (yield from complete(selection)):
                        selection.spare()
                        found.append(selection)
                    break
            if compared == _NODES_COMPARED:
                break
        return min(found, key=_harm, default=None)

    def _confirm(
        self, group: QuotaInfo, info: PodInfo | None, node: str, victims: list[PodInfo]
    ) -> Plan | None:
        """Choose again among these victims, without a pause, since the books moved during the search."""
        books, outlook = self._books, self._outlook
        finish(outlook.catch_up())
        if self.outdated or (info and not books.is_waiting(info)) or (node and node not in books.nodes.nodes):
            return None
        pod = info.pod if info else None
        lack = self._lack(group, pod, node, now=False) if pod else self._above_max(group)
        selection = Selection(self._round, group, pod, node, lack)
        finish(selection.take(victims))
        selection.spare()
        victims = selection.victims
        if selection.unmet() if pod else not victims:
            return None
        lack_now = self._lack(group, pod, node, now=True) if pod else lack
        awaited, free_at = self._wait_for(victims, node, lack_now)
        outlook.expect(info, node, victims)
        for victim in victims:
            self._round.spent.update(self._round.budgets(victim.pod).keys())
        own, other = (Cause.PREEMPTED, Cause.BORROWED) if pod else (Cause.OVER_MAX, Cause.OVER_MAX)
        named = tuple(
            Victim(each.pod, each.group, own if each.group == group.name else other) for each in victims
        )
        resources = tuple(sorted({resource_of(place) for place in lack or lack_now}))
        return Plan(group.name, pod, node, resources, named, awaited, free_at)

    def _lack(self, group: QuotaInfo, pod: QuotaPod, node: str, now: bool) -> dict[Place, int]:
        room = self._outlook.room_now if now else self._outlook.room
        return {**self._quota_lack(group, pod, now), **(room.lack(node, pod) if node else {})}

    def _wait_for(
        self, victims: list[PodInfo], node: str, lack_now: dict[Place, int]
    ) -> tuple[tuple[str, ...], float]:
        """Give the claimant its victims, and as many of the pods that are leaving anyway as it needs."""
        awaited, free_at, unmet = [], self._now, Counter(lack_now)
        for count, info in enumerate([*victims, *self._outlook.leaving.values()]):
            pod, given = info.pod, relief(self._books, info, node)
            if count < len(victims) or any(place in given for place in +unmet):
                free_at = max(free_at, pod.terminates_at or self._now + pod.grace_period)
                if pod.uid not in self._awaited and not self._books.nominations.is_awaited(pod.uid):
                    awaited.append(pod.uid)
                    unmet.subtract(given)
            elif not +unmet:
                break
        self._awaited.update(awaited)
        return tuple(awaited), free_at


def _size(victim: QuotaPod, claimant: QuotaPod) -> int:
    """How much of the claimant's request the victim covers, in thousandths summed over resources."""
    has = victim.requests.amounts
    return sum(
        1000 * min(has.get(name, 0), amount) // amount
        for name, amount in claimant.requests.amounts.items()
        if amount
    )


def _harm(selection: Selection) -> tuple[int, int, float]:
    """The lowest top priority first, then the fewest victims, then the youngest."""
    pods = [info.pod for info in selection.victims]
    return (
        max((pod.priority for pod in pods), default=0),
        len(pods),
        -min((pod.created for pod in pods), default=0),
    )
