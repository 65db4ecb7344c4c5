"""The first few waiting pods, as the data that the page draws. A gang that waits is one row."""

from __future__ import annotations

import heapq
from collections.abc import Callable, Sequence
from typing import Any

from quota.elastic import QuotaPod
from quota.elastic.engine import PodView, StateView, findings, order_of
from quota.steps import Steps, in_slices
from server.files.errors import one_line
from server.service.balance import readable
from server.service.explain import explain
from server.service.slices import run_sliced, sliced
from server.service.state import State
from server.web.query import MOST_PODS, Query
from server.web.tree_view import shown_as

IsFound = Callable[[QuotaPod, str], bool]
"""Whether the search finds a pod of this group."""


async def waiting_view(
    state: State, query: Query, waiting: Sequence[PodView], is_found: IsFound
) -> dict[str, Any]:
    pending = state.engine.view.pending
    total, listed = await run_sliced(_first_in_order(state.engine.view, waiting, query.pods, is_found))
    # The pod that is being read about stays, however many overtake it.
    opened = pending.get(query.explained)
    if opened and is_found(opened.pod, opened.group):
        rows = {_name(state.engine.view, each.pod, each.pod.uid): each for each in (*listed, opened)}
        listed = list(rows.values())
    pods = [
        _row(state, info) | (await _explanation(state, info) if info is opened else {})
        async for info in sliced(listed)
        if pending.get(info.pod.uid) is info
    ]
    return {"total": total, "pods": pods, "most": MOST_PODS}


def _first_in_order(
    view: StateView, waiting: Sequence[PodView], most: int, is_found: IsFound
) -> Steps[tuple[int, list[PodView]]]:
    total, first, gangs = 0, list[PodView](), dict[str, PodView]()
    for infos in in_slices(waiting, 512):
        yield
        found = []
        for info in (info for info in infos if is_found(info.pod, info.group)):
            if gang := view.gang_awaited_by(info.pod):
                gangs[gang.key] = min(gangs.get(gang.key, info), info, key=_order)
            else:
                found.append(info)
        total += len(found)
        first = heapq.nsmallest(most, first + found, _order)
    return total + len(gangs), heapq.nsmallest(most, [*first, *gangs.values()], _order)


def _order(info: PodView) -> tuple[int, float, str]:
    return order_of(info.pod)


def _name(view: StateView, pod: QuotaPod, alone: str) -> str:
    gang = view.gang_awaited_by(pod)
    return f"gang {gang.key}" if gang else alone


def _row(state: State, info: PodView) -> dict[str, Any]:
    pod, decision = info.pod, state.engine.pre_filter(info.pod)
    gang = state.engine.view.gang_awaited_by(pod)
    return {
        "key": pod.uid,
        "pod": one_line(_name(state.engine.view, pod, pod.key)),
        "members": len(gang.waiting) if gang else 0,
        "group": shown_as(decision.quota),
        "headline": "fits its quota." if decision.fits else one_line(f"refused: {decision.message}."),
        "lines": [],
    }


async def _explanation(state: State, info: PodView) -> dict[str, Any]:
    pod, explanation = info.pod, await explain(state, info.pod)
    gang = explanation.found.gang
    needs = gang.needs if gang else None
    amounts = needs.requests if needs else pod.requests.amounts
    requests = ", ".join(f"{name} {readable(name, amount)}" for name, amount in amounts.items())
    headline = explanation.headline.removeprefix(f"{one_line(pod.key)} ").removeprefix("is ")
    if needs and explanation.found.status is findings.PodStatus.NO_ROOM:
        headline = one_line(f"{needs.sentence}.")
    lines = [one_line(f"Requests: {requests or 'nothing'}."), *explanation.lines]
    return {
        "headline": headline,
        "lines": [line.split(": ", 1) for line in lines],
    }
