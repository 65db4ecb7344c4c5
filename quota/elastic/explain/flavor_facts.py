"""What stops a pod or gang on each flavor that it accepts, and which other flavors would do."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Collection

from msgspec.structs import replace

from quota.elastic.admission.admit import Verdict, admit
from quota.elastic.admission.gang_needs import gang_needs
from quota.elastic.admission.trial import Trial
from quota.elastic.explain.findings import Findings, OnFlavor, PodStatus
from quota.elastic.model.decision import Reason
from quota.elastic.model.placement import Placement
from quota.elastic.model.workload import GangWorkload, Workload
from quota.elastic.queue.filter import Filter
from quota.elastic.state.flavor_choices import choices
from quota.elastic.state.quota_state import QuotaState
from quota.objects.meta import Labels
from quota.objects.pod import NodeSelector
from quota.steps import Steps

ByChoice = dict[Workload, OnFlavor]
"""The keys are copies of one workload, each on a flavor that it accepts."""


def with_flavors(
    state: QuotaState, filter_: Filter, found: Findings, workload: Workload, waits: bool
) -> Steps[tuple[Findings, ByChoice]]:
    if not state.flavors.by_name:
        return found, {}
    options = yield from _on_each_flavor(state, filter_, workload)
    others = (yield from _flavors_that_would_do(state, workload)) if waits else ()
    return dataclasses.replace(found, by_flavor=tuple(options.values()), other_flavors=others), options


def chosen_form(state: QuotaState, workload: Workload, verdict: Verdict) -> Workload:
    """The workload on the flavor that the verdict is for. That of an admitted gang is for just one member."""
    choice = verdict.choice
    if choice is None or not workload.charge.is_open:
        return workload
    if isinstance(choice, GangWorkload) == isinstance(workload, GangWorkload):
        return choice
    return min(choices(state, workload), key=lambda each: each.flavors != choice.flavors)


def for_choice(found: Findings, choice: Workload, options: ByChoice) -> Findings:
    """Of a gang's mixtures of flavors, only this one is worth telling."""
    kept = {
        it.flavors: it for each, it in options.items() if len(it.flavors) == 1 or each.charge == choice.charge
    }
    found = dataclasses.replace(found, flavors=choice.flavors, by_flavor=tuple(kept.values()))
    if found.gang and found.gang.needs and choice.flavors in kept:
        return dataclasses.replace(
            found, gang=dataclasses.replace(found.gang, needs=kept[choice.flavors].needs)
        )
    return found


def _on_each_flavor(state: QuotaState, filter_: Filter, workload: Workload) -> Steps[ByChoice]:
    """In the order in which the flavors are tried. Empty unless the workload accepts several."""
    found = {}
    for choice in list(choices(state, workload)) if workload.charge.is_open else ():
        if workload.group not in state.groups or workload.info.is_assigned:
            break
        verdict, needs = _verdict(state, filter_, choice), None
        status = PodStatus.NO_ROOM if verdict.node is None else PodStatus.FITS
        if not verdict.decision.fits and verdict.decision.reason is not Reason.GANG_TOO_LARGE:
            status = PodStatus.REFUSED
        if isinstance(choice, GangWorkload):
            needs = yield from gang_needs(state, choice)
        found[choice] = OnFlavor(choice.flavors, status, verdict.decision, needs)
        yield
    return found


def _verdict(state: QuotaState, filter_: Filter, choice: Workload) -> Verdict:
    gang, group = choice if isinstance(choice, GangWorkload) else None, state.groups[choice.group]
    if gang and state.options.in_cluster and (refusal := state.gang_review.workloads.too_large(gang)):
        return Verdict(refusal)
    filter_.catch_up(choice.group)
    with Trial(state) as trial:
        if not choice.info.is_demand:
            trial.add_demand(group, choice.in_line.charge)
        with filter_.up_to_date(choice):
            return admit(state, choice, exact=True) if gang else filter_.admit(choice, exact=True)


def _flavors_that_would_do(state: QuotaState, workload: Workload) -> Steps[tuple[str, ...]]:
    """Those on which it would start now, if it did not select nodes by the labels that define flavors."""
    found, flavors = list[str](), state.flavors
    kinds = workload.kinds if isinstance(workload, GangWorkload) else ()
    firsts = [alike[0] for alike in kinds] or [workload]
    divided = [each for each in firsts if flavors.divided_part(each.pod.requests)]
    if not divided or ((gang := state.gangs.of(workload.pod)) and gang.started):
        return ()
    for flavor in flavors.by_name:
        if any(flavor not in each.info.flavors for each in divided):
            yield
            if (group := state.groups.get(workload.group)) is None or state.flavors is not flavors:
                return ()
            moved = _moved(state, workload, flavor)
            with Trial(state) as trial:
                trial.add_demand(group, workload.charge, -workload.info.is_demand)
                trial.add_demand(group, moved.charge)
                if admit(state, moved).node is not None:
                    found.append(flavor)
    return tuple(found)


def _moved(state: QuotaState, workload: Workload, flavor: str) -> Workload:
    """The same, in its place in the queue, but for this flavor alone."""
    flavors = state.flavors
    if isinstance(workload, GangWorkload):
        members = []
        for alike in workload.kinds:
            first = _moved(state, alike[0], flavor)
            members += [replace(first, order=each.order) for each in alike]
        where = workload.topology, workload.domain
        gang = GangWorkload.of_members(workload.key, members, (), where, -math.inf, workload.joined)
        return replace(gang, order=workload.order)
    pod = workload.pod
    if not flavors.divided_part(pod.requests):
        return workload
    keys = {key for each in flavors.by_name.values() for key in each.node_labels}
    pod = replace(pod, flavor=flavor, placement=pod.placement and _ignoring(pod.placement, keys))
    charge = flavors.charged(workload.charge, pod.requests, (flavor,))
    info = replace(workload.info, pod=pod, flavors=(flavor,), charge=charge, has_unknown_node=False)
    return Workload.of(info, workload.joined)


def _ignoring(placement: Placement, keys: Collection[str]) -> Placement:
    selector = Labels({key: value for key, value in placement.node_selector.items() if key not in keys})
    terms = []
    for term in placement.required.node_selector_terms if placement.required else ():
        kept = tuple(each for each in term.match_expressions if each.key not in keys)
        if term.match_expressions and not (kept or term.match_fields):
            return replace(placement, node_selector=selector, required=None)
        terms.append(replace(term, match_expressions=kept))
    required = placement.required and NodeSelector(node_selector_terms=tuple(terms))
    return replace(placement, node_selector=selector, required=required)
