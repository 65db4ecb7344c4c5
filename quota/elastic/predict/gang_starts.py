"""Starts a gang's minimum in a prediction: all of it, or none."""

from __future__ import annotations

from collections import Counter
from functools import partial
from typing import cast

from msgspec.structs import replace

from quota.elastic.admission.admit import Verdict, admit
from quota.elastic.admission.ahead import Ahead
from quota.elastic.admission.gang_needs import gang_needs
from quota.elastic.admission.gang_room import place_gang
from quota.elastic.admission.trial import Trial
from quota.elastic.model.decision import Decision, Reason
from quota.elastic.model.order import Rank
from quota.elastic.model.workload import GangWorkload, Workload
from quota.elastic.nodes.packing import EVERY_NODE, DrainedPacker, Places
from quota.elastic.predict.batches import Batch, GangOfBatches
from quota.elastic.predict.flavor_choice import choose_flavor
from quota.elastic.predict.prediction import Prediction
from quota.elastic.state.flavor_choices import choices
from quota.steps import Steps


def start_gang(prediction: Prediction, batch: Batch, place: Rank, earlier: Batch | None) -> Rank | None:
    """Start it, unless its place proves to be later than this. Returns the place of what may start next."""
    state, gang = prediction.state, batch.gang
    if gang is None or gang.is_stopped:
        return None
    for info in (state.record_for(each.pod) for each in gang.batches):
        if info.membership_refusal:
            gang.stop(prediction.filter.decide(info).decision)
            return None
    prediction.filter.catch_up(batch.group)
    prediction.removed_pods.catch_up()
    with Trial(state) as trial:
        prediction.apply_to(trial, [earlier] if earlier else [])
        workload = gang.workload(state, trial)
        trial.let_queue_see()
        with prediction.filter.up_to_date(workload):
            prediction.removed_pods.drop_reservations()
            options = list(choices(state, workload))
            verdict, flavor_stops = choose_flavor(options, partial(_gang_verdict, prediction))
            # It has the lowest of its members' priorities.
            if verdict.rank and (later := prediction.place(gang.batches[-1], verdict)) > place:
                return later
            places = verdict.places
            is_guaranteed = places is None and any(
                prediction.is_within_min(each)
                and (not state.knows_nodes or DrainedPacker(state.nodes, each).pack() is not None)
                for each in options
            )
    if places is None:
        gang.refused = cast("GangWorkload", verdict.choice)
        for each in gang.batches:
            each.is_guaranteed = is_guaranteed and each.is_demand
        gang.stop(None if verdict.decision.fits else replace(verdict.decision, gang=gang.key), flavor_stops)
        return None
    _start(prediction, gang, workload.topology, places)
    return place


def _gang_verdict(prediction: Prediction, choice: Workload) -> Verdict:
    """With the room that the prediction has left."""
    state, gang = prediction.state, cast("GangWorkload", choice)
    verdict = admit(state, gang, exact=True, avoid=EVERY_NODE)
    if gang.charge.is_open or not (verdict.decision.fits and state.knows_nodes):
        return verdict
    places = place_gang(state, gang, Ahead(state, gang, verdict.tier), 0, prediction.room)
    return replace(verdict, places=places, node=places[gang.members[0]] if places else None)


def _start(prediction: Prediction, gang: GangOfBatches, topology: str, places: Places) -> None:
    started = Counter((member.uid, member.flavor) for member in places)
    for member, node in places.items():
        if node:
            prediction.room.take(node, member.footprint)
    some_node = next(iter(places.values()))
    gang.times -= 1
    prediction.count_later(gang, 0, 1)
    for batch in gang.batches:
        for (uid, flavor), count in started.items():
            if uid == batch.pod.uid:
                batch.start(count, flavor)
                batch.kept_to = () if flavor is None else (flavor,)
        prediction.recount(batch)
        if not gang.times:
            batch.gang = None
            if topology and some_node:
                batch.among = prediction.state.nodes.domain_of(some_node, topology)
    # The pods that are left over are too few for another gang, as when a ResourceQuota refuses the rest.
    if not gang.times and any(each.given.per_gang and each.started < each.count for each in gang.batches):
        detail = "too few of its pods would exist"
        gang.stop(
            Decision(False, Reason.INCOMPLETE_GANG, gang.batches[0].group, detail=detail, gang=gang.key)
        )
        for batch in gang.batches:
            batch.gang = gang


def needs_of_gangs(prediction: Prediction) -> Steps[dict[str, str]]:
    """By key, a sentence on each gang that lacks quota or room. What it calls free is free in the real state."""
    needs = {}
    for key, gang in prediction.gangs.items():
        kinds = gang.refused.kinds if gang.refused and prediction.state.knows_nodes else ()
        if unaccepted := [
            alike[0].pod for alike in kinds if not prediction.state.nodes.accepting(alike[0].pod)
        ]:
            which = "its pods" if len(unaccepted) == len(kinds) else "some of its pods"
            needs[key], prediction.unaccepted[key] = (
                f"cannot start, as no node accepts {which}",
                unaccepted[0],
            )
            yield
        elif gang.refused:
            needs[key] = (yield from gang_needs(prediction.state, gang.refused)).sentence
            if any(each.started for each in prediction.batches):
                needs[key] += ", before the pods that would start first take their part"
    return needs
