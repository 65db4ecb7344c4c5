"""The ways to grow a set of victims until it makes up for a lack, and to trim it afterwards."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import islice

from quota.elastic.model.charge import Amounts
from quota.elastic.model.pod import PodInfo, goes_with, workload_of
from quota.elastic.reclaim.terminating import Place
from quota.elastic.reclaim.victim_order import victim_order
from quota.elastic.reclaim.victim_set import Round
from quota.elastic.reclaim.victims import VictimRules
from quota.elastic.sharing.quota_info import QuotaInfo
from quota.steps import Steps

_BETWEEN_PAUSES = 16


class Selection(VictimRules):
    """The order matters, since each pod is judged after the earlier ones.

    Say the claimant lacks 4 GPUs on a node where group a, which is 2 over its runtime, has pods of 1 and 3. Taking the
    3 first would leave a within its runtime and the 1 safe. Taking the 1 first leaves a over, so both may go.
    """

    def take(self, candidates: Iterable[PodInfo], on_node: bool = False) -> Steps[None]:
        """Take, in order, each that may be taken and helps, until nothing lacks; or nothing on the node."""
        unmet = self.unmet(on_node)
        for count, info in enumerate(candidates, 1):
            while unmet and not self._is_unmet(unmet[-1], on_node):
                unmet.pop()
            if not (unmet := unmet or self.unmet(on_node)):
                return
            if (self._add(info, on_node) and info.pod.gang) or not count % _BETWEEN_PAUSES:
                yield

    def make_room(self, node: str, lack: Amounts, candidates: Iterable[PodInfo]) -> Steps[list[PodInfo]]:
        """Take enough for one more node, beside what has been taken already, or nothing. Returns the new victims."""
        before, resources = len(self._taken), set(self._resources)
        self.short.update(((node, resource), amount) for resource, amount in lack.items())
        self._resources.update(lack)
        self._in_vain.clear()
        yield from self.take(candidates, on_node=True)
        taken = list(islice(reversed(self._taken), len(self._taken) - before))
        if self.unmet(on_node=True):
            self._drop(taken)
            taken, self._resources = [], resources
        for resource in lack:
            del self.short[node, resource]
        self._in_vain.clear()
        return taken

    def explore(
        self, candidates: Sequence[PodInfo], tried: set[frozenset[PodInfo]], most: int
    ) -> Steps[bool]:
        """Try the candidates in every order, until nothing lacks or `most` sets of them have been tried.

        Order matters because a group can lose pods only while it borrows.
        """
        if not self.unmet():
            return True
        if len(tried) >= most or (taken := frozenset(self._taken)) in tried:
            return False
        tried.add(taken)
        kinds = set()
        for info in candidates:
            yield
            pod, node = info.pod, self._round.projection.node_of(info)
            dependents = self._state.pods.dependents
            owns = [each for each in (pod.uid, workload_of(pod)) if each in dependents]
            kind = (
                info.group,
                pod.requests,
                node
                if any((node, each) in self.short for each in (*info.footprint, *info.ties.gives))
                else "",
                info.ties,
                info.flavors,
                *self._state.capacity_leaving_with(info).items(),
                pod.uid in dependents,
                pod.gang,
                *owns,
                *self._round.budgets(pod),
            )
            if kind not in kinds and self._add(info):
                kinds.add(kind)
                if (yield from self.explore(candidates, tried, most)):
                    return True
                self._drop(self._brought_by(info))
        return False

    def spare(self) -> Steps[None]:
        """Give back, most important first, each victim that the rest can do without."""
        uids = {info.pod.uid for info in self._taken}
        leaders = set(self._broken.values())
        ordered = sorted(self._taken, key=lambda info: (info not in leaders, victim_order(self._state, info)))
        for count, info in enumerate(ordered, 1):
            goes_along = not uids.isdisjoint(goes_with(info.pod)) or self.goes_with_its_gang(info)
            if info in self._taken and (info in leaders or not goes_along):
                together = self._brought_by(info)
                if self._can_do_without(together):
                    self._drop(together)
                    uids.difference_update(each.pod.uid for each in together)
            if not count % _BETWEEN_PAUSES:
                yield

    def _brought_by(self, info: PodInfo) -> list[PodInfo]:
        if info.pod.uid not in self._state.pods.dependents and not self._taken[info].breaks:
            return [info]
        return [each for each, taken in self._taken.items() if info in (each, taken.goes_with)]


def select(
    round_: Round,
    group: QuotaInfo,
    claimant: PodInfo | None,
    node: str,
    lack: dict[Place, int],
    among: list[PodInfo],
    preempts: bool = False,
) -> Steps[Selection]:
    """Take in order as many as are needed, and then give back those that the later ones have made needless."""
    selection = Selection(round_, group, claimant, node, lack, preempts=preempts)
    yield from selection.take(among)
    yield from selection.spare()
    return selection
