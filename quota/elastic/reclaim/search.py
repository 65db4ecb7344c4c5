"""The search for the node, and the victims, that let one claimant run at the least harm."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import accumulate, chain, islice
from operator import attrgetter

from quota.elastic.model.charge import Footprint
from quota.elastic.model.pod import PodInfo, QuotaPod, workload_of
from quota.elastic.model.workload import Workload
from quota.elastic.reclaim.candidates import Ranked
from quota.elastic.reclaim.claimant_room import ClaimantRoom
from quota.elastic.reclaim.selection import Selection
from quota.elastic.reclaim.terminating import Place
from quota.elastic.reclaim.victim_order import breaks_its_gang
from quota.elastic.reclaim.victim_set import Round
from quota.elastic.sharing.account import Account
from quota.elastic.sharing.quota_info import QuotaInfo
from quota.steps import Steps

_NODES_COMPARED = 16
"""The search stops at this many nodes that could be freed, tried in the order of their least important pod."""
_MOST_NODES_COMPARED = 128
"""It goes on to this many for as long as each would hurt more than one workload, or cut into a min."""
_SETS_TRIED = 256
"""On each of the first few nodes, where no plain order of victims is enough."""
_PODS_ELSEWHERE = 32
"""How many pods of other nodes those sets may draw on."""
_PODS_REORDERED = 128
"""Of the least important pods, so many are also tried in other orders."""

_harm = attrgetter("harm")


class Search:
    def __init__(
        self,
        round_: Round,
        group: QuotaInfo,
        claimant: Workload,
        lack: Mapping[Account, int],
        room: ClaimantRoom,
    ) -> None:
        self._round, self._group, self._lack, self._room = round_, group, lack, room
        self._claimant, self._footprint = claimant.as_one_pod(), claimant.footprint
        self._pod, self._may_break = self._claimant.pod, math.inf
        self._preempts = any(account.name == group.name for account in lack)
        self._by_guarantee = False
        self._claim = round_.claim(group, self._claimant)
        self._borrows: dict[str, bool] = {}
        self.effort = 0
        """How many pods were looked at."""

    def run(self, free_node: str | None) -> Steps[Selection | None]:
        """With a node that has room already, only quota has to be freed.

        Groups above their runtime come first. A victim within its runtime may go on to claim its share from them,
        and that would cost two evictions.
        """
        best: Selection | None = None
        for _ in self._rights():
            if best and self._preempts:
                break
            best = min(filter(None, (best, (yield from self._search(free_node)))), key=_harm, default=None)
            if best and not best.harm.with_owners:
                break
        return best

    def _rights(self) -> Iterator[None]:
        """Switch the search to each right that the claimant has in turn, and yield for the caller to search by it.

        A claimant that has quota leaves its own group's lower priorities to the scheduler's preemption. But that
        neither serves a gang or a gated pod, nor breaks a gang, so there it falls to reclaim, as a last resort.
        """
        yield
        if self._preempts:
            return
        if self._claim.guaranteed:
            self._by_guarantee = True
            self._borrows.clear()
            yield
        outranks = self._pod.priority > self._round.projection.least_priority(self._group)
        gangs = self._round.state.gangs.by_key.values()
        is_for_gangs = self._pod.gang or any(
            each.started and each.group == self._group.name for each in gangs
        )
        if outranks and self._pod.may_preempt and (is_for_gangs or self._round.state.options.gates):
            self._preempts = True
            yield

    def _start(self, node: str, rooms: Mapping[str, Footprint] | None = None) -> Selection:
        """A gang needs `rooms` on several nodes."""
        lack: dict[Place, int] = dict(self._lack.items())
        lack |= self._room.lacks(rooms or ({node: self._footprint} if node else {}))
        return Selection(
            self._round,
            self._group,
            self._claimant,
            node,
            lack,
            self._by_guarantee,
            self._preempts,
            self._may_break,
        )

    def _search(self, free_node: str | None) -> Steps[Selection | None]:
        if free_node is not None:
            return (yield from self._best_on(free_node, [])) or (yield from self._try_harder({free_node: []}))
        best: Selection | None = None
        promising: dict[str, list[PodInfo]] = {}
        compared, self._may_break = 0, math.inf
        for count, (node, pods) in enumerate((yield from self._ranked(self._group.root)).by_node.items()):
            if not count % 8:
                yield
            if not (there := self._worth_trying(node, pods)):
                continue
            promising[node], effort = there, self.effort
            found = yield from self._best_on(node, there)
            best = min(filter(None, (best, found)), key=_harm, default=None)
            # A gang that is no smaller than the best harm so far is not worth going through.
            self._may_break = best.harm.with_owners - 1 if best else math.inf
            compared += found is not None or self.effort > effort
            if compared >= (_MOST_NODES_COMPARED if best and not best.harm.is_mild else _NODES_COMPARED):
                break
        return best or (yield from self._try_harder(promising))

    def _best_on(self, node: str, there: list[PodInfo]) -> Steps[Selection | None]:
        """`there` are the plausible victims on the node."""
        best: Selection | None = None
        for number, order in enumerate(self._orders(node, there)):
            selection = self._start(node)
            yield from selection.take(order, on_node=True)
            if not selection.unmet(on_node=True):
                if not (yield from self._free_quota(selection, by_workload=number == 1)):
                    break
                best = min(best or selection, selection, key=_harm)
                if (harm := best.harm).is_mild or (number and not harm.cuts_into_min):
                    break
            yield
        return best

    def _orders(self, node: str, there: list[PodInfo]) -> Iterator[list[PodInfo]]:
        """The least important first; then by workload; then by size, since one pod can end its group's borrowing."""
        yield there
        yield self._by_workload(self._start(node), there)
        yield from self._by_size(there)

    def _by_size(self, there: list[PodInfo]) -> Iterator[list[PodInfo]]:
        for sign in (-1, 1) if there else ():
            yield sorted(there, key=lambda info: sign * _size(info.pod, self._pod))

    def _by_workload(self, selection: Selection, infos: list[PodInfo]) -> list[PodInfo]:
        """The pods of the workloads that cover most of the lack come first.

        Say 4 GPUs lack, and the least important pods are two lone ones of 2 GPUs, then four of one Job with 1 each.
        The Job covers it all, so it alone is hurt.
        """
        first, unmet = infos[:_PODS_REORDERED], selection.unmet()
        pods: dict[str, list[PodInfo]] = {}
        for info in first:
            state = self._round.state
            owns = info.pod.uid in state.pods.dependents or breaks_its_gang(state, info.pod)
            pods.setdefault("" if owns else workload_of(info.pod), []).append(info)
        owners = pods.pop("", [])

        def uncovered(some: list[PodInfo]) -> float:
            gives = Counter[Place]()
            for info in some:
                gives.update(selection.gives(info) if info.group in self._round.state.groups else {})
            return sum(max(0, 1 - gives[place] / selection.short[place]) for place in unmet)

        return [*chain.from_iterable(sorted(pods.values(), key=uncovered)), *infos[_PODS_REORDERED:], *owners]

    def _ranked(self, above: QuotaInfo) -> Steps[Ranked]:
        candidates = self._round.candidates
        if self._preempts:
            return candidates.of_group(self._group)
        return candidates.borrowers(above, self._by_guarantee)

    def _plausible(self, infos: Sequence[PodInfo]) -> list[PodInfo]:
        """Those that pass a quick test, as every pod does which may be taken."""
        self.effort += len(infos)
        leaving, borrows = self._round.projection.leaving, self._borrows
        staying = [info for info in infos if info.pod.uid not in leaving] if leaving else infos
        if self._preempts:
            return [info for info in staying if info.pod.priority < self._pod.priority]
        for name in {info.group for info in staying}.difference(borrows):
            borrows[name] = self._may_concern(name)
        return [info for info in staying if borrows[info.group]]

    def _may_concern(self, name: str) -> bool:
        group, resources = (
            self._round.state.groups.get(name),
            {*self._pod.requests, *self._claimant.charge.amounts},
        )
        return group is not None and self._claim.may_concern(
            group, resources, self._round.projection.taken, self._by_guarantee
        )

    def _worth_trying(self, name: str, pods: list[PodInfo]) -> list[PodInfo]:
        """The node's plausible victims, if the pod could run there without all of them."""
        self.effort += 1
        if not self._room.accepts(name):
            return []
        there = self._plausible(pods)
        for lacked, short in self._room.lack(name).items() if there else ():
            frees = (info.pod.requests.amounts.get(lacked, lacked in info.ties.gives) for info in there)
            if lacked != "pods" and all(freed < short for freed in accumulate(frees)):
                return []
        return there

    def _free_quota(self, selection: Selection, by_workload: bool, spare: bool = True) -> Steps[bool]:
        if selection.unmet():
            remaining = iter((yield from self._quota_holders(selection)))
            while selection.unmet() and (
                some := list(islice(remaining, _PODS_REORDERED if by_workload else 32))
            ):
                some = self._plausible(some)
                yield from selection.take(self._by_workload(selection, some) if by_workload else some)
                yield
            if selection.unmet():
                return False
        if spare:
            yield from selection.spare()
        return True

    def _quota_holders(self, selection: Selection) -> Steps[Iterable[PodInfo]]:
        """The pods at or below the highest group that lacks quota."""
        short = {place.name for place in selection.unmet() if isinstance(place, Account)}
        lacking = [each for each in (*self._group.lineage(), self._group.root) if each.name in short]
        return (yield from self._ranked(lacking[-1])).pods if lacking else []

    def _try_harder(self, promising: dict[str, list[PodInfo]]) -> Steps[Selection | None]:
        elsewhere = (yield from self._elsewhere()) if promising else []
        for node, there in islice(promising.items(), _NODES_COMPARED):
            if (yield from self._explore(selection := self._start(node), there + elsewhere)):
                return selection
        return None

    def _elsewhere(self) -> Steps[list[PodInfo]]:
        """The first few pods that could free quota, on any node."""
        elsewhere, selection = list[PodInfo](), self._start("")
        for info in (yield from self._quota_holders(selection)):
            if self._plausible([info]) and not selection.protection(info):
                elsewhere.append(info)
            if len(elsewhere) == _PODS_ELSEWHERE:
                break
            if not self.effort % 64:
                yield
        return elsewhere

    def _explore(self, selection: Selection, candidates: list[PodInfo]) -> Steps[bool]:
        tried: set[frozenset[PodInfo]] = set()
        enough = yield from selection.explore(list(dict.fromkeys(candidates)), tried, _SETS_TRIED)
        self.effort += len(tried) * len(candidates)
        if enough:
            yield from selection.spare()
        return enough


def _size(victim: QuotaPod, claimant: QuotaPod) -> int:
    """How much of the claimant's request the victim covers, in thousandths summed over resources."""
    has = victim.requests.amounts
    return sum(
        1000 * min(has.get(name, 0), amount) // amount
        for name, amount in claimant.requests.amounts.items()
        if amount
    )
