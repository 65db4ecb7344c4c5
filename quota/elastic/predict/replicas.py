"""How many of some pods that do not exist yet would start now. The state is as it was at every pause."""

from __future__ import annotations

import heapq
import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from quota.elastic.admission.admit import Verdict, admit, check_alone
from quota.elastic.admission.ahead import Ahead
from quota.elastic.admission.node_choice import pool_lacks
from quota.elastic.admission.trial import Trial
from quota.elastic.model.charge import Charge
from quota.elastic.model.decision import Decision
from quota.elastic.model.order import Rank, Tier, order_of, rank
from quota.elastic.model.pod import QuotaPod
from quota.elastic.model.workload import Workload
from quota.elastic.nodes.amount_index import NodeSet
from quota.elastic.predict.departures import Departures
from quota.elastic.predict.preemptors import possible_preemptors
from quota.elastic.queue.filter import Filter
from quota.elastic.sharing.limits import within_min
from quota.elastic.state.quota_state import QuotaState
from quota.objects.rollout import Rollout
from quota.resources import ResourceList
from quota.steps import Steps

_NODES_IN_A_STEP = 256
_Alike = tuple[str, str, ResourceList, bool]
"""What decides a pod's group and charge."""


@dataclass(frozen=True, slots=True)
class Replicas:
    pod: QuotaPod
    """It stands for them all. Its UID must be no real pod's; if it is not `schedulable`, no quota is asked."""
    count: int
    rollout: Rollout | None = None
    replaced: Sequence[str] = ()
    """The UIDs of the pods that the rollout removes as these start, in that order."""
    leaving: Sequence[str] = ()
    """The UIDs of pods that go before any pod starts."""
    awaits_old: bool = False
    """Whether its controller creates a pod only once the one that it replaces has gone, and is not just terminating."""


@dataclass(frozen=True, slots=True)
class Start:
    count: int
    refusal: Decision | None = None
    """What the next pod would be told, if it is quota that stops it and not a lack of room."""
    lacking: tuple[str, ...] = ()
    """The resources that the pool lacks for the next pod, where nodes are not known."""
    is_slowed: bool = False
    """Whether some pod of a rollout would wait until an old one has gone."""
    may_preempt: bool = False
    """Whether kube-scheduler may preempt for some pod, rather than let it wait for room."""
    is_guaranteed: bool = False
    """Whether the next pod has a node that accepts it, and is within its group's min."""


@dataclass(eq=False, slots=True)
class _Batch:
    pod: QuotaPod
    given: Replicas
    replaced: Sequence[str]
    """Those that are still there."""
    group: str
    is_demand: bool = False
    started: int = 0
    stop: Start = field(default_factory=lambda: Start(0))
    full_nodes: NodeSet = 0
    is_slowed: bool = False
    fits_quota: bool = False
    """Whether the last pod that was tried would, with nothing reserved."""
    lacked_room: bool = False
    is_guaranteed: bool = False
    tallied: tuple[int, int] = (0, 0)

    @property
    def count(self) -> int:
        """The pods that would have been created by now."""
        most, rollout = self.given.count, self.given.rollout
        return min(most, rollout.most_new(len(self.replaced))) if rollout else most


def _alike(pod: QuotaPod) -> _Alike:
    return pod.quota, pod.namespace, pod.requests, pod.non_preemptible


def predict_starts(state: QuotaState, filter_: Filter, replicas: Sequence[Replicas]) -> Steps[list[Start]]:
    """All become demand at once, and then start in the queue's order. The work does not grow with their number.

    Rollouts go in rounds: when no more can start, each removes the old pods that it may, and all are tried again.
    """
    batches = yield from _play(state, filter_, replicas)
    cramped = [each.lacked_room for each in batches]
    old_ones_go = any(each.leaving or each.replaced for each in replicas)
    suspects = [each.pod for each in batches if each.lacked_room or (old_ones_go and each.started)]
    preemptors = yield from possible_preemptors(state, suspects)
    if preemptors and old_ones_go:
        # A terminating pod keeps its room, and the scheduler preempts rather than wait for it.
        at_once = [Replicas(each.pod, 0 if each.awaits_old else each.count) for each in replicas]
        beside_old = yield from _play(state, filter_, at_once)
        cramped = [before or each.lacked_room for before, each in zip(cramped, beside_old, strict=True)]
    return [
        Start(
            each.started,
            each.stop.refusal,
            each.stop.lacking,
            each.is_slowed,
            lacks and each.pod.uid in preemptors,
            each.is_guaranteed and each.started < each.given.count,
        )
        for each, lacks in zip(batches, cramped, strict=True)
    ]


def _play(state: QuotaState, filter_: Filter, replicas: Sequence[Replicas]) -> Steps[list[_Batch]]:
    yield from state.room.catch_up()
    prediction = _Prediction(state, filter_)
    for number, each in enumerate(replicas):
        prediction.add(replace(each.pod, uid=f"{number:09}-{each.pod.uid}", created=math.inf), each)
        yield from prediction.departures.add(each.leaving)
        yield
    yield from _start_all(state, prediction)
    while (yield from prediction.remove_replaced()):
        yield from _start_all(state, prediction)
    return prediction.batches


def _start_all(state: QuotaState, prediction: _Prediction) -> Steps[None]:
    batches = [each for each in prediction.batches if each.started < each.count]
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


class _Prediction:
    def __init__(self, state: QuotaState, filter_: Filter) -> None:
        self._state, self._filter = state, filter_
        self.batches: list[_Batch] = []
        self._room = state.room.copy()
        """Less what the pods that have started take."""
        self._totals: dict[_Alike, tuple[int, int]] = {}
        """How many pods of all batches are demand, and how many have started."""
        self.departures = Departures(state, self._room)

    def add(self, pod: QuotaPod, given: Replicas) -> None:
        info = self._state.record_for(pod)
        batch = _Batch(pod, given, given.replaced, info.group)
        if pod.node_name:
            batch.started = given.count
            self._room.take(pod.node_name, info.footprint, given.count)
        else:
            with Trial(self._state) as trial:
                trial.add_pod(info)
                batch.is_demand = info.is_demand
        self.batches.append(batch)
        self._tally(batch)

    def remove_replaced(self) -> Steps[bool]:
        """Take off the old pods that rollouts may now do without. Returns whether there were any."""
        leaving: list[str] = []
        for batch in self.batches:
            batch.lacked_room |= batch.fits_quota and batch.started < batch.count
            old, rollout = batch.replaced, batch.given.rollout
            if rollout and (gone := len(old) - rollout.old_kept(len(old), batch.started)):
                batch.is_slowed |= batch.started < batch.count
                batch.replaced = old[gone:]
                leaving += old[:gone]
                self._tally(batch)
            batch.full_nodes = 0
        yield from self.departures.add(leaving)
        return bool(leaving)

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
        self.departures.catch_up()
        with Trial(state) as trial:
            self._post(trial, [batch, earlier] if earlier else [batch])
            workload = Workload.of(state.pods.infos[batch.pod.uid])
            trial.count_as_demand(workload.info)
            trial.let_queue_see()
            with self._filter.up_to_date(workload):
                verdict = self._first_verdict(workload) if batch.pod.schedulable else None
                if verdict and verdict.rank and (later := self.place(batch, verdict)) > place:
                    return later
                batch.fits_quota = check_alone(state, workload.info).fits
                batch.is_guaranteed = batch.is_demand and within_min(
                    state.groups[info.group], info.charge, state.options
                )
                count = self._admitted(workload, verdict, left)
                refusal = None if verdict is None or verdict.decision.fits else verdict.decision
                lacking = () if refusal or state.knows_nodes else tuple(pool_lacks(state, workload))
                batch.stop = Start(0, refusal, lacking)
                if state.knows_nodes:
                    go_on = count > 0 and self._place_on_nodes(batch, workload, verdict, count)
                else:
                    batch.started, go_on = batch.started + count, count > 0
        self._tally(batch)
        if batch.started == batch.count:
            batch.stop = Start(0)
        return place if go_on else None

    def _tally(self, batch: _Batch) -> None:
        key, now = _alike(batch.pod), (batch.count if batch.is_demand else batch.started, batch.started)
        (demand, use), before = self._totals.get(key, (0, 0)), batch.tallied
        self._totals[key], batch.tallied = (demand + now[0] - before[0], use + now[1] - before[1]), now

    def _first_verdict(self, workload: Workload) -> Verdict:
        if self.departures.drop_reservations():
            # The filter would keep the pod off their nodes until the pass had offered those to others.
            return admit(self._state, workload, exact=True, is_queued=self._state.is_waiting(workload.info))
        return self._filter.admit(workload, exact=True)

    def _post(self, trial: Trial, joining: list[_Batch]) -> None:
        state = self._state
        self.departures.post(trial)
        waiting = Counter(_alike(each.pod) for each in joining if each.is_demand)
        for key, (demand, use) in self._totals.items():
            quota, namespace, requests, non_preemptible = key
            group = state.groups[state.membership.resolve(quota, namespace)[0]]
            charge = Charge(requests.amounts, non_preemptible)
            trial.add_demand(group, charge, demand - waiting[key])
            trial.add_use(group, charge, use)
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
