"""How many of some pods that do not exist yet would start now. The state is as it was at every pause."""

from __future__ import annotations

import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from quota.elastic.admission.admit import Verdict, admit
from quota.elastic.admission.ahead import Ahead
from quota.elastic.admission.node_choice import pool_lacks
from quota.elastic.admission.trial import Trial
from quota.elastic.model.charge import Amounts, footprint
from quota.elastic.model.decision import Decision
from quota.elastic.model.order import Tier, order_of
from quota.elastic.model.pod import QuotaPod, charge_of
from quota.elastic.model.workload import Workload
from quota.elastic.nodes.amount_index import NodeSet
from quota.elastic.queue.filter import Filter
from quota.elastic.state.quota_state import QuotaState
from quota.steps import Steps

_NODES_IN_A_STEP = 256


@dataclass(frozen=True, slots=True)
class Replicas:
    pod: QuotaPod
    """It stands for them all. Its UID must be no real pod's; if it is not `schedulable`, no quota is asked."""
    count: int


@dataclass(frozen=True, slots=True)
class Start:
    count: int
    refusal: Decision | None = None
    """What the next pod would be told, if it is quota that stops it and not a lack of room."""
    lacking: tuple[str, ...] = ()
    """The resources that the pool lacks for the next pod, where nodes are not known."""


@dataclass(eq=False, slots=True)
class _Batch:
    pod: QuotaPod
    count: int
    group: str
    is_demand: bool = False
    started: int = 0
    stop: Start = field(default_factory=lambda: Start(0))
    full_nodes: NodeSet = 0


def predict_starts(state: QuotaState, filter_: Filter, replicas: Sequence[Replicas]) -> Steps[list[Start]]:
    """All become demand at once, and then start in the queue's order. The work does not grow with their number."""
    prediction = _Prediction(state, filter_)
    for number, each in enumerate(replicas):
        prediction.add(replace(each.pod, uid=f"{number:09}-{each.pod.uid}", created=math.inf), each.count)
        yield
    batches, options = prediction.batches, state.options
    tiers = [Tier.WITHIN_MIN] * options.queue + [Tier.WITHIN_RUNTIME] + [Tier.BACKFILL] * options.backfill
    for tier in tiers:
        unfinished: dict[str, _Batch] = {}
        for batch in sorted(batches, key=lambda each: order_of(each.pod)) if options.queue else batches:
            earlier = unfinished.get(batch.group) if options.queue else None
            while not (earlier and tier is Tier.WITHIN_MIN) and prediction.start_some(batch, tier, earlier):
                yield
            if batch.started < batch.count and batch.is_demand:
                unfinished.setdefault(batch.group, batch)
            yield
    return [Start(each.started, each.stop.refusal, each.stop.lacking) for each in batches]


class _Prediction:
    def __init__(self, state: QuotaState, filter_: Filter) -> None:
        self._state, self._filter = state, filter_
        self.batches: list[_Batch] = []
        self._placed: dict[str, Counter[str]] = {}
        """By node: what the pods that have started take of it."""

    def add(self, pod: QuotaPod, count: int) -> None:
        info = self._state.record_for(pod)
        batch = _Batch(pod, count, info.group)
        if pod.node_name:
            batch.started = count
            self._take(pod.node_name, footprint(pod.requests), count)
        else:
            with Trial(self._state) as trial:
                trial.add_pod(info)
                batch.is_demand = info.is_demand
        self.batches.append(batch)

    def start_some(self, batch: _Batch, worst: Tier, earlier: _Batch | None) -> bool:
        """Start some that are in one tier, no later than `worst`. Returns whether more may start.

        The next pod of this batch, and that of an `earlier` one of its group, really join the queue meanwhile.
        """
        state, left = self._state, batch.count - batch.started
        if not left:
            return False
        info = state.record_for(batch.pod)
        if batch.pod.schedulable and info.membership_refusal:
            batch.stop = Start(0, self._filter.decide(info).decision)
            return False
        self._filter.catch_up(info.group)
        with Trial(state) as trial:
            is_blocking = earlier is not None and earlier.pod.priority > batch.pod.priority
            self._post(trial, [batch, earlier] if earlier and is_blocking else [batch])
            workload = Workload.of(state.pods.infos[batch.pod.uid])
            trial.count_as_demand(workload.info)
            trial.let_queue_see()
            with self._filter.up_to_date(workload):
                verdict = self._filter.admit(workload, exact=True) if batch.pod.schedulable else None
                count = (
                    self._admitted(workload, verdict, left) if verdict is None or verdict.tier <= worst else 0
                )
                batch.stop = Start(0, None if verdict is None or verdict.decision.fits else verdict.decision)
                if not state.knows_nodes:
                    lacking = () if batch.stop.refusal else pool_lacks(state, workload)
                    batch.stop, batch.started = (
                        Start(0, batch.stop.refusal, tuple(lacking)),
                        batch.started + count,
                    )
                    go_on = count > 0
                else:
                    go_on = count > 0 and self._place(batch, workload, verdict, count)
        if batch.started == batch.count:
            batch.stop = Start(0)
        return go_on

    def _post(self, trial: Trial, joining: list[_Batch]) -> None:
        state = self._state
        for each in self.batches:
            group = state.groups[state.membership.resolve(each.pod.quota, each.pod.namespace)[0]]
            demand = each.count - (each in joining) if each.is_demand else each.started
            trial.add_demand(group, charge_of(each.pod), demand)
            trial.add_use(group, charge_of(each.pod), each.started)
        for each in joining:
            trial.add_pod(state.record_for(each.pod))

    def _admitted(self, workload: Workload, first: Verdict | None, most: int) -> int:
        """As many as are in the first one's tier, pass the quota and, where nodes are not known, fit in the pool."""
        state = self._state

        def is_stopped(started: int) -> bool:
            with Trial(state) as trial:
                trial.add_use(state.groups[workload.group], workload.charge, started)
                if first is None:
                    return not state.knows_nodes and bool(pool_lacks(state, workload))
                verdict = admit(state, workload)
            has_room = state.knows_nodes or verdict.node is not None
            return not (
                first.decision.fits and verdict.decision.fits and has_room and verdict.tier is first.tier
            )

        return bisect_left(range(most), True, key=is_stopped)

    def _place(self, batch: _Batch, workload: Workload, verdict: Verdict | None, count: int) -> bool:
        """Fill one node after another. Returns whether there are more nodes to try, or more pods to admit."""
        state, nodes, size = self._state, self._state.nodes, workload.footprint
        ahead = Ahead(state, workload, verdict.tier if verdict else Tier.CRITICAL)
        roomy = state.room.nodes_for(size, nodes.usable_by(workload) & ~batch.full_nodes)
        for _, node in zip(range(_NODES_IN_A_STEP), nodes.names(roomy), strict=False):
            beside = Counter(ahead.room_on(node)) + self._placed.get(node, Counter())
            placed = min(count, state.room.count(node, size, beside))
            self._take(node, size, placed)
            batch.started, count = batch.started + placed, count - placed
            if not count:
                return True
            batch.full_nodes |= nodes.only(node)
        return bool(roomy & ~batch.full_nodes)

    def _take(self, node: str, size: Amounts, times: int) -> None:
        self._placed.setdefault(node, Counter()).update(
            {name: amount * times for name, amount in size.items()}
        )
