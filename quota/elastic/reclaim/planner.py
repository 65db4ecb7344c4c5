"""Makes plans. The search may pause, so it only proposes, and a `FinalCheck` decides."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

from quota.elastic.admission.trial import Trial
from quota.elastic.model.pod import PodInfo
from quota.elastic.model.spec import DEFAULT
from quota.elastic.model.workload import GangWorkload, Shape, Workload
from quota.elastic.nodes.packing import Places
from quota.elastic.reclaim.candidates import Candidates
from quota.elastic.reclaim.claimant_room import ClaimantRoom
from quota.elastic.reclaim.claimants import Claimants
from quota.elastic.reclaim.disruption_budgets import DisruptionBudgets
from quota.elastic.reclaim.final_check import FinalCheck
from quota.elastic.reclaim.gang_search import GangSearch, free_places
from quota.elastic.reclaim.plan import Plan
from quota.elastic.reclaim.projection import ProjectedUsage
from quota.elastic.reclaim.search import Search
from quota.elastic.reclaim.selection import Selection, select
from quota.elastic.reclaim.victim_order import victim_order
from quota.elastic.reclaim.victim_set import Round
from quota.elastic.sharing.account import Account
from quota.elastic.sharing.quota_info import QuotaInfo
from quota.elastic.state.flavor_choices import choices
from quota.elastic.state.quota_state import QuotaState
from quota.steps import Steps, finish, in_slices

_STAYING_IN_A_GROUP = 128
_STAYING_IN_ALL = 256
"""An attempt stops looking for quota in a group, or anywhere, once it has met so many pods that have to stay."""


class Attempt(NamedTuple):
    selection: Selection
    holders: list[PodInfo]
    """The pods on the node, and some that have quota which it lacks and have to stay."""


class Planner:
    """One round of plans. Each counts on the earlier ones, so that together they free no room twice."""

    def __init__(self, state: QuotaState, projection: ProjectedUsage, budgets: DisruptionBudgets) -> None:
        self._state, self.projection = state, projection
        self._candidates = Candidates(state, self.projection)
        self._round = Round(state, self.projection, self._candidates, budgets, Counter())
        self.claimants = Claimants(state, projection)
        self._check = FinalCheck(self._round, self.claimants)
        self.safe_until = self._round.safe_until
        self.hopeless: dict[Shape, int] = {}
        """The shapes for which no victims were found, and how many pods it took looking at to tell."""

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
        if not self.claimants.is_claimant(workload):
            return None
        state, group = self._state, self._state.groups[workload.group]
        rooms = {
            each: ClaimantRoom(state, projection, each)
            for each in choices(state, workload)
            if each is workload or self.claimants.may_claim(each)
        }
        for each, room in rooms.items():
            if not self.claimants.quota_lack(group, each, now=True) and self._free_places(
                each, room, now=True
            ):
                return None
        lacks = {each: self.claimants.quota_lack(group, each) for each in rooms}
        places = {each: self._free_places(each, room) for each, room in rooms.items()}
        for each, free in places.items():
            if free and not lacks[each]:
                return (yield from self._check.for_workload(each, free, []))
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
                return (yield from self._check.for_workload(each, free, []))
            return (yield from self._check.for_workload(each, chosen, selection.victims, selection.preempts))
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
        if self._state.doubts.about(group) or not self.claimants.above_max(group) or not may_evict():
            return None
        candidates = (yield from self._candidates.borrowers(group)).pods
        first = yield from select(self._round, group, None, "", self.claimants.above_max(group), candidates)
        yield from self.projection.catch_up()
        return self._check.for_max(group, first.victims[:most])

    def attempt(self, workload: Workload, node: str) -> Steps[Attempt | None]:
        """Take all that may be taken for the workload to run on a node, be it enough or not. None if it has gone."""
        state, group = self._state, self._state.groups.get(workload.group)
        flavor = state.nodes.nodes[node].flavor if node in state.nodes.nodes else None
        workload = min(choices(state, workload), key=lambda each: each.flavor != flavor)
        yield from self.projection.catch_up()
        holders = sorted(state.nodes.pods_on(node), key=partial(victim_order, state), reverse=True)
        for name in {info.group for info in holders if info.pod.non_preemptible} & state.groups.keys():
            yield from self._candidates.of_group(state.groups.get(name, state.groups[DEFAULT]))
        yield from self.projection.catch_up()
        if group is None or state.groups.get(group.name) is not group:
            return None
        on_node = {workload.members[0] if isinstance(workload, GangWorkload) else workload: node}
        with self._as_demand(workload):
            lacking = self.claimants.lack(group, workload, on_node, now=False)
        selection = Selection(self._round, group, workload.as_one_pod(), node, lacking)
        finish(selection.take(holders))
        # Only now is the lack of quota known: a victim may leave room behind that its group does not lend.
        if short := [place for place in selection.unmet() if isinstance(place, Account)]:
            top = state.groups.get(min(short, key=lambda account: len(account.path)).name, group.root)
            sources = [(yield from self._candidates.borrowers(top, past_min=True))]
            if any(account.name == group.name for account in short):
                sources.append((yield from self._candidates.of_group(group)))
            for each in sources:
                holders += yield from self._take_quota(selection, each.pods + each.unevictable)
        is_current = state.groups.get(group.name) is group and selection.is_still_there()
        return Attempt(selection, list(dict.fromkeys(holders))) if is_current else None

    def _take_quota(self, selection: Selection, candidates: list[PodInfo]) -> Steps[list[PodInfo]]:
        """Take those that may go until no quota lacks. Returns some that have what is lacking and were not taken."""
        staying, by_group = list[PodInfo](), Counter[str]()
        for infos in in_slices(candidates, 64):
            short = {place.resource for place in selection.unmet() if isinstance(place, Account)}
            if not short or len(staying) >= _STAYING_IN_ALL:
                break
            some = [
                info
                for info in infos
                if by_group[info.group] < _STAYING_IN_A_GROUP and not short.isdisjoint(info.charge.amounts)
            ]
            finish(selection.take(some))
            left = [info for info in some if not selection.has(info)]
            staying += left
            by_group.update(info.group for info in left)
            yield
        return staying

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

    def _free_places(self, workload: Workload, room: ClaimantRoom, now: bool = False) -> Places | None:
        if isinstance(workload, GangWorkload):
            return free_places(self._round, workload, room, now)
        return None if (node := room.find(now)) is None else {workload: node}
