"""Which pods go with a victim, and whether they all may, given those that have been taken already."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping

from msgspec.structs import replace

from quota.elastic.model.charge import Amounts, Charge, add_amounts
from quota.elastic.model.pod import PodInfo
from quota.elastic.reclaim.claims import Right
from quota.elastic.reclaim.min_runtime import safe_until
from quota.elastic.reclaim.plan import Protection
from quota.elastic.reclaim.terminating import Place
from quota.elastic.reclaim.victim_order import breaks_its_gang, with_owned
from quota.elastic.reclaim.victim_rights import VictimRights
from quota.elastic.reclaim.victim_set import Taken
from quota.elastic.sharing.account import Account

_BY_USE = (
    Protection.WITHIN_RUNTIME,
    Protection.WITHIN_MIN,
    Protection.WITHIN_ANOTHER_MIN,
    Protection.BY_HISTORY,
)


class VictimRules(VictimRights):
    """A pod that may go by itself still stays if one that would go with it may not, or if their going would do harm."""

    def protection(self, info: PodInfo) -> Protection | None:
        """Why the pod may not be taken next, if it may not."""
        found = self._judge(info)
        return found if isinstance(found, Protection) else None

    def _add(self, info: PodInfo, on_node: bool = False) -> bool:
        """Take the pod if it may go, and has something that is lacking; or lacking on the node."""
        if info in self._taken or info.group not in self._state.groups:
            return False
        if (kind := self._kind(info, on_node)) in self._in_vain:
            return False
        found = self._judge(info) if self._helps(info, on_node) else None
        if found is None or isinstance(found, Protection):
            if kind and (found is None or found in _BY_USE):
                self._in_vain.add(kind)
            return False
        for each, taken in found.items():
            self._taken[each] = taken
            self._count(each, taken, 1)
        return True

    def _kind(self, info: PodInfo, on_node: bool) -> tuple[object, ...] | None:
        """Pods of one kind help alike, and their group's use protects them alike. None for one that is judged apart.

        A group that has ceased to borrow may have thousands more. Replicas share their charge and their requests.
        """
        pod = info.pod
        if pod.gang or pod.non_preemptible or pod.terminates_at is not None or not pod.node_name:
            return None
        return (
            self._state.version,
            on_node,
            info.group,
            pod.node_name,
            id(info.charge),
            id(pod.requests),
            info.ties,
        )

    def safe_for(self, info: PodInfo) -> float:
        """Seconds for which `MIN_RUNTIME` still protects the pod."""
        found = self._judge_by(info, by_share=True)
        until = None if isinstance(found, Protection) else safe_until(self._state, found)
        return 0.0 if until is None else until - self._state.now

    def _judge(self, info: PodInfo) -> Protection | dict[PodInfo, Taken]:
        """The pod and those that would end with it, if they may all go. Young pods go only for a guarantee."""
        found = self._judge_by(info, by_share=True)
        if isinstance(found, Protection) or found[info].right is not Right.SHARE:
            return found
        if (until := safe_until(self._state, found)) is None:
            return found
        if not isinstance(found := self._judge_by(info, by_share=False), Protection):
            return found
        self._round.safe_until.add(until)
        return Protection.MIN_RUNTIME

    def _judge_by(self, info: PodInfo, by_share: bool) -> Protection | dict[PodInfo, Taken]:
        state, round_ = self._state, self._round
        if protection := self._shelter(info):
            return protection
        right = self._right(info, by_share)
        if isinstance(right, Protection):
            return right
        together = self._with_its_gang(info, right) if info.pod.gang else [info]
        if isinstance(together, Protection):
            return together
        if right and any(each.charge != info.charge for each in together):
            total = sum((Counter(each.charge.amounts) for each in together), Counter[str]())
            if isinstance(as_one := self._right(replace(info, charge=Charge(total)), by_share), Protection):
                return as_one
        broken, members = state.gangs.of(info.pod) if together[1:] else None, len(together)
        owns = any(each.pod.uid in state.pods.dependents for each in together)
        for each in with_owned(state, together)[members:] if owns else ():
            shelter = self._shelter(each, together)
            if each in self._taken or shelter in (Protection.LEAVING, Protection.NOT_READY):
                continue
            if shelter or not self._may_go_along(each, together, right):
                return Protection.OWNER
            together.append(each)
        found, spent, all_lost = dict[PodInfo, Taken](), Counter[str](), Counter[str]()
        for each in together:
            budgets = round_.budgets(each.pod)
            if any(
                round_.spent[name] + self._spent[name] + spent[name] >= most for name, most in budgets.items()
            ):
                return Protection.BUDGET if each is info or broken else Protection.OWNER
            spent.update(budgets.keys())
            all_lost.update(lost := state.capacity_leaving_with(each))
            if lost and self._shrinks_a_needed_share(all_lost):
                return Protection.TAKES_CAPACITY
            gang = state.gangs.of(each.pod)
            found[each] = Taken(
                # A member on a node that is not ready goes with its gang, but cannot be counted on to leave.
                self.gives(each) if round_.projection.can_leave(each) else {},
                list(budgets),
                lost,
                right,
                info,
                (each.group, each.pod.requests, each.flavors, gang),
                gang,
                broken if each is info else None,
            )
        return Protection.WOULD_RETURN if right and self._uncovers_a_guarantee(found) else found

    def _with_its_gang(self, info: PodInfo, right: Right | None) -> Protection | list[PodInfo]:
        """Just the pod if it is surplus, and else all the members. They are judged as one pod.

        Say a group with a min of 8 runs a gang of 16. It borrows, so the gang goes, as a pod that is partly borrowed
        would. Only a member whose use of what is lacking is non-preemptible, and within the min, stays.
        """
        state, gang, leaving = self._state, self._state.gangs.of(info.pod), self._round.projection.leaving
        if gang is None:
            return [info]
        gone = [*self._of_gangs.get(gang, ()), *(gang.started[uid] for uid in gang.started.keys() & leaving)]
        if not breaks_its_gang(state, info.pod, gone):
            return [info]
        reserved = state.reservations.of_gang.get(gang.key, {}).values()
        is_starting = not all(self._round.projection.has_started(each.workload.info) for each in reserved)
        if len(gang.started) > self._may_break or is_starting:
            return Protection.GANG
        together, preemptor = [info], None if right else self._claimant
        for each in gang.started.values():
            if each is info or each in self._taken or each.pod.uid in leaving or each.group != info.group:
                continue
            if (shelter := self._shelter(each, together)) is Protection.DAEMON:
                continue
            stays = preemptor and (each.pod.non_preemptible or each.pod.priority >= preemptor.pod.priority)
            if stays or shelter not in (None, Protection.NOT_READY):
                return Protection.GANG
            if self._is_safe(info) or not self._is_safe(each):
                together.append(each)
        return together

    def _is_safe(self, info: PodInfo) -> bool:
        group = self._state.groups[info.group]
        return info.pod.non_preemptible and any(
            account.resource in self._resources and self._round.candidates.is_safe(info, account)
            for account, _ in group.charges(info.charge)
        )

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

        lacking, kept = set(claim.plain(self._resources)), claim.split(info, used, lambda _: False)[1]
        return not kept or (
            lacking.isdisjoint(kept) and bool(claim.right_to(info, lacking, lacking, used, lambda _: False))
        )

    def _uncovers_a_guarantee(self, more: Mapping[PodInfo, Taken]) -> bool:
        """Whether some victim would be guaranteed, once the others have gone, a resource that the claimant is not.

        Say a has a min of 1, and pods of 1 and 2 GPUs. Taken in that order, each is borrowed. But then the small one's
        replacement would claim the node back, the large one would backfill beside it, and so on for ever.
        """
        claim, first = self._claim, next(iter(more))
        if claim is None or len(self._taken) + len(more) == 1:
            return False
        gone: dict[Place, int] = {}
        for taken in more.values():
            add_amounts(gone, taken.gives)
        broken = {*self._broken, more[first].breaks}
        examples, lacking = (
            [next(iter(alike)) for alike in self._kinds.values()],
            claim.plain(self._resources),
        )
        for info in [*examples, *{it.kind: each for each, it in more.items()}.values()]:
            if (group := self._state.groups.get(info.group)) is None:
                continue
            guaranteed = claim.guaranteed_against(group)
            contested = [
                account
                for account, _ in group.charges(info.charge)
                if (account.plain or account).resource in lacking and account.resource not in guaranteed
            ]
            if not contested:
                continue
            gives = (more.get(info) or self._taken[info]).gives
            if (gang := self._state.gangs.of(info.pod)) and gang in broken:
                # A gang comes back only whole.
                gives = Counter[Place]()
                for each in (*self._of_gangs.get(gang, ()), *(more if more[first].breaks is gang else ())):
                    gives.update((more.get(each) or self._taken[each]).gives)

            def used_without_the_others(account: Account, own: Mapping[Place, int] = gives) -> int:
                return self._used(True, account) - gone.get(account, 0) + own.get(account, 0)

            if any(
                claim.is_above_min(each, self._used_at_first)
                and not claim.is_above_min(each, used_without_the_others)
                for each in contested
            ):
                return True
        return False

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
