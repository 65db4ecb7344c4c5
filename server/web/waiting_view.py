"""The first few waiting pods, as the data that the page draws."""

from __future__ import annotations

import heapq
from collections.abc import Callable, Sequence
from typing import Any

from quota.elastic import QuotaPod
from quota.elastic.engine import PodView, order_of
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
    total, listed = await run_sliced(_first_in_order(waiting, query.pods, is_found))
    # The pod that is being read about stays, however many overtake it.
    opened = pending.get(query.explained)
    if opened and opened not in listed and is_found(opened.pod, opened.group):
        listed.append(opened)
    pods = [
        _row(state, info) | (await _explanation(state, info) if info is opened else {})
        async for info in sliced(listed)
        if pending.get(info.pod.uid) is info
    ]
    return {"total": total, "pods": pods, "most": MOST_PODS}


def _first_in_order(
    waiting: Sequence[PodView], most: int, is_found: IsFound
) -> Steps[tuple[int, list[PodView]]]:
    total, first = 0, list[PodView]()
    for infos in in_slices(waiting, 512):
        yield
        found = [info for info in infos if is_found(info.pod, info.group)]
        total += len(found)
        first = heapq.nsmallest(most, first + found, lambda info: order_of(info.pod))
    return total, first


def _row(state: State, info: PodView) -> dict[str, Any]:
    pod, decision = info.pod, state.engine.pre_filter(info.pod)
    return {
        "key": pod.uid,
        "pod": one_line(pod.key),
        "group": shown_as(decision.quota),
        "headline": "fits its quota." if decision.fits else one_line(f"refused: {decision.message}."),
        "lines": [],
    }


async def _explanation(state: State, info: PodView) -> dict[str, Any]:
    pod, explanation = info.pod, await explain(state, info.pod)
    requests = ", ".join(f"{name} {readable(name, amount)}" for name, amount in pod.requests.amounts.items())
    lines = [one_line(f"Requests: {requests or 'nothing'}."), *explanation.lines]
    return {
        "headline": explanation.headline.removeprefix(f"{one_line(pod.key)} ").removeprefix("is "),
        "lines": [line.split(": ", 1) for line in lines],
    }
