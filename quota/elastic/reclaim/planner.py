"""Makes plans. The search may pause, so it only proposes: one last step, with no pause, checks and decides."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from quota.elastic.admission.ahead import Ahead
from quota.elastic.admission.node_choice import pool_binds
from quota.elastic.admission.trial import Trial
from quota.elastic.admission.unlent import over_unlent
from quota.elastic.model.order import Tier
from quota.elastic.model.pod import PodInfo
from quota.elastic.model.spec import DEFAULT
from quota.elastic.model.ties import Mark
from quota.elastic.model.workload import GangWorkload, Request, Shape, Workload
from quota.elastic.nodes.packing import Places, rooms_of
from quota.elastic.reclaim.candidates import Candidates
from quota.elastic.reclaim.claimant_room import ClaimantRoom
from quota.elastic.reclaim.claims import Right
from quota.elastic.reclaim.disruption_budgets import DisruptionBudgets
from quota.elastic.reclaim.gang_search import GangSearch, free_places
from quota.elastic.reclaim.plan import Cause, Plan, Victim
from quota.elastic.reclaim.projection import ProjectedUsage, grace_of
from quota.elastic.reclaim.search import Search
from quota.elastic.reclaim.selection import Selection
from quota.elastic.reclaim.terminating import Place, places, resource_of
from quota.elastic.reclaim.victim_order import victim_order
from quota.elastic.reclaim.victim_set import Round
from quota.elastic.sharing.account import Account
from quota.elastic.sharing.by_budget import over_budget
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
from quota.elastic.state.flavor_choices import choices
from quota.elastic.state.quota_state import QuotaState
from quota.elastic.state.reservation import Kind
from quota.steps import Steps, finish

_MOST_HOLDERS = 128
_WITHOUT_A_PAUSE = 128
"""Victims and members."""


class Attempt(NamedTuple):
    selection: Selection
    holders: list[PodInfo]
    """The pods that were considered."""


class Planner:
    """One round of plans. Each counts on the earlier ones, so that together they free no room twice."""

    def __init__(self, state: QuotaState, projection: ProjectedUsage, budgets: DisruptionBudgets) -> None:
        self._state, self.projection = state, projection
        self._candidates = Candidates(state, self.projection)
        self._round = Round(state, self.projection, self._candidates, budgets, Counter())
        self.safe_until = self._round.safe_until
        self.hopeless: dict[Shape, int] = {}
        """The shapes for which no victims were found, and how many pods it took looking at to tell."""

    def may_claim(self, request: Request) -> bool:
        """Whether it will fit its own group's runtime, or else could by displacing lower priorities of that group."""
        state, projection, charge = self._state, self.projection, request.charge
        group = state.groups.get(request.group)
        if group and charge.is_open and isinstance(request, Workload):
            return any(map(self.may_claim, choices(state, request)))
        if group is None or not group.shares or over_min(group, charge, projection.arriving):
            return False
        if state.doubts.about(group):
            return False
        if isinstance(request, GangWorkload) and over_min(group, request.protected, projection.arriving):
            return False
        change = projection.change_for(group, charge)
        # A spent budget evicts nothing: a group that is above its min cannot make room below it.
        barred = over_budget(group, charge, state.options, change.used) if group.is_over_budget else ()
        if any(short.used > short.limit for _, short in barred):
            return False
        if request.group in state.reservations.heads:
            head = Ahead(state, request, Tier.WITHIN_RUNTIME, is_claimant=True).head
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
        return request.priority > self.projection.least_priority(self._state.groups[request.group])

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
        state, group = self._state, self._state.groups[workload.group]
        rooms = {
            each: ClaimantRoom(state, projection, each)
            for each in choices(state, workload)
            if each is workload or self.may_claim(each)
        }
        for each, room in rooms.items():
            if not self._quota_lack(group, each, now=True) and self._free_places(each, room, now=True):
                return None
        lacks = {each: self._quota_lack(group, each) for each in rooms}
        places = {each: self._free_places(each, room) for each, room in rooms.items()}
        for each, free in places.items():
            if free and not lacks[each]:
                return (yield from self._confirm(each, free, []))
        if not may_evict() or workload.shape in self.hopeless:
            return None
        effort = 0
        # A flavor on which it could only displace its own group's pods comes last.
        for each in sorted(rooms, key=lambda it: any(account.name == group.name for account in lacks[it])):
            search, selection, chosen = yield from self._search(
                group, each, rooms[each], places[each], lacks[each]
            )
            effort += search.effort
            if selection is None:
                continue
            yield from projection.catch_up()
            # Room may have come free during the search.
            if not (places[each] or lacks[each]) and (free := self._free_places(each, rooms[each])):
                return (yield from self._confirm(each, free, []))
            return (yield from self._confirm(each, chosen, selection.victims, selection.preempts))
        self.hopeless[workload.shape] = effort
        return None

    def _search(
        self,
        group: QuotaInfo,
        workload: Workload,
        room: ClaimantRoom,
        free: Places | None,
        lack: dict[Account, int],
    ) -> Steps[tuple[Search, Selection | None, Places]]:
        if isinstance(workload, GangWorkload):
            for_gang = GangSearch(self._round, group, workload, lack, room)
            selection, chosen = (yield from for_gang.propose(free)) or (None, {})
            return for_gang, selection, chosen
        search = Search(self._round, group, workload, lack, room)
        selection = yield from search.run(free[workload] if free else None)
        return search, selection, {workload: selection.node} if selection else {}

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
        finish(self._count_on(named := self._named(selection, lambda _: Cause.OVER_MAX)))
        uids = tuple(victim.pod.uid for victim in named)
        free_at = self._state.now + max(victim.grace_period for victim in named)
        return Plan(
            group.name, None, "", _resources(lack), named, uids, free_at, 0.0, self._revisions(group, named)
        )

    def attempt(self, workload: Workload, node: str) -> Steps[Attempt | None]:
        """Take all that may be taken for the workload to run on a node, be it enough or not. None if it has gone."""
        state, group = self._state, self._state.groups.get(workload.group)
        flavor = state.nodes.nodes[node].flavor if node in state.nodes.nodes else None
        workload = min(choices(state, workload), key=lambda each: each.flavor != flavor)
        yield from self.projection.catch_up()
        holders = sorted(state.nodes.pods_on(node), key=partial(victim_order, state), reverse=True)
        for name in {info.group for info in holders if info.pod.non_preemptible} & state.groups.keys():
            yield from self._candidates.of_group(state.groups.get(name, state.groups[DEFAULT]))
        with self._as_demand(workload):
            lack = self._quota_lack(group, workload) if group else {}
        if group and lack:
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
        on_node = {workload.members[0] if isinstance(workload, GangWorkload) else workload: node}
        with self._as_demand(workload):
            lacking = self._lack(group, workload, on_node, now=False)
        selection = Selection(self._round, group, workload.as_one_pod(), node, lacking)
        finish(selection.take(holders))
        return Attempt(selection, list(dict.fromkeys(holders)))

    def release(self) -> Steps[None]:
        """End the round, freeing its indexes with pauses in between. Dropping the planner frees them at once."""
        yield from self._candidates.release()
        yield from self.projection.release()

    @contextmanager
    def _as_demand(self, workload: Workload) -> Iterator[None]:
        """A pod that its affinity keeps off every node has no share, but would not lack one if it had a node."""
        with Trial(self._state) as trial:
            if self._state.pods.pending.get(workload.uid) is workload.info:
                trial.count_as_demand(workload.info)
            yield

    def _is_claimant(self, workload: Workload) -> bool:
        own, info = self._state.reservations.by_uid.get(workload.uid), workload.info
        if isinstance(workload, GangWorkload):
            gang = self._state.gangs.by_key.get(workload.key)
            if (
                not gang
                or gang.workload is not workload.in_line
                or gang.key in self._state.reservations.of_gang
            ):
                return False
            # Those that run may have been chosen as victims in this very round.
            is_intact = len(workload.running) == len(gang.started)
            if not (is_intact and all(each.uid in gang.startable for each in workload.members)):
                return False
        else:
            # Its gang may have been chosen as a victim in this very round.
            gang = self._state.gangs.of(info.pod)
            is_alone = self._state.is_waiting(info) and (
                gang is None or (gang.is_whole and gang.can_spare(()))
            )
            if not is_alone or Shape.of(info) != workload.shape:
                return False
        return (own is None or own.kind is Kind.HEAD) and self.may_claim(workload)

    def _lacks_own_quota(self, group: QuotaInfo, request: Request, change: UsageDelta) -> bool:
        over = over_runtime(
            group, request.charge, self._state.options, change, lost=self.projection.off_the_pool, evicts=True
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
            if pool_binds(state, workload, pool, projection.nominated):
                lack[pool] = short.used + short.requested - short.limit
        if state.tree.non_lending:
            idle_in = partial(projection.idle_mins, now=now)
            for level, short in over_unlent(group, charge, state.options, idle_in, lost=lost):
                lack[level] = max(lack.get(level, 0), short.used + short.requested - short.limit)
        return lack

    def _free_places(self, workload: Workload, room: ClaimantRoom, now: bool = False) -> Places | None:
        if isinstance(workload, GangWorkload):
            return free_places(self._round, workload, room, now)
        return None if (node := room.find(now)) is None else {workload: node}

    def _lack(self, group: QuotaInfo, workload: Workload, chosen: Places, now: bool) -> dict[Place, int]:
        lack: dict[Place, int] = dict(self._quota_lack(group, workload, now).items())
        return lack | ClaimantRoom(self._state, self.projection, workload).lacks(rooms_of(chosen), now)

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
        preempts: bool = False,
    ) -> Steps[Selection]:
        selection = Selection(self._round, group, claimant, node, lack, preempts=preempts)
        yield from selection.take(among)
        yield from selection.spare()
        return selection

    def _confirm(
        self, workload: Workload, chosen: Places, proposed: list[PodInfo], preempts: bool = False
    ) -> Steps[Plan | None]:
        """Choose again among the proposed victims, by the state as it is now. Only a very large plan pauses in that."""
        steps = self._decide(workload, chosen, proposed, preempts)
        return (yield from steps) if len(proposed) + len(chosen) > _WITHOUT_A_PAUSE else finish(steps)

    def _decide(
        self, workload: Workload, chosen: Places, proposed: list[PodInfo], preempts: bool
    ) -> Steps[Plan | None]:
        state, projection, node = self._state, self.projection, next(iter(chosen.values()))
        if not self._may_start_on(workload, chosen):
            return None
        group, version = state.groups[workload.group], state.version
        lack = self._lack(group, workload, chosen, now=False)
        selection = yield from self._select(group, workload.as_one_pod(), node, lack, proposed, preempts)
        if selection.unmet() or not (self._may_start_on(workload, chosen) and selection.is_still_there()):
            return None
        if self._rests_on(selection.victims, group, workload):
            return None
        lack_now, needs = self._lack(group, workload, chosen, now=True), Counter[Place]()
        for member, its_node in chosen.items():
            needs.update(places(group, member.as_one_pod(), its_node))
        named = self._named(
            selection, lambda victim: Cause.PREEMPTED if victim.group == group.name else Cause.BORROWED
        )
        revisions, uids = self._revisions(group, named), [victim.pod.uid for victim in named]
        yield from self._count_on(named)
        awaited, leftover_at, free_at = projection.terminating.allot(uids, lack_now, needs)
        yield
        yield from projection.catch_up()
        if state.version != version and (
            not self._may_start_on(workload, chosen) or self._lack(group, workload, chosen, now=False)
        ):
            yield from self._count_on(named, -1)
            return None
        members = {member.uid: its_node for member, its_node in chosen.items()}
        for each, its_node in {workload: node, **chosen}.items():
            projection.expect_claimant(each, its_node, leftover_at)
        resources, free_at = _resources(lack or lack_now), max(free_at, state.now)
        plan = Plan(
            group.name, workload.pod, node, resources, named, awaited, free_at, leftover_at, revisions
        )
        plan.flavors.update({each.uid: each.flavor for each in chosen if each.flavor is not None})
        return (
            replace(plan, gang=workload.key, members=members) if isinstance(workload, GangWorkload) else plan
        )

    def _may_start_on(self, workload: Workload, chosen: Places) -> bool:
        nodes = self._state.nodes
        return self._is_claimant(workload) and all(
            nodes.only(node) & nodes.usable_by(member) for member, node in chosen.items() if node
        )

    def _count_on(self, victims: Iterable[Victim], sign: int = 1) -> Steps[None]:
        """Later plans of the round take these for gone or, with -1, no longer do."""
        for victim in victims:
            self._round.spent.update(dict.fromkeys(self._round.budgets(victim.pod), sign))
            self.projection.expect_victim(victim.pod.uid, sign > 0)
        return self.projection.catch_up()

    def _named(self, selection: Selection, cause: Callable[[PodInfo], Cause]) -> tuple[Victim, ...]:
        return tuple(
            Victim(
                info.pod,
                info.group,
                cause(info),
                grace_of(self._state, info.pod),
                selection.right_to(info) is Right.GUARANTEE,
                selection.goes_with_its_gang(info),
            )
            for info in selection.victims
        )

    def _revisions(self, group: QuotaInfo, victims: Iterable[Victim]) -> dict[str, int]:
        groups = {group, *(self._state.groups[victim.group] for victim in victims)}
        return {level.name: level.revision for each in groups for level in each.lineage()}


def _resources(lack: Iterable[Place]) -> tuple[str, ...]:
    return tuple(sorted({each.label if isinstance(each, Mark) else each for each in map(resource_of, lack)}))
