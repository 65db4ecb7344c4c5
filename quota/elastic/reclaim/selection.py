"""The ways to grow a set of victims until it makes up for a lack, and to trim it afterwards."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import partial

from quota.elastic.model.pod import PodInfo, workload_of
from quota.elastic.reclaim.victim_order import victim_order
from quota.elastic.reclaim.victims import VictimSet
from quota.steps import Steps

_BETWEEN_PAUSES = 64


class Selection(VictimSet):
    """The order matters, since each pod is judged after the earlier ones.

    Say the claimant lacks 4 GPUs on a node where group a, which is 2 over its runtime, has pods of 1 and 3. Taking the
    3 first would leave a within its runtime and the 1 safe. Taking the 1 first leaves a over, so both may go.
    """

    def take(self, candidates: Iterable[PodInfo], on_node: bool = False) -> Steps[None]:
        """Take, in order, each that may be taken and helps, until nothing lacks; or nothing on the node."""
        unmet = self.unmet(on_node)
        for count, info in enumerate(candidates, 1):
            if not unmet:
                return
            if not count % _BETWEEN_PAUSES:
                yield
            if self._add(info, unmet):
                unmet = self.unmet(on_node)

    def explore(
        self, candidates: Sequence[PodInfo], tried: set[frozenset[PodInfo]], most: int
    ) -> Steps[bool]:
        """Try the candidates in every order, until nothing lacks or `most` sets of them have been tried.

        Order matters because a group can lose pods only while it borrows.
        """
        if not (unmet := self.unmet()):
            return True
        if len(tried) >= most or (taken := frozenset(self._taken)) in tried:
            return False
        tried.add(taken)
        kinds = set()
        for info in candidates:
            yield
            pod = info.pod
            dependents = self._state.pods.dependents
            owns = [each for each in (pod.uid, workload_of(pod)) if each in dependents]
            kind = (
                info.group,
                pod.requests,
                pod.node_name == self.node,
                info.ties,
                pod.uid in dependents,
                *owns,
                *self._round.budgets(pod),
            )
            if kind not in kinds and self._add(info, unmet):
                kinds.add(kind)
                if (yield from self.explore(candidates, tried, most)):
                    return True
                self._drop(self._brought_by(info))
        return False

    def spare(self) -> Steps[None]:
        """Give back, most important first, each victim that the rest can do without."""
        uids = {info.pod.uid for info in self._taken}
        for count, info in enumerate(sorted(self._taken, key=partial(victim_order, self._state)), 1):
            if info in self._taken and not (info.pod.owner and workload_of(info.pod) in uids):
                together = self._brought_by(info)
                if all(
                    short + sum([self._taken[each].gives.get(place, 0) for each in together]) <= 0
                    for place, short in self.short.items()
                    if any(place in self._taken[each].gives for each in together)
                ):
                    self._drop(together)
                    uids.difference_update(each.pod.uid for each in together)
            if not count % _BETWEEN_PAUSES:
                yield

    def _brought_by(self, info: PodInfo) -> list[PodInfo]:
        if info.pod.uid not in self._state.pods.dependents:
            return [info]
        return [each for each, taken in self._taken.items() if info in (each, taken.goes_with)]
