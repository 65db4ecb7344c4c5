"""By what right one pod may be evicted for a claimant, or what protects it, given the victims so far."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from quota.elastic.model.pod import PodInfo, workload_of
from quota.elastic.model.ties import Mark
from quota.elastic.reclaim.claims import Right
from quota.elastic.reclaim.plan import Protection
from quota.elastic.reclaim.projection import is_staying
from quota.elastic.reclaim.terminating import resource_of
from quota.elastic.reclaim.victim_order import job_of
from quota.elastic.reclaim.victim_set import VictimSet
from quota.elastic.sharing.account import Account


class Cover(NamedTuple):
    """Whose min or runtime protects a pod. Its own group may be far above both, where an ancestor is not."""

    group: str
    mins: tuple[tuple[str, int], ...] = ()
    """The mins that do, by resource: plain ones, flavored ones or both."""
    is_unscaled: bool = False
    """One of them is above the effective min, since mins may not be scaled just now."""
    is_after_losses: bool = False
    """The group is above one of them now, and within it only without the victims and the pods that are leaving."""


class VictimRights(VictimSet):
    """A claimant that lacks quota in its own group may only displace pods of that group.

    Any other may only take borrowed use. Were one to do both, two groups could take a node from each other for ever.
    """

    def cover(self, info: PodInfo, protection: Protection) -> Cover:
        claim, used = self._claim, partial(self._used, info.pod.terminates_at is None)
        by_min, group = protection is Protection.WITHIN_MIN, self._state.groups[info.group]
        if claim is None or self._claimant is None or not (by_min or protection is Protection.WITHIN_RUNTIME):
            return Cover(info.group)
        lacking = claim.plain(self._resources | self._freed_by(info, self._claimant))
        accounts = [each for each, amount in group.charges(info.charge) if amount]
        # A plain min is no protection from a claimant whose own min of the flavor covers it.
        theirs = claim.guaranteed_against(group) if by_min else ()
        outranked = {each.plain for each in accounts if each.resource in theirs}
        covering = [
            level
            for account in accounts
            if (account.plain or account).resource in lacking and account not in outranked
            for level in claim.side(account)
            if (used(level) <= claim.protected_min(level) if by_min else level.runtime_at_least(used(level)))
        ]
        names = {level.name for level in covering}
        name = next((each.name for each in group.lineage() if each.name in names), info.group)
        mins = {level: claim.protected_min(level) for level in covering if by_min and level.name == name}
        return Cover(
            name,
            tuple(sorted((level.resource, amount) for level, amount in mins.items())),
            any(
                amount > level.effective_min(self._state.options.scale_min) for level, amount in mins.items()
            ),
            any(level.used > amount for level, amount in mins.items()),
        )

    def _freed_by(self, info: PodInfo, claimant: PodInfo) -> set[str]:
        return freed_for(claimant, {resource_of(place) for place in self.gives(info) if place in self.short})

    def _shelter(self, info: PodInfo, along: Sequence[PodInfo] = ()) -> Protection | None:
        """What keeps a pod whatever the groups use."""
        state, pod, projection = self._state, info.pod, self._round.projection
        if pod.uid in projection.leaving or state.pods.infos.get(pod.uid) is not info:
            return Protection.LEAVING
        if not projection.has_started(info):
            return Protection.LEAVING
        if not projection.can_leave(info):
            return Protection.NOT_READY
        if not is_staying(state, pod):
            return Protection.STUCK
        if not pod.evictable:
            return Protection.DAEMON
        if not state.groups[info.group].shares:
            return Protection.OUTSIDE_SHARING
        if state.doubts.about(state.groups[info.group]):
            return Protection.INVALID_SPEC
        if claimant := self._claimant:
            needed = [
                each for each in info.ties.gives if each in claimant.ties.needs or each in projection.needed
            ]
            if any(self._is_the_last(info, mark, along) for mark in needed):
                return Protection.NEEDED
            if workload_of(claimant.pod) == pod.uid or (pod.gang and job_of(pod) == job_of(claimant.pod)):
                return Protection.NEEDED
        return None

    def _is_the_last(self, info: PodInfo, mark: Mark, along: Sequence[PodInfo]) -> bool:
        """Whether no other pod that stays gives the mark where this one does."""
        nodes = self._state.nodes
        domain = nodes.domain_of(info.pod.node_name, mark.topology_key)
        there, leaving = (
            each.by_domain(mark).get(domain, 0)
            for each in (nodes.marks, self._round.projection.leaving_marks)
        )
        taken = sum(
            mark in each.ties.gives and bool(nodes.only(each.pod.node_name) & domain)
            for each in (*self._taken, *along)
        )
        return there - leaving - taken == 1

    def _right(self, info: PodInfo, by_share: bool) -> Right | Protection | None:
        """None where the pod may go without a claim: for a higher priority of its own group, or for a max."""
        group, pod, claim = self._state.groups[info.group], info.pod, self._claim
        is_safe = partial(self._round.candidates.is_safe, info)
        used = partial(self._used, pod.terminates_at is None)
        if claim is None or self._claimant is None:
            is_over = any(
                account.resource in self._resources
                and not is_safe(account)
                and (group is self._group or self._is_over_runtime(account))
                for account, _ in group.charges(info.charge)
            )
            return None if is_over else Protection.WITHIN_RUNTIME
        claimant = self._claimant.pod
        if group is self._group:
            outranks = claimant.may_preempt and pod.priority < claimant.priority and not pod.non_preemptible
            return None if self.preempts and outranks else Protection.OWN_GROUP
        freed = self._freed_by(info, self._claimant)
        lacking = set(claim.plain(self._resources | freed))
        if self.preempts:
            if lacking.isdisjoint(claim.split(info, used, is_safe)[1]):
                return Protection.CLAIMANT_OVER_RUNTIME
        elif right := claim.right_to(info, lacking, freed, used, is_safe, by_share):
            return right if right is Right.SHARE or self._by_guarantee else Protection.WITHIN_RUNTIME
        if self._state.options.guarantee_usage:
            return Protection.GUARANTEED_USAGE
        kept = claim.split(info, used, is_safe)[1]
        if not (kept := [each for each in kept if each in lacking] or (kept if claim.guaranteed else [])):
            accounts = [each for each, _ in group.charges(info.charge) if each.resource in lacking]
            is_by_history = self._state.options.half_life and any(map(self._is_over_runtime, accounts))
            return Protection.BY_HISTORY if is_by_history else Protection.WITHIN_RUNTIME
        if any(is_safe(group.accounts[resource]) for resource in kept):
            return Protection.NON_PREEMPTIBLE
        return Protection.WITHIN_ANOTHER_MIN if lacking.isdisjoint(kept) else Protection.WITHIN_MIN

    def _is_over_runtime(self, account: Account) -> bool:
        """Whether the group, and each ancestor below the one that is above its max, is over its runtime."""
        above = {each.name for each in self._group.lineage()}
        return not any(
            level.runtime_at_least(self._used(False, level))
            for level in account.path
            if level.name not in above
        )


def freed_for(claimant: PodInfo, freed: set[str]) -> set[str]:
    """A pod that has the claimant's host port, repels it, or has the last of a node's `pods`, keeps all from it."""
    keeps_all = any(each == "pods" or isinstance(each, Mark) for each in freed)
    return freed.union(claimant.charge.amounts) if keeps_all else freed
