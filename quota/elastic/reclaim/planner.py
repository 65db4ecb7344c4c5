"""Makes plans. The search may pause, so it only proposes: one last step, with no pause, checks and decides."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple

from quota.elastic.admission.ahead import Ahead
from quota.elastic.admission.node_choice import pool_binds
from quota.elastic.admission.trial import Trial
from quota.elastic.model.order import Tier
from quota.elastic.model.pod import PodInfo
from quota.elastic.model.spec import DEFAULT
from quota.elastic.model.ties import Mark
from quota.elastic.model.workload import Request, Shape, Workload
from quota.elastic.reclaim.budgets import Budgets
from quota.elastic.reclaim.candidates import Candidates
from quota.elastic.reclaim.claimant_room import ClaimantRoom
from quota.elastic.reclaim.claims import Right
from quota.elastic.reclaim.plan import Cause, Plan, Victim
from quota.elastic.reclaim.projection import ProjectedUsage, grace_of
from quota.elastic.reclaim.search import Search
from quota.elastic.reclaim.selection import Selection
from quota.elastic.reclaim.terminating import Place, places, resource_of
from quota.elastic.reclaim.victim_order import victim_order
from quota.elastic.reclaim.victims import Round
from quota.elastic.sharing.account import Account
from quota.elastic.sharing.limits import (
    excess_over_max,
    fits_alone,
    over_capacity,
    over_min,
    over_runtime,
    quota_lack,
)
from quota.elastic.sharing.quota_info import QuotaInfo
from quota.elastic.sharing.usage_delta import UsageDelta
from quota.elastic.state.quota_state import QuotaState
from quota.elastic.state.reservation import Kind
from quota.steps import Steps, finish

_MOST_HOLDERS = 128


class Attempt(NamedTuple):
    selection: Selection
    holders: list[PodInfo]
    """The pods that were considered."""


class Planner:
    """One round of plans. Each counts on the earlier ones, so that together they free no room twice."""

    def __init__(self, state: QuotaState, projection: ProjectedUsage, budgets: Budgets) -> None:
        self._state, self.projection = state, projection
        self._candidates = Candidates(state, self.projection)
        self._round = Round(state, self.projection, self._candidates, budgets, Counter())
        self.hopeless: dict[Shape, int] = {}
        """The shapes for which no victims were found, and how many pods it took looking at to tell."""

    def may_claim(self, request: Request) -> bool:
        """Whether it will fit its own group's runtime, or else could by displacing lower priorities of that group."""
        state, projection, charge = self._state, self.projection, request.charge
        group = state.groups.get(request.group)
        if group is None or not group.shares or over_min(group, charge, projection.arriving):
            return False
        if state.doubts.about(group):
            return False
        change = projection.change_for(group, charge)
        if request.group in state.reservations.heads:
            head = Ahead(state, request, Tier.WITHIN_RUNTIME).head
            if head and head.workload.uid not in projection.planned_claimants:
                change.add(head.quota)
                return not over_min(group, charge, change) and not self._lacks_own_quota(
                    group, request, change
                )
        if not self._lacks_own_quota(group, request, change):
            return True
        may_preempt = not isinstance(request, Workload) or request.shape.may_preempt
        return (
            may_preempt
            and self.outranks_any(request)
            and fits_alone(group, charge, state.options, own_only=True)
        )

    def outranks_any(self, request: Request) -> bool:
        return request.priority > min(
            self._state.groups[request.group].preemptible_priorities, default=math.inf
        )

    def for_workload(
        self, workload: Workload, may_evict: Callable[[], bool] = lambda: True
    ) -> Steps[Plan | None]:
        """A plan for a waiting workload, if it is blocked and evictions that are allowed would let it run.

        `may_evict` is asked once it is known to be blocked and to have a claim, before victims are sought.
        """
        projection = self.projection
        yield from self._state.room.catch_up()
        yield from projection.room.catch_up()
        yield from projection.room_now.catch_up()
        yield from projection.catch_up()
        if not self._is_claimant(workload):
            return None
        group, room = self._state.groups[workload.group], ClaimantRoom(self._state, projection, workload)
        if not self._quota_lack(group, workload, now=True) and room.find(now=True) is not None:
            return None
        node, lack = room.find(), self._quota_lack(group, workload)
        if node is not None and not lack:
            return self._confirm(workload, node, [])
        if not may_evict() or workload.shape in self.hopeless:
            return None
        search = Search(self._round, group, workload, lack, room)
        selection = yield from search.run(node)
        if selection is None:
            self.hopeless[workload.shape] = search.effort
            return None
        yield from projection.catch_up()
        # Room may have come free during the search.
        if node is None and (node := room.find()) and not lack:
            return self._confirm(workload, node, [])
        return self._confirm(workload, selection.node, selection.victims)

    def for_max(self, group: QuotaInfo, may_evict: Callable[[], bool], most: int) -> Steps[Plan | None]:
        """A plan that takes away as much of a group's use above its max as may be taken, in `most` pods."""
        yield from self.projection.catch_up()
        if self._state.doubts.about(group) or not self._above_max(group) or not may_evict():
            return None
        candidates = (yield from self._candidates.borrowers(group)).pods
        first = yield from self._select(group, None, "", self._above_max(group), candidates)
        yield from self.projection.catch_up()
        lack = self._above_max(group)
        selection = finish(self._select(group, None, "", lack, first.victims[:most]))
        if not selection.victims:
            return None
        named = self._count_on(selection, lambda _: Cause.OVER_MAX)
        uids = tuple(victim.pod.uid for victim in named)
        free_at = self._state.now + max(victim.grace_period for victim in named)
        return Plan(
            group.name, None, "", _resources(lack), named, uids, free_at, 0.0, self._revisions(group, named)
        )

    def attempt(self, workload: Workload, node: str) -> Steps[Attempt | None]:
        """Take all that may be taken for the workload to run on a node, be it enough or not. None if it has gone."""
        state, group = self._state, self._state.groups.get(workload.group)
        yield from self.projection.catch_up()
        holders = sorted(state.nodes.pods_on(node), key=partial(victim_order, state), reverse=True)
        for name in {info.group for info in holders if info.pod.non_preemptible} & state.groups.keys():
            yield from self._candidates.of_group(state.groups.get(name, state.groups[DEFAULT]))
        if group and (lack := self._quota_lack(group, workload)):
            top = min(lack, key=lambda account: len(account.path)).name
            borrowers = yield from self._candidates.borrowers(
                state.groups.get(top, group.root), past_min=True
            )
            holders += borrowers.pods[:_MOST_HOLDERS]
            if any(account.name == group.name for account in lack):
                holders += (yield from self._candidates.of_group(group)).pods[:_MOST_HOLDERS]
        yield from self.projection.catch_up()
        if group is None or state.groups.get(group.name) is not group:
            return None
        selection = Selection(
            self._round, group, workload.info, node, self._lack(group, workload, node, now=False)
        )
        finish(selection.take(holders))
        return Attempt(selection, list(dict.fromkeys(holders)))

    def release(self) -> Steps[None]:
        """End the round, freeing its indexes with pauses in between. Dropping the planner frees them at once."""
        yield from self._candidates.release()
        yield from self.projection.release()

    def _is_claimant(self, workload: Workload) -> bool:
        own, info = self._state.reservations.by_uid.get(workload.uid), workload.info
        if not self._state.is_waiting(info) or Shape.of(info) != workload.shape:
            return False
        return (own is None or own.kind is Kind.HEAD) and self.may_claim(workload)

    def _lacks_own_quota(self, group: QuotaInfo, request: Request, change: UsageDelta) -> bool:
        over = over_runtime(
            group, request.charge, self._state.options, change, lost=self.projection.off_the_pool
        )
        return any(level.name == group.name for level, _ in over)

    def _above_max(self, group: QuotaInfo) -> dict[Place, int]:
        return dict(excess_over_max(group, self.projection.freed).items())

    def _quota_lack(self, group: QuotaInfo, workload: Workload, now: bool = False) -> dict[Account, int]:
        """How much must be freed in each account: once the leaving pods have gone, or `now`."""
        state, projection, charge = self._state, self.projection, workload.charge
        change = projection.arriving if now else projection.change_for(group, charge)
        lost = Counter[str]() if now else projection.lost
        lack = quota_lack(group, charge, state.options, change, lost if now else projection.off_the_pool)
        for pool, short in over_capacity(group, charge, change, lost):
            if pool_binds(state, pool, projection.nominated):
                lack[pool] = short.used + short.requested - short.limit
        return lack

    def _lack(self, group: QuotaInfo, workload: Workload, node: str, now: bool) -> dict[Place, int]:
        lack: dict[Place, int] = dict(self._quota_lack(group, workload, now).items())
        if node:
            room = ClaimantRoom(self._state, self.projection, workload)
            lack |= {(node, resource): short for resource, short in room.lack(node, now).items()}
        return lack

    def _rests_on(self, victims: list[PodInfo], group: QuotaInfo, workload: Workload) -> bool:
        """Whether the claimant's share would go with the victims' demand.

        A group with no weight has only its min, which is scaled down when its parent asks for less.
        """
        if all(level.weight for account, _ in group.charges(workload.charge) for level in account.path):
            return False
        groups, gone = self._state.groups, UsageDelta()
        with Trial(self._state) as trial:
            for info in victims:
                gone.add(UsageDelta.of(groups[info.group], info.charge))
                trial.add_demand(groups[info.group], info.charge, -1)
            lack = self._quota_lack(group, workload)
        return any(short > gone.used.get(account, 0) for account, short in lack.items())

    def _select(
        self,
        group: QuotaInfo,
        claimant: PodInfo | None,
        node: str,
        lack: dict[Place, int],
        among: list[PodInfo],
    ) -> Steps[Selection]:
        selection = Selection(self._round, group, claimant, node, lack)
        yield from selection.take(among)
        yield from selection.spare()
        return selection

    def _confirm(self, workload: Workload, node: str, proposed: list[PodInfo]) -> Plan | None:
        """Choose again among the proposed victims, by the state as it is now."""
        state, projection = self._state, self.projection
        if not self._is_claimant(workload) or (
            node and not ClaimantRoom(state, projection, workload).accepts(node)
        ):
            return None
        group = state.groups[workload.group]
        lack, lack_now = (
            self._lack(group, workload, node, now=False),
            self._lack(group, workload, node, now=True),
        )
        selection = finish(self._select(group, workload.info, node, lack, proposed))
        if selection.unmet() or self._rests_on(selection.victims, group, workload):
            return None
        named = self._count_on(
            selection,
            lambda victim: Cause.PREEMPTED if victim.group == group.name else Cause.BORROWED,
        )
        uids = [victim.pod.uid for victim in named]
        awaited, leftover_at, free_at = projection.terminating.allot(
            uids, lack_now, places(group, workload.info, node)
        )
        projection.expect_claimant(workload.uid, node, leftover_at)
        resources, free_at = _resources(lack or lack_now), max(free_at, state.now)
        revisions = self._revisions(group, named)
        return Plan(
            group.name, workload.pod, node, resources, named, awaited, free_at, leftover_at, revisions
        )

    def _count_on(self, selection: Selection, cause: Callable[[PodInfo], Cause]) -> tuple[Victim, ...]:
        for info in selection.victims:
            self._round.spent.update(self._round.budgets(info.pod).keys())
            self.projection.expect_victim(info.pod.uid)
        finish(self.projection.catch_up())
        return tuple(
            Victim(
                info.pod,
                info.group,
                cause(info),
                grace_of(self._state, info.pod),
                selection.right_to(info) is Right.GUARANTEE,
            )
            for info in selection.victims
        )

    def _revisions(self, group: QuotaInfo, victims: Iterable[Victim]) -> dict[str, int]:
        groups = {group, *(self._state.groups[victim.group] for victim in victims)}
        return {level.name: level.revision for each in groups for level in each.lineage()}


def _resources(lack: Iterable[Place]) -> tuple[str, ...]:
    return tuple(sorted({each.label if isinstance(each, Mark) else each for each in map(resource_of, lack)}))
