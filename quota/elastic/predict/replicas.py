"""How many of some pods that do not exist yet would start now. The state is as it was at every pause."""

from __future__ import annotations

import heapq
import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from quota.elastic.admission.admit import Verdict, admit
from quota.elastic.admission.ahead import Ahead
from quota.elastic.admission.node_choice import pool_lacks
from quota.elastic.admission.trial import Trial
from quota.elastic.model.decision import Decision
from quota.elastic.model.order import Rank, Tier, order_of, rank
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
    yield from state.room.catch_up()
    prediction = _Prediction(state, filter_)
    for number, each in enumerate(replicas):
        prediction.add(replace(each.pod, uid=f"{number:09}-{each.pod.uid}", created=math.inf), each.count)
        yield
    batches = prediction.batches
    # A batch's place is known only once it is tried, so each starts with the best that it could have.
    heap = [(prediction.place(batch, None), number) for number, batch in enumerate(batches)]
    heapq.heapify(heap)
    first_waiting: dict[str, _Batch] = {}
    while heap:
        place, number = heapq.heappop(heap)
        batch = batches[number]
        earlier = first_waiting.get(batch.group)
        if earlier and (earlier.started == earlier.count or order_of(batch.pod) <= order_of(earlier.pod)):
            earlier = None
        if earlier is None and batch.is_demand and state.options.queue:
            first_waiting[batch.group] = batch
        if next_place := prediction.start_some(batch, place, earlier):
            heapq.heappush(heap, (next_place, number))
        yield
    return [Start(each.started, each.stop.refusal, each.stop.lacking) for each in batches]


class _Prediction:
    def __init__(self, state: QuotaState, filter_: Filter) -> None:
        self._state, self._filter = state, filter_
        self.batches: list[_Batch] = []
        self._room = state.room.copy()
        """Less what the pods that have started take."""

    def add(self, pod: QuotaPod, count: int) -> None:
        info = self._state.record_for(pod)
        batch = _Batch(pod, count, info.group)
        if pod.node_name:
            batch.started = count
            self._room.take(pod.node_name, info.footprint, count)
        else:
            with Trial(self._state) as trial:
                trial.add_pod(info)
                batch.is_demand = info.is_demand
        self.batches.append(batch)

    def place(self, batch: _Batch, verdict: Verdict | None) -> Rank:
        """Its rank in the queue. Where no order is enforced they go as they were given, and backfill last."""
        tier = verdict.tier if verdict else Tier.CRITICAL
        if self._state.options.queue:
            return rank(tier, order_of(batch.pod))
        return rank(Tier.BACKFILL if tier.backfills else Tier.CRITICAL, (0, 0, batch.pod.uid))

    def start_some(self, batch: _Batch, place: Rank, earlier: _Batch | None) -> Rank | None:
        """Start some, unless their place proves to be later than this. Returns the place of the next, if it may start.

        The next pod of this batch, and that of an `earlier` one of its group, really join the queue meanwhile.
        """
        state, left = self._state, batch.count - batch.started
        if not left:
            return None
        info = state.record_for(batch.pod)
        if batch.pod.schedulable and info.membership_refusal:
            batch.stop = Start(0, self._filter.decide(info).decision)
            return None
        self._filter.catch_up(info.group)
        with Trial(state) as trial:
            self._post(trial, [batch, earlier] if earlier else [batch])
            workload = Workload.of(state.pods.infos[batch.pod.uid])
            trial.count_as_demand(workload.info)
            trial.let_queue_see()
            with self._filter.up_to_date(workload):
                verdict = self._filter.admit(workload, exact=True) if batch.pod.schedulable else None
                if verdict and verdict.rank and (later := self.place(batch, verdict)) > place:
                    return later
                count = self._admitted(workload, verdict, left)
                refusal = None if verdict is None or verdict.decision.fits else verdict.decision
                lacking = () if refusal or state.knows_nodes else tuple(pool_lacks(state, workload))
                batch.stop = Start(0, refusal, lacking)
                if state.knows_nodes:
                    go_on = count > 0 and self._place_on_nodes(batch, workload, verdict, count)
                else:
                    batch.started, go_on = batch.started + count, count > 0
        if batch.started == batch.count:
            batch.stop = Start(0)
        return place if go_on else None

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
        # A turn keeps its tier, which the pods after it may not have.
        state.reservations.drop(workload.uid)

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

    def _place_on_nodes(self, batch: _Batch, workload: Workload, verdict: Verdict | None, count: int) -> bool:
        """Fill one node after another. Returns whether there are more nodes to try, or more pods to admit."""
        state, nodes, size = self._state, self._state.nodes, workload.footprint
        ahead = Ahead(state, workload, verdict.tier if verdict else Tier.CRITICAL)
        roomy = self._room.nodes_for(size, nodes.usable_by(workload) & ~batch.full_nodes)
        for _, node in zip(range(_NODES_IN_A_STEP), nodes.names(roomy), strict=False):
            placed = min(count, self._room.count(node, size, ahead.room_on(node)))
            self._room.take(node, size, placed)
            batch.started, count = batch.started + placed, count - placed
            if not count:
                return True
            batch.full_nodes |= nodes.only(node)
        return bool(roomy & ~batch.full_nodes)
