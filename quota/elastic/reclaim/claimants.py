"""Which waiting workloads pods may be evicted for, and what has to be freed for one."""

from __future__ import annotations

from collections import Counter
from functools import partial

from quota.elastic.admission.ahead import Ahead
from quota.elastic.admission.node_choice import pool_binds
from quota.elastic.admission.unlent import over_unlent
from quota.elastic.model.order import Tier
from quota.elastic.model.workload import GangWorkload, Request, Shape, Workload
from quota.elastic.nodes.packing import Places, rooms_of
from quota.elastic.reclaim.claimant_room import ClaimantRoom
from quota.elastic.reclaim.projection import ProjectedUsage
from quota.elastic.reclaim.terminating import Place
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


class Claimants:
    def __init__(self, state: QuotaState, projection: ProjectedUsage) -> None:
        self._state, self._projection = state, projection

    def may_claim(self, request: Request) -> bool:
        """Whether it will fit its own group's runtime, or else could by displacing lower priorities of that group."""
        state, projection, charge = self._state, self._projection, request.charge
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
        past_budget = over_budget(group, charge, state.options, change.used) if group.is_over_budget else ()
        if any(short.used > short.limit for _, short in past_budget):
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
        """Whether a pod of its own group that could be evicted has a lower priority."""
        return request.priority > self._projection.least_priority(self._state.groups[request.group])

    def is_claimant(self, workload: Workload) -> bool:
        """Whether it still waits as it did when it was found, has no turn or nomination, and `may_claim`."""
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
            group,
            request.charge,
            self._state.options,
            change,
            lost=self._projection.off_the_pool,
            evicts=True,
        )
        return any(level.name == group.name for level, _ in over)

    def may_start_on(self, workload: Workload, chosen: Places) -> bool:
        nodes = self._state.nodes
        return self.is_claimant(workload) and all(
            nodes.only(node) & nodes.usable_by(member) for member, node in chosen.items() if node
        )

    def quota_lack(self, group: QuotaInfo, workload: Workload, now: bool = False) -> dict[Account, int]:
        """How much must be freed in each account: once the leaving pods have gone, or `now`."""
        state, projection, charge = self._state, self._projection, workload.charge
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

    def lack(self, group: QuotaInfo, workload: Workload, chosen: Places, now: bool) -> dict[Place, int]:
        """The same, and on each of the chosen nodes."""
        lack: dict[Place, int] = dict(self.quota_lack(group, workload, now).items())
        return lack | ClaimantRoom(self._state, self._projection, workload).lacks(rooms_of(chosen), now)

    def above_max(self, group: QuotaInfo) -> dict[Place, int]:
        """What has to be freed, beyond the leaving pods, to bring a group back under its max."""
        return dict(excess_over_max(group, self._projection.freed).items())
