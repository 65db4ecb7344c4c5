"""How many of some pods that do not exist yet would start now. The state is as it was at every pause."""

from __future__ import annotations

import heapq
import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from typing import cast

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
from quota.elastic.model.pod import PodState, QuotaPod
from quota.elastic.model.workload import GangWorkload, Workload
from quota.elastic.nodes.amount_index import NodeSet
from quota.elastic.nodes.packing import EVERY_NODE, DrainedPacker, Places
from quota.elastic.predict.batches import Batch, GangOfBatches, Replicas, Start
from quota.elastic.predict.departures import Departures
from quota.elastic.predict.preemptors import possible_preemptors
from quota.elastic.predict.spill import choose
from quota.elastic.queue.filter import Filter
from quota.elastic.sharing.guarantee import within_min
from quota.elastic.state.flavor_choices import choices
from quota.elastic.state.quota_state import QuotaState
from quota.elastic.state.unmet import passes_flavored_max
from quota.resources import ResourceList
from quota.steps import Steps

_NODES_IN_A_STEP = 256
_Alike = tuple[str, str, ResourceList, bool, tuple[str, ...]]
"""What decides a pod's group and charge."""


def _alike(pod: QuotaPod, flavors: tuple[str, ...] = ()) -> _Alike:
    return pod.quota, pod.namespace, pod.requests, pod.non_preemptible, flavors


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
            dict(each.by_flavor),
            each.stop.flavor_stops,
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
        batch = Batch(pod, given, given.replaced, info.group, flavors=info.flavors)
        if pod.node_name:
            flavors = self._state.pods.flavor_options.of(pod, PodState.BOUND)
            batch.start(given.count, flavors[0] if flavors else None)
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
                options = list(choices(state, workload))
                verdict, flavor_stops = choose(options, self._gang_verdict)
                # It has the lowest of its members' priorities.
                if verdict.rank and (later := self.place(gang.batches[-1], verdict)) > place:
                    return later
                places = verdict.places
                is_guaranteed = places is None and any(
                    self._is_within_min(each)
                    and (not state.knows_nodes or DrainedPacker(state.nodes, each).pack() is not None)
                    for each in options
                )
        if places is None:
            gang.refused = cast("GangWorkload", verdict.choice)
            for each in gang.batches:
                each.is_guaranteed = is_guaranteed and each.is_demand
            gang.stop(
                None if verdict.decision.fits else replace(verdict.decision, gang=gang.key), flavor_stops
            )
            return None
        self._start(gang, workload.topology, places)
        return place

    def _gang_verdict(self, choice: Workload) -> Verdict:
        """With the room that the prediction has left."""
        state, gang = self._state, cast("GangWorkload", choice)
        verdict = admit(state, gang, exact=True, avoid=EVERY_NODE)
        if gang.charge.is_open or not (verdict.decision.fits and state.knows_nodes):
            return verdict
        places = place_gang(state, gang, Ahead(state, gang, verdict.tier), 0, self._room)
        return replace(verdict, places=places, node=places[gang.members[0]] if places else None)

    def _is_within_min(self, choice: Workload) -> bool:
        group, charge = self._state.groups[choice.group], choice.charge
        return within_min(group, charge, self._state.options) and not passes_flavored_max(group, charge)

    def _start(self, gang: GangOfBatches, topology: str, places: Places) -> None:
        started = Counter((member.uid, member.flavor) for member in places)
        for member, node in places.items():
            if node:
                self._room.take(node, member.footprint)
        some_node = next(iter(places.values()))
        gang.times -= 1
        self._tally_later(gang, 0, 1)
        for batch in gang.batches:
            for (uid, flavor), count in started.items():
                if uid == batch.pod.uid:
                    batch.start(count, flavor)
                    batch.kept_to = () if flavor is None else (flavor,)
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
                options = self._choices(batch, workload)
                best, flavor_stops = choose(options, partial(self._pod_verdict, batch, self._asking(batch)))
                choice, verdict = best.choice or workload, best if batch.pod.schedulable else None
                if verdict and verdict.rank and (later := self.place(batch, verdict)) > place:
                    return later
                batch.fits_quota = check_alone(state, workload.info).fits
                batch.is_guaranteed = batch.is_demand and any(map(self._is_within_min, options))
                count = self._admitted(choice, verdict, left)
                refusal = None if verdict is None or verdict.decision.fits else verdict.decision
                lacking = () if refusal or state.knows_nodes else tuple(pool_lacks(state, choice))
                batch.stop = Start(0, refusal, lacking, flavor_stops=flavor_stops)
                if state.knows_nodes:
                    go_on = count > 0 and self._place_on_nodes(batch, choice, verdict, count)
                else:
                    batch.start(count, choice.flavor)
                    go_on = count > 0
        self._tally(batch)
        if batch.started == batch.count:
            batch.stop = Start(0)
        return place if go_on else None

    def _tally(self, batch: Batch) -> None:
        before, batch.tallied = batch.tallied, batch.tally()
        for tally, sign in ((before, -1), (batch.tallied, 1)):
            for flavors, (demand, use) in tally.items():
                total = self._totals.get(key := _alike(batch.pod, flavors), (0, 0))
                self._totals[key] = total[0] + sign * demand, total[1] + sign * use

    def _choices(self, batch: Batch, workload: Workload) -> list[Workload]:
        options = list(choices(self._state, workload))
        return [each for each in options if each.flavor in batch.kept_to] or options

    def _asking(self, batch: Batch) -> Callable[[Workload], Verdict]:
        state = self._state
        if not batch.pod.schedulable:
            fits = state.groups[state.pods.infos[batch.pod.uid].group].fits
            return lambda each: Verdict(fits, node=None if pool_lacks(state, each) else "")
        if self.departures.drop_reservations():
            # The filter would keep the pod off their nodes until the pass had offered those to others.
            return lambda each: admit(state, each, exact=True, is_queued=state.is_waiting(each.info))
        return partial(self._filter.admit, exact=True)

    def _pod_verdict(self, batch: Batch, ask: Callable[[Workload], Verdict], choice: Workload) -> Verdict:
        """With the room that the prediction has left."""
        verdict = ask(choice)
        if not (choice.open_form and verdict.decision.fits and self._state.knows_nodes):
            return verdict
        return replace(verdict, node=next(self._state.nodes.names(self._roomy(batch, choice)), None))

    def _roomy(self, batch: Batch, choice: Workload) -> NodeSet:
        usable = self._state.nodes.usable_by(choice) & batch.among & ~batch.full_nodes
        return self._room.nodes_for(choice.footprint, usable)

    def _post(self, trial: Trial, joining: list[Batch]) -> None:
        state = self._state
        self.departures.post(trial)
        waiting = Counter(_alike(each.pod, each.flavors) for each in joining if each.is_demand)
        for key, (demand, use) in self._totals.items():
            quota, namespace, requests, non_preemptible, flavors = key
            group = state.groups[state.membership.resolve(quota, namespace)[0]]
            charge = state.flavors.charged(Charge(requests.amounts, non_preemptible), requests, flavors)
            trial.add_demand(group, charge, demand - waiting[key])
            trial.add_use(group, charge, use)
        for each in joining:
            trial.add_pod(state.record_for(each.pod))

    def _admitted(self, workload: Workload, first: Verdict | None, most: int) -> int:
        """As many as are in the first one's tier, pass the quota and, where nodes are not known, fit in the pool.

        They stop too where they have used up a flavored min, since the next would then try another flavor first.
        """
        state = self._state
        group, waiting = state.groups[workload.group], workload.in_line
        # A turn keeps its tier, which the pods after it may not have.
        state.reservations.drop(workload.uid)

        order = [each.flavor for each in choices(state, waiting)]

        def is_stopped(started: int) -> bool:
            with Trial(state) as trial:
                trial.add_use(group, workload.charge, started)
                if waiting is not workload:
                    trial.add_demand(group, waiting.charge, -started)
                    trial.add_demand(group, workload.charge, started)
                    if order != [each.flavor for each in choices(state, waiting)]:
                        return True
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
        roomy = self._roomy(batch, workload)
        for _, node in zip(range(_NODES_IN_A_STEP), nodes.names(roomy), strict=False):
            placed = min(count, self._room.count(node, size, ahead.room_on(node)))
            self._room.take(node, size, placed)
            batch.start(placed, workload.flavor)
            if not (count := count - placed):
                return True
            batch.full_nodes |= nodes.only(node)
        return bool(roomy if workload.open_form else roomy & ~batch.full_nodes)
