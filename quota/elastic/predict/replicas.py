"""How many of some pods that do not exist yet would start now. The state is as it was at every pause."""

from __future__ import annotations

import heapq
import math
from collections.abc import Sequence

from msgspec.structs import replace

from quota.elastic.model.order import order_of
from quota.elastic.predict.batches import Batch, Replicas, Start
from quota.elastic.predict.gang_starts import needs_of_gangs, start_gang
from quota.elastic.predict.pod_starts import start_pods
from quota.elastic.predict.prediction import Prediction
from quota.elastic.predict.preemptors import possible_preemptors
from quota.elastic.queue.filter import Filter
from quota.elastic.state.quota_state import QuotaState
from quota.steps import Steps


def predict_starts(state: QuotaState, filter_: Filter, replicas: Sequence[Replicas]) -> Steps[list[Start]]:
    """All become demand at once, and then start in the queue's order. The work does not grow with their number.

    Rollouts go in rounds: when no more can start, each removes the old pods that it may, and all are tried again.
    """
    prediction = yield from _predict(state, filter_, replicas)
    batches, needs = prediction.batches, (yield from needs_of_gangs(prediction))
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
        beside_old = (yield from _predict(state, filter_, at_once)).batches
        cramped = [before or each.lacked_room for before, each in zip(cramped, beside_old, strict=True)]
    return [
        Start(
            count=each.started,
            refusal=each.stop.refusal,
            lacking=each.stop.lacking,
            is_slowed=each.is_slowed,
            may_preempt=lacks and each.pod.uid in preemptors,
            is_guaranteed=each.is_guaranteed and each.started < each.given.count,
            gang=each.stop.gang,
            needs=needs.get(each.stop.gang, ""),
            unchecked=each.unchecked,
            unaccepted=prediction.unaccepted.get(each.stop.gang),
            by_flavor=dict(each.by_flavor),
            flavor_stops=each.stop.flavor_stops,
        )
        for each, lacks in zip(batches, cramped, strict=True)
    ]


def _predict(state: QuotaState, filter_: Filter, replicas: Sequence[Replicas]) -> Steps[Prediction]:
    yield from state.room.catch_up()
    prediction = Prediction(state, filter_)
    for number, each in enumerate(replicas):
        prediction.add(replace(each.pod, uid=f"{number:09}-{each.pod.uid}", created=math.inf), each)
        yield from prediction.removed_pods.add(each.leaving)
        yield
    yield from prediction.form_gangs()
    yield from _start_all(prediction)
    while (yield from prediction.remove_replaced()):
        yield from _start_all(prediction)
    return prediction


def _start_all(prediction: Prediction) -> Steps[None]:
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
        if earlier is None and batch.is_demand and prediction.state.options.queue and not batch.gang:
            first_waiting[batch.group] = batch
        start = start_gang if batch.gang else start_pods
        if next_place := start(prediction, batch, place, earlier):
            heapq.heappush(heap, (next_place, number))
        yield
