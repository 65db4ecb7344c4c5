"""The sentences on flavors."""

from __future__ import annotations

from collections.abc import Iterator

from msgspec.structs import replace

from quota.elastic.explain.findings import Findings, OnFlavor, PodStatus
from quota.elastic.explain.wording.phrases import flavor_names, listed
from quota.elastic.explain.wording.quota import limit_texts
from quota.elastic.model.decision import Decision, Reason


def flavor_lines(found: Findings) -> Iterator[str]:
    noun, its, others = found.noun, flavor_names(found.flavors), listed(found.other_flavors)
    if found.status in (PodStatus.BOUND, PodStatus.HELD, PodStatus.TERMINATING):
        if found.flavors:
            yield f"Flavor: {its}." if any(found.flavors) else "Flavor: none, as no flavor selects its node."
        return
    if found.status is PodStatus.FITS and any(found.flavors):
        yield f"Flavor: the {noun} would start on {its}."
        return
    for each in found.by_flavor:
        if text := _on_flavor(each, noun) if found.flavors else _own_limits(each.decision, noun):
            yield f"Flavor: on {flavor_names(each.flavors)}, {text}."
    if not others:
        if any(found.flavors) and not found.by_flavor:
            yield f"Flavor: the {noun} accepts only {its}."
        return
    verb = "is" if len(found.other_flavors) == 1 else "are"
    if found.by_flavor or not any(found.flavors):
        yield f"Flavor: the {noun} does not accept {others}, which {verb} free in its quota."
    elif found.status is PodStatus.REFUSED:
        yield f"Flavor: the {noun} accepts only {its}. No {its} is free in its quota; {others} {verb}."
    else:
        yield f"Flavor: the {noun} accepts only {its}, which has no room; {others} {verb} free in its quota."


def flavor_remedies(found: Findings) -> Iterator[str]:
    if found.other_flavors:
        where = "" if found.pod.flavor else " in its node selector or affinity"
        yield f"let the {found.noun} accept {' or '.join(found.other_flavors)}{where}"


def fitting_only(found: Findings) -> str:
    """The flavors on which quota admits the pod, if it refuses it on others."""
    fitting = [each for each in found.by_flavor if each.status is not PodStatus.REFUSED]
    names = dict.fromkeys(name for each in fitting for name in each.flavors)
    return flavor_names(tuple(names)) if len(fitting) < len(found.by_flavor) else ""


def _own_limits(decision: Decision, noun: str) -> str:
    """Where the plain resources stop it on every flavor, only what a flavor adds to that is told."""
    own = tuple(each for each in decision.outgrown or decision.shortfalls if "@" in each.resource)
    return "; ".join(
        limit_texts(replace(decision, shortfalls=own, outgrown=own if decision.outgrown else ()), noun)
    )


def _on_flavor(each: OnFlavor, noun: str) -> str:
    if each.status is PodStatus.FITS:
        return f"the {noun} fits its quota and has room"
    if each.decision.reason is Reason.GANG_TOO_LARGE:
        return each.decision.detail
    if each.status is PodStatus.NO_ROOM:
        lack = f"it {each.needs.sentence}" if each.needs else "there is no room for it"
        return f"the {noun} fits its quota, but {lack}"
    return (
        "; ".join(limit_texts(each.decision, noun))
        or f"the room is kept for a pod that is ahead of this {noun}"
    )
