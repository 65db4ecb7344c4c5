"""All that the page shows at one moment. Its shape is private to the page, and may change in any release."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from quota.elastic import QuotaPod
from quota.elastic.engine import BUILT_IN, Cause, pause_text
from server.files.errors import one_line
from server.service.explain import reclaim_mode
from server.service.journal import Eviction, Refusal
from server.service.settings import ReclaimMode
from server.service.slices import run_sliced
from server.service.state import State
from server.service.waiting_counts import count_by_group
from server.web.group_view import group_view
from server.web.outline import Outline
from server.web.query import Query
from server.web.tree_view import tree_view
from server.web.unbound import unbound_pods
from server.web.waiting_view import waiting_view

T = TypeVar("T")

_RECENT = 20
_CAUSES = {
    Cause.BORROWED: "Its group was over its runtime",
    Cause.PREEMPTED: "It has the lower priority",
    Cause.OVER_MAX: "Its group was over its max",
    Cause.PARTIAL_GANG: "It stayed partly bound",
    Cause.NOT_BOUND: "It was released, and stayed unbound",
}


async def view(state: State, query: Query) -> dict[str, Any]:
    shown: dict[str, Any] = {"banners": list(_banners(state)), "now": time.time()}
    if state.unready():
        return shown
    engine_view, journal = state.engine.view, state.journal
    unbound = await run_sliced(unbound_pods(engine_view))
    outline = Outline(engine_view, query, await run_sliced(count_by_group(unbound.waiting)))
    await run_sliced(outline.build())

    def is_found(pod: QuotaPod, group: str) -> bool:
        if not query.search or group in outline.found or query.finds(pod.key):
            return True
        return pod.gang is not None and query.finds(pod.gang.key(pod.namespace))

    pods = await waiting_view(state, query, unbound, is_found)
    refusals = [each for each in journal.recent_refusals if is_found(each.pod, each.decision.quota)]
    evictions = [each for each in journal.recent_evictions if is_found(each.victim.pod, each.victim.group)]
    return shown | {
        "totals": {
            "groups": len(engine_view.groups.keys() - BUILT_IN),
            "running": unbound.bound,
            "starting": len(unbound.held),
            "waiting": len(unbound.waiting),
            "unqueued": len(unbound.unqueued),
        },
        "waiting": pods,
        "refusals": [_refusal(each, state.settings.shadow) for each in _latest(refusals, _refused_gang)],
        "evictions": [_eviction(each) for each in _latest(evictions, _evicted_gang)],
        "group": await group_view(state, outline, query.group) if query.group else None,
        "tree": await run_sliced(tree_view(outline, query.offset)),
    }


def _latest(events: Sequence[T], of_gang: Callable[[T], object]) -> list[T]:
    """The latest first. What happened to all of a gang's pods is listed once."""
    rows: dict[object, T] = {}
    for number, each in enumerate(reversed(events)):
        rows.setdefault(of_gang(each) or number, each)
    return list(rows.values())[:_RECENT]


def _refused_gang(refusal: Refusal) -> object:
    return refusal.decision.gang and (refusal.decision.gang, refusal.decision.reason)


def _evicted_gang(eviction: Eviction) -> object:
    return eviction.victim.gang and (eviction.victim.gang, id(eviction.plan), eviction.outcome)


def _banners(state: State) -> Iterator[tuple[str, str, str]]:
    """Each one's level, title and text."""
    settings = state.settings
    if reason := state.unready():
        yield "bad", "Not synced", f"No figures can be trusted now: {one_line(reason)}."
    if state.standby:
        text = f"{state.standby[0].upper()}{state.standby[1:]}. Holds, refusals and evictions are on the active one."
        yield "warn", "Standby", one_line(text)
    if settings.shadow:
        yield "warn", "Shadow mode", "Every pod passes. Refusals are only what would have happened."
    takes_back = settings.in_cluster and not settings.shadow and state.engine.has_unfinished_starts
    if (settings.evicts or takes_back) and (paused_by := state.engine.view.evictions_paused_by):
        text = f"No pod is evicted while {pause_text(paused_by)}."
        yield "warn", "Evictions paused", one_line(text)
    if reclaim_mode(settings) is ReclaimMode.DRY_RUN:
        yield "info", "Dry run", "Evictions are planned and listed, but no pod is evicted."


def _refusal(refusal: Refusal, shadow: bool) -> dict[str, Any]:
    outcome = "would refuse" if shadow else "never fits" if refusal.decision.reason.never else ""
    return _event(refusal.time, refusal.pod, refusal.decision.gang, outcome, refusal.decision.message)


def _eviction(eviction: Eviction) -> dict[str, Any]:
    victim, plan = eviction.victim, eviction.plan
    text = f"{_CAUSES[victim.cause]}."
    if plan.claimant:
        claimant = f"Gang {plan.gang}" if plan.gang else plan.claimant.key
        text += f" {claimant} needs {', '.join(plan.resources)}."
    if victim.gang:
        count = sum(each.gang == victim.gang for each in plan.victims)
        text += f" It goes whole, with {count:,} pod{'s' * (count > 1)}."
    return _event(eviction.time, victim.pod, victim.gang, eviction.outcome.replace("_", " "), text)


def _event(when: float, pod: QuotaPod, gang: str, outcome: str, text: str) -> dict[str, Any]:
    return {
        "key": f"{when} {pod.uid}",
        "time": when,
        "pod": one_line(f"gang {gang}" if gang else pod.key),
        "link": pod.key,
        "outcome": outcome,
        "text": one_line(text),
    }
