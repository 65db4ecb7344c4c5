"""Starts the lone pods of a batch in a prediction, as many at a time as get the same answer."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable
from functools import partial

from msgspec.structs import replace

from quota.elastic.admission.admit import Verdict, admit, check_alone
from quota.elastic.admission.ahead import Ahead
from quota.elastic.admission.node_choice import pool_lacks
from quota.elastic.admission.trial import Trial
from quota.elastic.model.order import Rank, Tier
from quota.elastic.model.workload import Workload
from quota.elastic.nodes.amount_index import NodeSet
from quota.elastic.predict.batches import Batch, Start
from quota.elastic.predict.flavor_choice import choose_flavor
from quota.elastic.predict.prediction import Prediction
from quota.elastic.state.flavor_choices import choices

_NODES_IN_A_STEP = 256


def start_pods(prediction: Prediction, batch: Batch, place: Rank, earlier: Batch | None) -> Rank | None:
    """Start some, unless their place proves to be later than this. Returns the place of the next, if it may start.

    The next pod of this batch, and that of an `earlier` one of its group, really join the queue meanwhile.
    """
    state, left = prediction.state, batch.count - batch.started
    if not left:
        return None
    info = state.record_for(batch.pod)
    if batch.pod.schedulable and info.membership_refusal:
        batch.stop = Start(0, prediction.filter.decide(info).decision)
        return None
    prediction.filter.catch_up(info.group)
    prediction.removed_pods.catch_up()
    with Trial(state) as trial:
        prediction.apply_to(trial, [batch, earlier] if earlier else [batch])
        workload = Workload.of(state.pods.infos[batch.pod.uid])
        trial.count_as_demand(workload.info)
        trial.let_queue_see()
        with prediction.filter.up_to_date(workload):
            options = _choices(prediction, batch, workload)
            best, flavor_stops = choose_flavor(
                options, partial(_pod_verdict, prediction, batch, _asking(prediction, batch))
            )
            choice, verdict = best.choice or workload, best if batch.pod.schedulable else None
            if verdict and verdict.rank and (later := prediction.place(batch, verdict)) > place:
                return later
            batch.fits_quota = check_alone(state, workload.info).fits
            batch.is_guaranteed = batch.is_demand and any(map(prediction.is_within_min, options))
            count = _admitted(prediction, choice, verdict, left)
            refusal = None if verdict is None or verdict.decision.fits else verdict.decision
            lacking = () if refusal or state.knows_nodes else tuple(pool_lacks(state, choice))
            batch.stop = Start(0, refusal, lacking, flavor_stops=flavor_stops)
            if state.knows_nodes:
                go_on = count > 0 and _place_on_nodes(prediction, batch, choice, verdict, count)
            else:
                batch.start(count, choice.flavor)
                go_on = count > 0
    prediction.recount(batch)
    if batch.started == batch.count:
        batch.stop = Start(0)
    return place if go_on else None


def _choices(prediction: Prediction, batch: Batch, workload: Workload) -> list[Workload]:
    options = list(choices(prediction.state, workload))
    return [each for each in options if each.flavor in batch.kept_to] or options


def _asking(prediction: Prediction, batch: Batch) -> Callable[[Workload], Verdict]:
    state = prediction.state
    if not batch.pod.schedulable:
        fits = state.groups[state.pods.infos[batch.pod.uid].group].fits
        return lambda each: Verdict(fits, node=None if pool_lacks(state, each) else "")
    if prediction.removed_pods.drop_reservations():
        # The filter would keep the pod off their nodes until the pass had offered those to others.
        return lambda each: admit(state, each, exact=True, is_queued=state.is_waiting(each.info))
    return partial(prediction.filter.admit, exact=True)


def _pod_verdict(
    prediction: Prediction, batch: Batch, ask: Callable[[Workload], Verdict], choice: Workload
) -> Verdict:
    """With the room that the prediction has left."""
    verdict = ask(choice)
    if not (choice.open_form and verdict.decision.fits and prediction.state.knows_nodes):
        return verdict
    return replace(verdict, node=next(prediction.state.nodes.names(_roomy(prediction, batch, choice)), None))


def _roomy(prediction: Prediction, batch: Batch, choice: Workload) -> NodeSet:
    usable = prediction.state.nodes.usable_by(choice) & batch.among & ~batch.full_nodes
    return prediction.room.nodes_for(choice.footprint, usable)


def _admitted(prediction: Prediction, workload: Workload, first: Verdict | None, most: int) -> int:
    """As many as are in the first one's tier, pass the quota and, where nodes are not known, fit in the pool.

    They stop too where they have used up a flavored min, since the next would then try another flavor first.
    """
    state = prediction.state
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
        return not (first.decision.fits and verdict.decision.fits and has_room and verdict.tier is first.tier)

    return bisect_left(range(most), True, key=is_stopped)


def _place_on_nodes(
    prediction: Prediction, batch: Batch, workload: Workload, verdict: Verdict | None, count: int
) -> bool:
    """Fill one node after another. Returns whether there are more nodes to try, or more pods to admit."""
    state, nodes, size = prediction.state, prediction.state.nodes, workload.footprint
    ahead = Ahead(state, workload, verdict.tier if verdict else Tier.CRITICAL)
    roomy = _roomy(prediction, batch, workload)
    for _, node in zip(range(_NODES_IN_A_STEP), nodes.names(roomy), strict=False):
        placed = min(count, prediction.room.count(node, size, ahead.room_on(node)))
        prediction.room.take(node, size, placed)
        batch.start(placed, workload.flavor)
        if not (count := count - placed):
            return True
        batch.full_nodes |= nodes.only(node)
    return bool(roomy if workload.open_form else roomy & ~batch.full_nodes)
