"""Who may be evicted for whom, given those that have been taken already."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from quota.elastic.model.charge import Amounts
from quota.elastic.model.pod import PodInfo, PodState, workload_of
from quota.elastic.model.ties import Mark
from quota.elastic.reclaim.budgets import Budgets
from quota.elastic.reclaim.candidates import Candidates
from quota.elastic.reclaim.claims import Claim, Right
from quota.elastic.reclaim.plan import Protection
from quota.elastic.reclaim.projection import ProjectedUsage, is_staying
from quota.elastic.reclaim.terminating import Place, places, resource_of
from quota.elastic.reclaim.victim_order import Harm, harm_of, with_owned
from quota.elastic.sharing.account import Account
from quota.elastic.sharing.quota_info import QuotaInfo
from quota.elastic.state.quota_state import QuotaState


@dataclass(frozen=True, slots=True)
class Round:
    """What all plans of one round share."""

    state: QuotaState
    projection: ProjectedUsage
    candidates: Candidates
    budgets: Budgets
    spent: Counter[str]

    def claim(self, group: QuotaInfo, claimant: PodInfo) -> Claim:
        return Claim(self.state, group, claimant.charge, self.projection.change_for(group, claimant.charge))


class _Taken(NamedTuple):
    gives: dict[Place, int]
    budgets: list[str]
    capacity: Amounts
    """What the pool loses with it."""
    right: Right | None
    goes_with: PodInfo
    """The owner that brought it along, or else the pod itself."""


class VictimSet:
    """Victims for one claimant on one node; with no claimant, for a group's use above its max.

    A claimant that lacks quota in its own group may only displace pods of that group. Any other may only take
    borrowed use. Were one to do both, two groups could take a node from each other for ever.
    """

    def __init__(
        self,
        round_: Round,
        group: QuotaInfo,
        claimant: PodInfo | None,
        node: str,
        lack: Mapping[Place, int],
        by_guarantee: bool = True,
    ) -> None:
        self._round, self._state, self._group, self._claimant = round_, round_.state, group, claimant
        self.node, self.claimant_uid = node, claimant.pod.uid if claimant else ""
        self._claim = round_.claim(group, claimant) if claimant else None
        self._by_guarantee = by_guarantee
        self.short = dict(lack)
        """What is still lacking. It may be negative."""
        self._resources = {resource_of(place) for place in lack}
        self._preempts = any(isinstance(place, Account) and place.name == group.name for place in lack)
        self._doubtful = round_.projection.doubtful()
        self._given = Counter[Place]()
        self._lost = Counter[str]()
        self._spent = Counter[str]()
        self._taken: dict[PodInfo, _Taken] = {}

    @property
    def victims(self) -> list[PodInfo]:
        """In an order in which each may be taken."""
        return list(self._taken)

    @property
    def harm(self) -> Harm:
        return harm_of(self._state, self._taken, self._round.projection.hurt, self._cuts_into_min())

    def right_to(self, victim: PodInfo) -> Right | None:
        """None for a pod of the claimant's own group, and where there is no claimant."""
        return self._taken[victim].right

    def unmet(self, on_node: bool = False) -> list[Place]:
        return [
            at for at, short in self.short.items() if short > 0 and (not on_node or isinstance(at, tuple))
        ]

    def gives(self, info: PodInfo) -> dict[Place, int]:
        return places(self._state.groups[info.group], info, info.pod.node_name)

    def protection(self, info: PodInfo) -> Protection | None:
        """Why the pod may not be taken next, if it may not."""
        found = self._judge(info)
        return found if isinstance(found, Protection) else None

    def _add(self, info: PodInfo, unmet: list[Place]) -> bool:
        if info in self._taken or isinstance(found := self._judge(info), Protection):
            return False
        if not any(place in found[info].gives for place in unmet):
            return False
        for each, taken in found.items():
            self._taken[each] = taken
            self._count(taken, 1)
        return True

    def _judge(self, info: PodInfo) -> Protection | dict[PodInfo, _Taken]:
        """The pod and those that would end with it, if they may all go."""
        state, round_ = self._state, self._round
        if protection := self._shelter(info):
            return protection
        right = self._right(info)
        if isinstance(right, Protection):
            return right
        together = [info]
        for each in with_owned(state, [info])[1:] if info.pod.uid in state.pods.dependents else ():
            shelter = self._shelter(each, together)
            if each in self._taken or shelter in (Protection.LEAVING, Protection.NOT_READY):
                continue
            if shelter or not self._may_go_along(each, together, right):
                return Protection.OWNER
            together.append(each)
        found, spent, all_lost = dict[PodInfo, _Taken](), Counter[str](), Counter[str]()
        for each in together:
            budgets = round_.budgets(each.pod)
            if any(
                round_.spent[name] + self._spent[name] + spent[name] >= most for name, most in budgets.items()
            ):
                return Protection.BUDGET if each is info else Protection.OWNER
            spent.update(budgets.keys())
            all_lost.update(lost := state.capacity_leaving_with(each))
            if lost and self._shrinks_a_needed_share(all_lost):
                return Protection.TAKES_CAPACITY
            found[each] = _Taken(self.gives(each), list(budgets), lost, right, info)
        return Protection.WOULD_RETURN if right and self._uncovers_a_guarantee(found) else found

    def _may_go_along(self, info: PodInfo, before: list[PodInfo], right: Right | None) -> bool:
        """Of a pod that would end with the first of `before`, its owner.

        For another group it must be guaranteed nothing, or be open to a claim if it were on the claimant's node.
        """
        claimant, claim = self._claimant, self._claim
        if info.group != before[0].group or info.pod.non_preemptible:
            return False
        if claimant is None or claim is None:
            return True
        if right is None:
            return info.pod.priority < claimant.pod.priority

        def used(account: Account) -> int:
            return self._used(True, account) - sum(
                [each.charge.amounts.get(account.resource, 0) for each in before]
            )

        lacking, kept = self._resources, claim.split(info, used, lambda _: False)[1]
        return not kept or (
            lacking.isdisjoint(kept) and bool(claim.right_to(info, lacking, lacking, used, lambda _: False))
        )

    def _uncovers_a_guarantee(self, more: Mapping[PodInfo, _Taken]) -> bool:
        """Whether some victim would be guaranteed, once the others have gone, a resource that the claimant is not.

        Say a has a min of 1, and pods of 1 and 2 GPUs. Taken in that order, each is borrowed. But then the small one's
        replacement would claim the node back, the large one would backfill beside it, and so on for ever.
        """
        claim, victims = self._claim, {**self._taken, **more}
        if claim is None or len(victims) == 1:
            return False
        gone = Counter[Place]()
        for taken in more.values():
            gone.update(taken.gives)
        for info, taken in {
            (each.group, each.pod.requests): (each, it) for each, it in victims.items()
        }.values():
            group = self._state.groups.get(info.group)

            def used_without_the_others(account: Account, own: Mapping[Place, int] = taken.gives) -> int:
                return self._used(True, account) - gone[account] + own.get(account, 0)

            for account, _ in group.charges(info.charge) if group else ():
                if (
                    account.resource in self._resources
                    and group
                    and account.resource not in claim.guaranteed_against(group)
                    and not claim.is_above_min(account, used_without_the_others)
                    and claim.is_above_min(account, self._used_at_first)
                ):
                    return True
        return False

    def _cuts_into_min(self) -> bool:
        claim, groups, used = self._claim, self._state.groups, partial(self._used, True)
        return claim is not None and not all(
            claim.has_its_min(account, used)
            for info, taken in self._taken.items()
            if taken.right and info.pod.terminates_at is None and info.group in groups
            for account, _ in groups[info.group].charges(info.charge)
            if claim.is_above_min(account, self._used_at_first)
        )

    def _used_at_first(self, account: Account) -> int:
        return self._used(True, account) + self._given[account]

    def _shelter(self, info: PodInfo, along: Sequence[PodInfo] = ()) -> Protection | None:
        """What keeps a pod whatever the groups use."""
        state, pod, projection = self._state, info.pod, self._round.projection
        if pod.uid in projection.leaving or state.pods.infos.get(pod.uid) is not info:
            return Protection.LEAVING
        if info.state is not PodState.BOUND:
            return Protection.LEAVING
        if not state.nodes.is_ready(pod.node_name):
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
            if workload_of(claimant.pod) == pod.uid:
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

    def _right(self, info: PodInfo) -> Right | Protection | None:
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
            return None if self._preempts and outranks else Protection.OWN_GROUP
        gives = self.gives(info)
        freed = freed_for(self._claimant, {resource_of(place) for place in self.short if place in gives})
        lacking = self._resources | freed
        if self._preempts:
            if lacking.isdisjoint(claim.split(info, used, is_safe)[1]):
                return Protection.CLAIMANT_OVER_RUNTIME
        elif right := claim.right_to(info, lacking, freed, used, is_safe):
            return right if right is Right.SHARE or self._by_guarantee else Protection.WITHIN_RUNTIME
        if self._state.options.guarantee_usage:
            return Protection.GUARANTEED_USAGE
        kept = claim.split(info, used, is_safe)[1]
        if not (kept := [each for each in kept if each in lacking] or (kept if claim.guaranteed else [])):
            return Protection.WITHIN_RUNTIME
        if any(is_safe(group.accounts[resource]) for resource in kept):
            return Protection.NON_PREEMPTIBLE
        return Protection.WITHIN_ANOTHER_MIN if lacking.isdisjoint(kept) else Protection.WITHIN_MIN

    def _used(self, is_working: bool, account: Account) -> int:
        """A working pod is not evicted on the strength of its group's pods that do no work, or are about to go."""
        doubtful = self._doubtful.used.get(account, 0) if is_working else 0
        return self._round.projection.used(account) - self._given[account] - doubtful

    def _is_over_runtime(self, account: Account) -> bool:
        """Whether the group, and each ancestor below the one that is above its max, is over its runtime."""
        above = {each.name for each in self._group.lineage()}
        return not any(
            level.runtime_at_least(self._used(False, level))
            for level in account.path
            if level.name not in above
        )

    def _drop(self, infos: list[PodInfo]) -> None:
        for info in infos:
            self._count(self._taken.pop(info), -1)

    def _count(self, taken: _Taken, sign: int) -> None:
        for place, amount in taken.gives.items():
            self._given[place] += sign * amount
            if place in self.short:
                self.short[place] -= sign * amount
        for name in taken.budgets:
            self._spent[name] += sign
        for name, amount in taken.capacity.items():
            self._lost[name] += sign * amount

    def _shrinks_a_needed_share(self, lost: Amounts) -> bool:
        """Whether losing this much capacity lowers a runtime of the claimant's, or might a nominee's."""
        if self._claimant is None:
            return False
        projection, pools = self._round.projection, self._group.root.accounts
        if any(pools.get(name) in projection.arriving.used for name in lost):
            return True
        for account, _ in self._group.charges(self._claimant.charge):
            before = projection.off_the_pool[account.resource]
            after = before + self._lost[account.resource] + lost.get(account.resource, 0)
            if not all(level.runtime_at_least(level.runtime(before), after) for level in account.path):
                return True
        return False


def freed_for(claimant: PodInfo, freed: set[str]) -> set[str]:
    """A pod that has the claimant's host port, repels it, or has the last of a node's `pods`, keeps all from it."""
    keeps_all = any(each == "pods" or isinstance(each, Mark) for each in freed)
    return freed.union(claimant.charge.amounts) if keeps_all else freed
