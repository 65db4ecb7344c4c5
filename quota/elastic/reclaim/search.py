"""The search for the node, and the victims, that let one claimant run at the least harm."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from itertools import islice, takewhile

from quota.elastic.model.pod import PodInfo, QuotaPod
from quota.elastic.model.workload import Workload
from quota.elastic.reclaim.candidates import Ranked
from quota.elastic.reclaim.claimant_room import ClaimantRoom
from quota.elastic.reclaim.terminating import Place
from quota.elastic.reclaim.victims import Round, Selection
from quota.elastic.sharing.account import Account
from quota.elastic.sharing.quota_info import QuotaInfo
from quota.steps import Steps

_NODES_COMPARED = 16
"""The search stops at this many nodes that could be freed, tried in the order of their least important pod."""
_SETS_TRIED = 256
"""On each of that many nodes, where no plain order of victims is enough."""
_PODS_ELSEWHERE = 32
"""How many pods of other nodes those sets may draw on."""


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
        self._claimant, self._pod = claimant, claimant.pod
        self._preempts = any(account.name == group.name for account in lack)
        self._borrows: dict[str, bool] = {}
        self.effort = 0
        """How many pods were looked at."""

    def run(self, free_node: str | None) -> Steps[Selection | None]:
        """With a node that has room already, only quota has to be freed."""
        if free_node is not None:
            selection = self._start(free_node)
            if (yield from self._free_quota(selection)):
                return selection
            return (yield from self._try_harder({free_node: []}))
        found: list[Selection] = []
        promising: dict[str, list[PodInfo]] = {}
        compared = 0
        for count, (node, pods) in enumerate((yield from self._ranked(self._group.root)).by_node.items()):
            if not count % 8:
                yield
            if not (there := self._worth_trying(node, pods)):
                continue
            promising[node] = there
            if freed := (yield from self._free_node(node, there)):
                if (yield from self._free_quota(freed)):
                    found.append(freed)
                if (compared := compared + 1) == _NODES_COMPARED:
                    break
        return min(found, key=_harm) if found else (yield from self._try_harder(promising))

    def _start(self, node: str) -> Selection:
        lack: dict[Place, int] = dict(self._lack.items())
        if node:
            lack |= {(node, name): n for name, n in self._room.lack(node).items()}
        return Selection(self._round, self._group, self._claimant.info, node, lack)

    def _ranked(self, above: QuotaInfo) -> Steps[Ranked]:
        candidates = self._round.candidates
        return candidates.of_group(self._group) if self._preempts else candidates.borrowers(above)

    def _plausible(self, info: PodInfo) -> bool:
        """A quick test that every pod which may be taken passes."""
        self.effort += 1
        projection = self._round.projection
        if info.pod.uid in projection.leaving:
            return False
        if self._preempts:
            return info.pod.priority < self._pod.priority
        if info.group not in self._borrows:
            group = self._round.state.groups.get(info.group)
            accounts = [group.accounts.get(name) for name in self._pod.requests] if group else []
            self._borrows[info.group] = any(
                a and a.path and not a.runtime_at_least(projection.used(a)) for a in accounts
            )
        return self._borrows[info.group]

    def _worth_trying(self, name: str, pods: list[PodInfo]) -> list[PodInfo]:
        """The node's plausible victims, if the pod could run there without all of them."""
        self.effort += 1
        if not self._room.accepts(name):
            return []
        there = [info for info in pods if self._plausible(info)]
        for resource, short in self._room.lack(name).items():
            if resource != "pods" and sum([i.pod.requests.amounts.get(resource, 0) for i in there]) < short:
                return []
        return there

    def _free_node(self, node: str, there: list[PodInfo]) -> Steps[Selection | None]:
        # One pod can end its group's borrowing, and so shield the others that were needed.
        for by_size in (0, -1, 1):
            order = sorted(there, key=lambda info: by_size * _size(info.pod, self._pod)) if by_size else there
            selection = self._start(node)
            yield from selection.take(order, on_node=True)
            if not selection.unmet(on_node=True):
                return selection
            yield
        return None

    def _free_quota(self, selection: Selection) -> Steps[bool]:
        if selection.unmet():
            yield from self._take_plausible(selection, (yield from self._quota_holders(selection)))
            if selection.unmet():
                return False
        yield from selection.spare()
        return True

    def _take_plausible(self, selection: Selection, infos: Iterable[PodInfo]) -> Steps[None]:
        remaining = iter(infos)
        while selection.unmet() and (some := list(islice(remaining, 32))):
            yield from selection.take([info for info in some if self._plausible(info)])
            yield

    def _quota_holders(self, selection: Selection) -> Steps[Iterable[PodInfo]]:
        """The pods at or below the highest group that lacks quota."""
        short = {place.name for place in selection.unmet() if isinstance(place, Account)}
        lacking = [each for each in (*self._group.lineage(), self._group.root) if each.name in short]
        pods = (yield from self._ranked(lacking[-1])).pods if lacking else []
        return takewhile(lambda info: not self._preempts or info.pod.priority < self._pod.priority, pods)

    def _try_harder(self, promising: dict[str, list[PodInfo]]) -> Steps[Selection | None]:
        elsewhere: list[PodInfo] = []
        selection = self._start("")
        for info in (yield from self._quota_holders(selection)) if promising else ():
            if self._plausible(info) and selection.may_take(info):
                elsewhere.append(info)
            if len(elsewhere) == _PODS_ELSEWHERE:
                break
            if not self.effort % 64:
                yield
        for node, there in islice(promising.items(), _NODES_COMPARED):
            selection = self._start(node)
            tried: set[frozenset[PodInfo]] = set()
            enough = yield from selection.explore(list(dict.fromkeys(there + elsewhere)), tried, _SETS_TRIED)
            self.effort += len(tried) * len(there + elsewhere)
            if enough:
                yield from selection.spare()
                return selection
        return None


def _size(victim: QuotaPod, claimant: QuotaPod) -> int:
    """How much of the claimant's request the victim covers, in thousandths summed over resources."""
    has = victim.requests.amounts
    return sum(
        1000 * min(has.get(name, 0), amount) // amount
        for name, amount in claimant.requests.amounts.items()
        if amount
    )


def _harm(selection: Selection) -> tuple[int, int, float]:
    """The lowest top priority first, then the fewest victims, then the youngest."""
    pods = [info.pod for info in selection.victims]
    return (
        max((pod.priority for pod in pods), default=0),
        len(pods),
        -min((pod.created for pod in pods), default=0),
    )
