"""The running pods that could be victims, least important first."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from functools import partial
from itertools import groupby

from quota.elastic.model.pod import PodInfo
from quota.elastic.reclaim.projection import ProjectedUsage
from quota.elastic.reclaim.victim_order import victim_order
from quota.elastic.sharing.account import Account
from quota.elastic.sharing.quota_info import QuotaInfo
from quota.elastic.state.quota_state import QuotaState
from quota.steps import Steps, drain, in_slices, sort_in_steps


class Ranked:
    """Some pods in order, and the same by node, with the node of the least important pod first."""

    def __init__(self) -> None:
        self.pods: list[PodInfo] = []
        self.by_node: dict[str, list[PodInfo]] = {}


class Candidates:
    """Indexes for one round of planning, each built when it is first needed. An entry may be out of date."""

    def __init__(self, state: QuotaState, projection: ProjectedUsage) -> None:
        self._state, self._projection = state, projection
        self._of_group: dict[QuotaInfo, Ranked] = {}
        self._borrowers: dict[tuple[QuotaInfo, bool], Ranked] = {}
        self._past_min: dict[Account, set[str]] = {}
        """The non-preemptible pods that min does not cover."""
        self._as_it_was: dict[Account, tuple[int, int]] = {}
        """The non-preemptible use and the min when that was worked out."""

    def of_group(self, group: QuotaInfo) -> Steps[Ranked]:
        if group not in self._of_group:
            self._of_group[group] = yield from self._rank([group])
        return self._of_group[group]

    def borrowers(self, above: QuotaInfo, past_min: bool = False) -> Steps[Ranked]:
        """The pods of the groups that are over their runtime, or just their effective min, at or below a group."""
        if (key := (above, past_min)) not in self._borrowers:
            tree, borrowing = self._state.tree, []
            borrows = self._is_past_min if past_min else self._borrows
            below = [above, *tree.descendants(above.name)] if above.parent else list(tree)
            for groups in in_slices(below, 16):
                borrowing += [each for each in groups if each.root is above.root and borrows(each)]
                yield
            self._borrowers[key] = yield from self._rank(borrowing)
        return self._borrowers[key]

    def is_safe(self, info: PodInfo, account: Account) -> bool:
        """Whether the pod's use of a resource is non-preemptible and within min, or may have become so."""
        if not (account.path and info.pod.non_preemptible):
            return False
        if info.pod.uid not in self._past_min.get(account, ()):
            return True
        used, min_ = self._as_it_was[account]
        return account.non_preemptible_used < used or account.min != min_

    def release(self) -> Steps[None]:
        for ranked in (*self._borrowers.values(), *self._of_group.values()):
            ranked.pods.clear()
            yield
            yield from drain(ranked.by_node)

    def _borrows(self, group: QuotaInfo) -> bool:
        return bool(group.pods) and any(
            (account.used or account.children)
            and account.path
            and (
                (used := self._projection.taken(account)) > account.max or not account.runtime_at_least(used)
            )
            for account in group.accounts.values()
        )

    def _is_past_min(self, group: QuotaInfo) -> bool:
        scales, used = self._state.options.scale_min, self._projection.used
        return (group.shares and bool(group.pods)) and (
            group.is_parent
            or any(
                used(each) > (each.effective_min(scales) if each.path else 0)
                for each in group.accounts.values()
            )
        )

    def _rank(self, groups: Iterable[QuotaInfo]) -> Steps[Ranked]:
        running, projection = list[PodInfo](), self._projection
        for group in groups:
            bound: list[PodInfo] = []
            for infos in in_slices(list(group.pods.values())):
                bound += (started := [info for info in infos if projection.has_started(info)])
                running += [info for info in started if info.pod.evictable]
                yield
            if any(account.non_preemptible_used for account in group.accounts.values()):
                yield from self._fill_min(group, bound)
        ranked = Ranked()
        for infos in in_slices(
            (yield from sort_in_steps(running, partial(victim_order, self._state), reverse=True))
        ):
            ranked.pods += infos
            for node, there in groupby(infos, projection.node_of):
                ranked.by_node.setdefault(node, []).extend(there)
            yield
        return ranked

    def _fill_min(self, group: QuotaInfo, bound: list[PodInfo]) -> Steps[None]:
        """The oldest pods fill min first, so that relabelling cannot make borrowed use permanent."""
        before = {account: (account.non_preemptible_used, account.min) for account in group.accounts.values()}
        past_min: dict[Account, set[str]] = {account: set() for account in before}
        filled = Counter[Account]()
        oldest_first = yield from sort_in_steps(bound, lambda it: (it.pod.created, it.pod.name, it.pod.uid))
        for infos in in_slices(oldest_first, 256):
            for pod, charge in ((info.pod, info.charge) for info in infos if info.pod.non_preemptible):
                for account, amount in () if pod.uid in self._projection.leaving else group.charges(charge):
                    if filled[account] + amount <= account.min:
                        filled[account] += amount
                    elif account in past_min:
                        past_min[account].add(pod.uid)
            yield
        self._past_min |= past_min
        self._as_it_was |= before
