"""Plans that let one waiting pod run, or bring one group back under its max. Planning changes nothing."""

from __future__ import annotations

import enum
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass

from quota.elastic.model.pod import PodInfo, QuotaPod
from quota.elastic.reclaim.candidates import Candidates
from quota.elastic.reclaim.projection import ProjectedUsage
from quota.elastic.reclaim.search import Search
from quota.elastic.reclaim.terminating import Place, places, resource_of
from quota.elastic.reclaim.victims import Budgets, Round, Selection
from quota.elastic.sharing.account import Account
from quota.elastic.sharing.limits import over_min
from quota.elastic.sharing.quota_info import QuotaInfo
from quota.elastic.sharing.usage_delta import UsageDelta
from quota.elastic.state.pods import same_charge
from quota.elastic.state.quota_state import QuotaState
from quota.steps import Steps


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
    leftover_at: float = 0.0
    """The same for other claimants' pods, where this plan needs what they leave over."""


def no_budgets(_: QuotaPod) -> dict[str, int]:
    return {}


class Planner:
    """One round of plans. Each counts on the earlier ones, so that together they free no room twice."""

    def __init__(
        self, books: QuotaState, now: float, budgets: Budgets = no_budgets, evicted: Collection[str] = ()
    ) -> None:
        self._books, self._now, self._spec_version = books, now, books.spec_version
        self._outlook = ProjectedUsage(books, now, evicted)
        self._candidates = Candidates(books, self._outlook)
        self._round = Round(books, self._outlook, self._candidates, budgets, Counter())
        self.hopeless: dict[object, int] = {}
        """The shapes of pod for which no victims were found, and how many pods it took looking at to tell."""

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
        preempts = not all(
            account.runtime_at_least(
                outlook.used(account) + outlook.arriving.used[account] + amount,
                outlook.lost[account.resource],
            )
            for account, amount in group.charges(pod)
        )
        if preempts and not (yield from self._outranks_any(group, pod)):
            return None
        if not self._quota_lack(group, pod, now=True) and (yield from outlook.room_now.find(pod)) is not None:
            return None
        node, lack = (yield from outlook.room.find(pod)), self._quota_lack(group, pod)
        if node is not None and not lack:
            return (yield from self._confirm_for_pod(info, pod, node, []))
        shape = (group.name, pod.requests, pod.placement, pod.priority if preempts else None)
        if not may_evict() or shape in self.hopeless:
            return None
        search = Search(self._round, group, pod, lack)
        selection = yield from search.run(node)
        if selection is None:
            self.hopeless[shape] = search.effort
            return None
        # Room may have come free during the search.
        yield from outlook.catch_up()
        if node is None and (node := (yield from outlook.room.find(pod))) and not lack:
            return (yield from self._confirm_for_pod(info, pod, node, []))
        return (yield from self._confirm_for_pod(info, pod, selection.node, selection.victims))

    def for_max(
        self, group: QuotaInfo, may_evict: Callable[[], bool] = lambda: True, most: int | None = None
    ) -> Steps[Plan | None]:
        """A plan that takes away as much of a group's use above its max as may be taken, in `most` pods."""
        yield from self._outlook.catch_up()
        if self.outdated or not self._above_max(group) or not may_evict():
            return None
        candidates = (yield from self._candidates.borrowers(group)).pods
        first = yield from self._select(group, None, "", self._above_max(group), candidates)
        yield from self._outlook.catch_up()
        lack = self._above_max(group)
        victims = (yield from self._select(group, None, "", lack, first.victims)).victims[:most]
        if self.outdated or not victims:
            return None
        named = yield from self._count_on(victims, lambda _: Cause.OVER_MAX)
        uids = tuple(victim.pod.uid for victim in named)
        free_at = self._now + max(victim.pod.grace_period for victim in named)
        return Plan(group.name, None, "", _resources(lack), named, uids, free_at)

    def release(self) -> Steps[None]:
        """End the round, freeing its indexes with pauses in between. Dropping the planner frees them at once."""
        yield from self._candidates.release()
        yield from self._outlook.release()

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
            lost = 0 if now else outlook.lost[account.resource]
            for level in levels:
                wanted = (level.used if now else outlook.used(level)) + outlook.arriving.used[level] + amount
                if level.parent and level.runtime_at_least(wanted, lost):
                    continue
                limit = level.runtime(lost) if level.parent else level.capacity - lost
                if wanted > limit:
                    lack[level] = wanted - limit
        return lack

    def _lack(self, group: QuotaInfo, pod: QuotaPod, node: str, now: bool) -> dict[Place, int]:
        lack: dict[Place, int] = dict(self._quota_lack(group, pod, now).items())
        if node:
            room = self._outlook.room_now if now else self._outlook.room
            lack |= {(node, resource): short for resource, short in room.lack(node, pod).items()}
        return lack

    def _outranks_any(self, group: QuotaInfo, pod: QuotaPod) -> Steps[bool]:
        if not pod.may_preempt or (yield from self._candidates.lowest_priority(group)) >= pod.priority:
            return False
        return all(account.runtime_at_least(amount) for account, amount in group.charges(pod))

    def _rests_on(self, victims: list[PodInfo], group: QuotaInfo, pod: QuotaPod) -> bool:
        """Whether the claimant's share would go with the victims' demand.

        A group with no weight has only its min, which is scaled down when its parent asks for less.
        """
        if all(level.weight for account, _ in group.charges(pod) for level in account.path):
            return False
        groups, gone = self._books.groups, UsageDelta()
        leaving = [(groups[info.group], info.pod) for info in victims if info.is_demand]
        for home, victim in leaving:
            gone.add(home, victim)
            home.add_demand(victim, -1)
        lack = self._quota_lack(group, pod)
        for home, victim in leaving:
            home.add_demand(victim, 1)
        return any(short > gone.used[account] for account, short in lack.items())

    def _select(
        self, group: QuotaInfo, pod: QuotaPod | None, node: str, lack: dict[Place, int], among: list[PodInfo]
    ) -> Steps[Selection]:
        selection = Selection(self._round, group, pod, node, lack)
        yield from selection.take(among)
        yield from selection.spare()
        return selection

    def _confirm_for_pod(
        self, info: PodInfo, pod: QuotaPod, node: str, victims: list[PodInfo]
    ) -> Steps[Plan | None]:
        """Choose again among these victims, since the books moved during the search. Only dozens make it pause."""
        books, outlook = self._books, self._outlook

        def still_stands() -> bool:
            target = books.nodes.nodes.get(node)
            usable = not node or (target is not None and target.accepts(pod))
            return usable and not self.outdated and books.is_waiting(info) and same_charge(info.pod, pod)

        yield from outlook.catch_up()
        if not still_stands() or over_min(group := books.groups[info.group], pod, outlook.arriving):
            return None
        lack, lack_now = self._lack(group, pod, node, now=False), self._lack(group, pod, node, now=True)
        selection = yield from self._select(group, pod, node, lack, victims)
        if selection.unmet() or not still_stands() or self._rests_on(selection.victims, group, pod):
            return None
        named = yield from self._count_on(
            selection.victims,
            lambda victim: Cause.PREEMPTED if victim.group == group.name else Cause.BORROWED,
        )
        uids = [victim.pod.uid for victim in named]
        awaited, leftover_at, free_at = yield from outlook.departures.allot(
            uids, lack_now, places(group, pod, node)
        )
        outlook.expect_claimant(pod.uid, node, leftover_at)
        resources = _resources(lack or lack_now)
        return Plan(group.name, pod, node, resources, named, awaited, max(free_at, self._now), leftover_at)

    def _count_on(
        self, victims: list[PodInfo], cause: Callable[[PodInfo], Cause]
    ) -> Steps[tuple[Victim, ...]]:
        named = []
        for count, info in enumerate(victims, 1):
            named.append(Victim(info.pod, info.group, cause(info)))
            self._round.spent.update(self._round.budgets(info.pod).keys())
            self._outlook.expect_victim(info.pod.uid)
            if not count % 64:
                yield
        yield from self._outlook.catch_up()
        return tuple(named)


def _resources(lack: Iterable[Place]) -> tuple[str, ...]:
    return tuple(sorted({resource_of(place) for place in lack}))
