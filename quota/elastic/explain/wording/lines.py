"""An explanation's headline, and the order of the lines under it."""

from __future__ import annotations

from collections.abc import Iterator

from quota.elastic.explain.findings import (
    Findings,
    PodStatus,
    Route,
)
from quota.elastic.explain.wording.flavors import fitting_only, flavor_lines
from quota.elastic.explain.wording.gangs import gang_lines
from quota.elastic.explain.wording.nodes import node_lines
from quota.elastic.explain.wording.phrases import listed
from quota.elastic.explain.wording.queue import queue_lines
from quota.elastic.explain.wording.quota import limit_texts, share_lines
from quota.elastic.explain.wording.reclaim import reclaim_text, steps_to_evict
from quota.elastic.explain.wording.remedies import remedy_lines
from quota.elastic.model.decision import Reason
from quota.elastic.specs.pauses import pause_text

_HEADLINES = {
    PodStatus.BOUND: "is bound to node {node}",
    PodStatus.HELD: "has passed quota, which is held for it until the scheduler binds it",
    PodStatus.FINISHED: "has finished, and uses no quota",
    PodStatus.TERMINATING: "is being deleted",
    PodStatus.GATED: "waits for its scheduling gates to be removed",
    PodStatus.OTHER_SCHEDULER: "is left to scheduler {scheduler}, which this server does not serve",
    PodStatus.LARGER_THAN_NODES: "is larger than every node in service: it asks for {requests}",
    PodStatus.NO_NODE_ACCEPTS: "cannot start, because no node accepts it",
    PodStatus.NO_ROOM: "fits its quota, but no node has room for it",
    PodStatus.FITS: "fits its quota. If it stays pending, see the scheduler's events for it",
}
_IN_GATE_MODE = _HEADLINES | {
    PodStatus.HELD: "has been released to scheduler {scheduler}, and holds its quota. "
    "If it stays pending, see its events; if it has none, check that this scheduler runs",
    PodStatus.GATED: "waits for other scheduling gates, and joins the queue once only fairweir's is left",
    PodStatus.OTHER_SCHEDULER: "was not created with fairweir's gate, so it counts only once it is bound",
    PodStatus.FITS: "fits its quota",
}
_ROUTES = {
    Route.LABEL: "which the pod names",
    Route.NAMESPACE_NAME: "which is named after the pod's namespace",
    Route.NAMESPACE_CLAIM: "which claims namespace {namespace}",
    Route.UNCLAIMED: "as the pod names no group and none claims its namespace",
    Route.UNKNOWN_LABEL: "as the group that the pod names, {label}, does not exist",
    Route.FORBIDDEN_LABEL: "as namespace {namespace} may not use the group that the pod names, {label}",
}


def headline(found: Findings) -> str:
    pod, decision = found.pod, found.decision
    if found.status is PodStatus.REFUSED:
        return f"{pod.key} is refused: {decision.message}."
    if found.gang and found.gang.needs and found.status is PodStatus.NO_ROOM:
        return f"{pod.key} waits with gang {found.gang.key}, which {found.gang.needs.sentence}."
    if found.status is PodStatus.NO_ROOM and (flavors := fitting_only(found)):
        return f"{pod.key} fits its quota only on {flavors}, where no node has room for it."
    text = (_IN_GATE_MODE if found.in_gate_mode else _HEADLINES)[found.status].format(
        node=pod.node_name, scheduler=found.scheduler, requests=pod.requests
    )
    return f"{pod.key} {text}."


def details(
    found: Findings, reclaim_mode: str, shadow: bool, paused_by: str = "", in_cluster: bool = True
) -> Iterator[str]:
    """The lines under the headline. `reclaim_mode` is `on`, `dry-run` or `off`."""
    pod, decision, noun = found.pod, found.decision, found.noun
    pause = paused_by and pause_text(paused_by)
    is_paused = bool(pause) and reclaim_mode == "on"
    route = _ROUTES[found.route].format(namespace=pod.namespace, label=pod.quota)
    yield f"Group: {' > '.join(found.path)}, {route}."
    yield from gang_lines(found, pause if in_cluster and not shadow else "this server evicts nothing")
    if found.guaranteed_by:
        only = f" for {listed(found.guaranteed_for)}" if found.guaranteed_for else ""
        yield f"Min: the {noun} is within {found.guaranteed_by}'s effective min{only}."
    yield from flavor_lines(found)
    if found.status is PodStatus.REFUSED:
        if not (found.by_flavor and found.flavors):
            yield from (f"Limit: {each}." for each in limit_texts(decision, noun))
    elif decision.reason in (Reason.GANG_NO_ROOM, Reason.GANG_TOO_LARGE):
        if found.queue is None:
            yield f"Room: {decision.detail}."
    elif decision.reason is not Reason.FITS:
        yield f"Quota: {decision.message}."
    elif found.status in (PodStatus.GATED, PodStatus.OTHER_SCHEDULER, PodStatus.LARGER_THAN_NODES):
        yield "Quota: it is not the cause, and would admit the pod now."
    yield from share_lines(found)
    yield from node_lines(found)
    yield from remedy_lines(found, steps_to_evict(reclaim_mode, shadow, paused_by, in_cluster))
    if found.queue:
        yield from queue_lines(found.queue, found.path[-1], noun)
    if found.expected_start:
        yield f"Start: {found.expected_start.sentence(found.now)}."
    if found.reclaim:
        yield f"Reclaim: {reclaim_text(found.reclaim, 'paused' if is_paused else reclaim_mode, noun)}."
    if found.doubt and reclaim_mode != "off":
        yield f"Reclaim: nothing is evicted for this {noun} while {found.doubt}."
    if is_paused and found.reclaim:
        yield f"Paused: nothing is evicted while {pause}."
    if shadow and not decision.fits:
        yield "Shadow: this server only reports refusals, and lets the pod through."
