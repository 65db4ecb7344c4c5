"""How many of some pods that do not exist yet would start now. The state is as it was at every pause."""

from __future__ import annotations

import heapq
import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence

from msgspec.structs import replace

from quota.elastic.admission.admit import Verdict, admit, check_alone
from quota.elastic.admission.ahead import Ahead
from quota.elastic.admission.gang_needs import gang_needs
from quota.elastic.admission.gang_room import place_gang
from quota.elastic.admission.node_choice import pool_lacks
from quota.elastic.admission.trial import Trial
from quota.elastic.model.charge import Charge
from quota.elastic.model.decision import Decision, Reason
from quota.elastic.model.order import Rank, Tier, order_of, rank
from quota.elastic.model.pod import QuotaPod
from quota.elastic.model.workload import Workload
from quota.elastic.nodes.packing import EVERY_NODE, DrainedPacker, Places
from quota.elastic.predict.batches import Batch, GangOfBatches, Replicas, Start
from quota.elastic.predict.departures import Departures
from quota.elastic.predict.preemptors import possible_preemptors
from quota.elastic.queue.filter import Filter
from quota.elastic.sharing.limits import within_min
from quota.elastic.state.quota_state import QuotaState
from quota.resources import ResourceList
from quota.steps import Steps

_NODES_IN_A_STEP = 256
_Alike = tuple[str, str, ResourceList, bool]
"""What decides a pod's group and charge."""


def _alike(pod: QuotaPod) -> _Alike:
    return pod.quota, pod.namespace, pod.requests, pod.non_preemptible


def predict_starts(state: QuotaState, filter_: Filter, replicas: Sequence[Replicas]) -> Steps[list[Start]]:
    """All become demand at once, and then start in the queue's order. The work does not grow with their number.

    Rollouts go in rounds: when no more can start, each removes the old pods that it may, and all are tried again.
    """
    prediction = yield from _play(state, filter_, replicas)
    batches, needs = prediction.batches, (yield from prediction.needs_of_gangs())
    cramped = [each.lacked_room for each in batches]
    old_ones_go = any(each.leaving or each.replaced for each in replicas)
    suspects = [each.pod for each in batches if each.lacked_room or (old_ones_go and each.started)]
    preemptors = yield from possible_preemptors(state, suspects)
    if preemptors and old_ones_go:
        # A terminating pod keeps its room, and the scheduler preempts rather than wait for it.
        at_once = [
            Replicas(each.pod, 0 if each.awaits_old else each.count, per_gang=each.per_gang)
            for each in replicas
        ]
        beside_old = (yield from _play(state, filter_, at_once)).batches
        cramped = [before or each.lacked_room for before, each in zip(cramped, beside_old, strict=True)]
    return [
        Start(
            each.started,
            each.stop.refusal,
            each.stop.lacking,
            each.is_slowed,
            lacks and each.pod.uid in preemptors,
            each.is_guaranteed and each.started < each.given.count,
            each.stop.gang,
            needs.get(each.stop.gang, ""),
            each.unchecked,
            prediction.unaccepted.get(each.stop.gang),
        )
        for each, lacks in zip(batches, cramped, strict=True)
    ]


def _play(state: QuotaState, filter_: Filter, replicas: Sequence[Replicas]) -> Steps[_Prediction]:
    yield from state.room.catch_up()
    prediction = _Prediction(state, filter_)
    for number, each in enumerate(replicas):
        prediction.add(replace(each.pod, uid=f"{number:09}-{each.pod.uid}", created=math.inf), each)
        yield from prediction.departures.add(each.leaving)
        yield
    yield from prediction.form_gangs()
    yield from _start_all(state, prediction)
    while (yield from prediction.remove_replaced()):
        yield from _start_all(state, prediction)
    return prediction


def _start_all(state: QuotaState, prediction: _Prediction) -> Steps[None]:
    batches = [each for each in prediction.batches if each.started < each.count]
    # A batch's place is known only once it is tried, so each starts with the best that it could have.
    heap = [(prediction.place(batch, None), number) for number, batch in enumerate(batches)]
    heapq.heapify(heap)
    first_waiting: dict[str, Batch] = {}
    while heap:
        place, number = heapq.heappop(heap)
        batch = batches[number]
        earlier = first_waiting.get(batch.group)
        if earlier and (earlier.started == earlier.count or order_of(batch.pod) <= order_of(earlier.pod)):
            earlier = None
        if earlier is None and batch.is_demand and state.options.queue and not batch.gang:
            first_waiting[batch.group] = batch
        start = prediction.start_gang if batch.gang else prediction.start_some
        if next_place := start(batch, place, earlier):
            heapq.heappush(heap, (next_place, number))
        yield


class _Prediction:
    def __init__(self, state: QuotaState, filter_: Filter) -> None:
        self._state, self._filter = state, filter_
        self.batches: list[Batch] = []
        self._room = state.room.copy()
        """Less what the pods that have started take."""
        self._totals: dict[_Alike, tuple[int, int]] = {}
        """How many pods of all batches are demand, and how many have started."""
        self._gangs: dict[str, GangOfBatches] = {}
        self.unaccepted: dict[str, QuotaPod] = {}
        """By the key of its gang: a member that no node accepts."""
        self.departures = Departures(state, self._room)

    def add(self, pod: QuotaPod, given: Replicas) -> None:
        """Its gang is left off the pod, since no gang is reviewed inside a trial."""
        pod = replace(pod, gang=None)
        info = self._state.record_for(pod)
        batch = Batch(pod, given, given.replaced, info.group)
        if pod.node_name:
            batch.started = given.count
            self._room.take(pod.node_name, info.footprint, given.count)
        else:
            with Trial(self._state) as trial:
                trial.add_pod(info)
                batch.is_demand = info.is_demand
        self.batches.append(batch)
        self._tally(batch)
        if given.pod.gang and given.count and not pod.node_name:
            key = given.pod.gang.key(pod.namespace)
            self._gangs.setdefault(key, GangOfBatches(key, [])).batches.append(batch)

    def form_gangs(self) -> Steps[None]:
        yield from self._state.gang_review.catch_up()
        for gang in self._gangs.values():
            gang.form(self._state.gangs.by_key.get(gang.key))
            self._tally_later(gang, gang.times, 0)
            yield

    def start_gang(self, batch: Batch, place: Rank, earlier: Batch | None) -> Rank | None:
        """As `start_some` does, for the minimum of the batch's gang: all of it, or none."""
        state, gang = self._state, batch.gang
        if gang is None or gang.is_stopped:
            return None
        for info in (state.record_for(each.pod) for each in gang.batches):
            if info.membership_refusal:
                gang.stop(self._filter.decide(info).decision)
                return None
        self._filter.catch_up(batch.group)
        self.departures.catch_up()
        with Trial(state) as trial:
            self._post(trial, [earlier] if earlier else [])
            workload = gang.workload(state, trial)
            trial.let_queue_see()
            with self._filter.up_to_date(workload):
                self.departures.drop_reservations()
                verdict = admit(state, workload, exact=True, avoid=EVERY_NODE)
                # It has the lowest of its members' priorities.
                if verdict.rank and (later := self.place(gang.batches[-1], verdict)) > place:
                    return later
                places, group = verdict.places, state.groups[workload.group]
                is_guaranteed = within_min(group, workload.charge, state.options)
                if verdict.decision.fits and state.knows_nodes:
                    places = place_gang(state, workload, Ahead(state, workload, verdict.tier), 0, self._room)
                if places is None and is_guaranteed and state.knows_nodes:
                    is_guaranteed = DrainedPacker(state.nodes, workload).pack() is not None
        if places is None:
            gang.refused = workload
            for each in gang.batches:
                each.is_guaranteed = is_guaranteed and each.is_demand
            gang.stop(None if verdict.decision.fits else replace(verdict.decision, gang=gang.key))
            return None
        self._start(gang, workload.topology, places)
        return place

    def _start(self, gang: GangOfBatches, topology: str, places: Places) -> None:
        for member, node in places.items():
            if node:
                self._room.take(node, member.footprint)
        some_node = next(iter(places.values()))
        gang.times -= 1
        self._tally_later(gang, 0, 1)
        for batch, count in zip(gang.batches, gang.needed, strict=True):
            batch.started += count
            self._tally(batch)
            if not gang.times:
                batch.gang = None
                if topology and some_node:
                    batch.among = self._state.nodes.domain_of(some_node, topology)
        # What the API server would accept of one more gang is too little.
        if not gang.times and any(each.given.per_gang and each.started < each.count for each in gang.batches):
            detail = "too few of its pods would exist"
            gang.stop(
                Decision(False, Reason.INCOMPLETE_GANG, gang.batches[0].group, detail=detail, gang=gang.key)
            )
            for batch in gang.batches:
                batch.gang = gang

    def _tally_later(self, gang: GangOfBatches, demand: int, use: int) -> None:
        if gang.later:
            key = _alike(replace(gang.batches[0].pod, requests=gang.later))
            before = self._totals.get(key, (0, 0))
            self._totals[key] = before[0] + demand, before[1] + use

    def needs_of_gangs(self) -> Steps[dict[str, str]]:
        """By key, for those that lack quota or room. What is free is as of now."""
        needs = {}
        for key, gang in self._gangs.items():
            kinds = gang.refused.kinds if gang.refused and self._state.knows_nodes else ()
            if unaccepted := [
                alike[0].pod for alike in kinds if not self._state.nodes.accepting(alike[0].pod)
            ]:
                which = "its pods" if len(unaccepted) == len(kinds) else "some of its pods"
                needs[key], self.unaccepted[key] = f"cannot start, as no node accepts {which}", unaccepted[0]
                yield
            elif gang.refused:
                needs[key] = (yield from gang_needs(self._state, gang.refused)).sentence
                if any(each.started for each in self.batches):
                    needs[key] += ", before the pods that would start first"
        return needs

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

    def place(self, batch: Batch, verdict: Verdict | None) -> Rank:
        """Its rank in the queue. Where no order is enforced they go as they were given, and backfill last."""
        tier = verdict.tier if verdict else Tier.CRITICAL
        if self._state.options.queue:
            return rank(tier, order_of(batch.pod))
        return rank(Tier.BACKFILL if tier.backfills else Tier.CRITICAL, (0, 0, batch.pod.uid))

    def start_some(self, batch: Batch, place: Rank, earlier: Batch | None) -> Rank | None:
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

    def _tally(self, batch: Batch) -> None:
        key, now = _alike(batch.pod), (batch.count if batch.is_demand else batch.started, batch.started)
        (demand, use), before = self._totals.get(key, (0, 0)), batch.tallied
        self._totals[key], batch.tallied = (demand + now[0] - before[0], use + now[1] - before[1]), now

    def _first_verdict(self, workload: Workload) -> Verdict:
        if self.departures.drop_reservations():
            # The filter would keep the pod off their nodes until the pass had offered those to others.
            return admit(self._state, workload, exact=True, is_queued=self._state.is_waiting(workload.info))
        return self._filter.admit(workload, exact=True)

    def _post(self, trial: Trial, joining: list[Batch]) -> None:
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

    def _place_on_nodes(self, batch: Batch, workload: Workload, verdict: Verdict | None, count: int) -> bool:
        """Fill one node after another. Returns whether there are more nodes to try, or more pods to admit."""
        state, nodes, size = self._state, self._state.nodes, workload.footprint
        ahead = Ahead(state, workload, verdict.tier if verdict else Tier.CRITICAL)
        roomy = self._room.nodes_for(size, nodes.usable_by(workload) & batch.among & ~batch.full_nodes)
        for _, node in zip(range(_NODES_IN_A_STEP), nodes.names(roomy), strict=False):
            placed = min(count, self._room.count(node, size, ahead.room_on(node)))
            self._room.take(node, size, placed)
            batch.started, count = batch.started + placed, count - placed
            if not count:
                return True
            batch.full_nodes |= nodes.only(node)
        return bool(roomy & ~batch.full_nodes)
