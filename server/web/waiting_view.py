"""The first few pods that are on no node, as the data that the page draws. A gang that waits is one row."""

from __future__ import annotations

import heapq
from collections.abc import Callable
from typing import Any

from quota.elastic import QuotaPod
from quota.elastic.engine import GangView, PodView, StateView, findings, order_of
from quota.steps import Steps, in_slices
from server.files.errors import one_line
from server.service.balance import readable
from server.service.explain import Explanation, explain
from server.service.queues import brief_findings, short_headline
from server.service.slices import run_sliced, sliced
from server.service.state import State
from server.web.query import MOST_PODS, Query
from server.web.tree_view import shown_as
from server.web.unbound import Unbound

IsFound = Callable[[QuotaPod, str], bool]
"""Whether the search finds a pod of this group."""


async def waiting_view(state: State, query: Query, unbound: Unbound, is_found: IsFound) -> dict[str, Any]:
    view = state.engine.view
    # Most pods are held for an instant, and would only make the list flicker.
    pods = [*unbound.waiting, *unbound.unqueued, *(unbound.held if query.search else ())]
    total, listed = await run_sliced(_first_in_order(view, pods, query, is_found))
    more = total - len(listed)
    # The pod that is being read about stays, however many overtake it, and once it has started.
    if opened := await run_sliced(_named(view, query.pod)):
        rows = {_key(view, each): each for each in (*listed, opened)}
        more -= len(rows) > len(listed) and opened in pods and is_found(opened.pod, opened.group)
        listed = list(rows.values())
    return {
        "pods": [
            await _row(state, info, info is opened)
            async for info in sliced(listed)
            if view.pods.get(info.pod.uid) is info
        ],
        "total": total,
        "more": max(0, more),
        "most": MOST_PODS,
        "missing": "" if opened else one_line(query.pod),
    }


def _first_in_order(
    view: StateView, pods: list[PodView], query: Query, is_found: IsFound
) -> Steps[tuple[int, list[PodView]]]:
    """One that the search names in full is first, and those that are not in the queue are last."""

    def order(info: PodView) -> tuple[bool, bool, tuple[int, float, str]]:
        pod = info.pod
        is_named = bool(query.search) and query.names(pod.key, pod.name, pod.gang.name if pod.gang else "")
        return not is_named, not pod.schedulable, order_of(pod)

    total, first, gangs = 0, list[PodView](), dict[str, PodView]()
    for infos in in_slices(pods, 512):
        yield
        found = []
        for info in (info for info in infos if is_found(info.pod, info.group)):
            if gang := _gang(view, info):
                gangs[gang.key] = min(gangs.get(gang.key, info), info, key=order)
            else:
                found.append(info)
        total += len(found)
        first = heapq.nsmallest(query.pods, first + found, order)
    return total + len(gangs), heapq.nsmallest(query.pods, [*first, *gangs.values()], order)


def _named(view: StateView, key: str) -> Steps[PodView | None]:
    """A standalone server's pods may have no namespace, and a slash in their name."""
    for namespace in (key.partition("/")[0], "") if key else ():
        for infos in in_slices(view.pods_in(namespace)):
            yield
            if found := next((info for info in infos if info.pod.key == key), None):
                return found
    return None


def _gang(view: StateView, info: PodView) -> GangView | None:
    return None if info.is_assigned else view.gang_awaited_by(info.pod)


def _key(view: StateView, info: PodView) -> str:
    gang = _gang(view, info)
    return f"gang {gang.key}" if gang else f"pod {info.pod.uid}"


async def _row(state: State, info: PodView, is_open: bool) -> dict[str, Any]:
    view, pod = state.engine.view, info.pod
    explanation = await explain(state, pod) if is_open else None
    found = explanation.found if explanation else await run_sliced(brief_findings(state, pod))
    gang = _gang(view, info)
    return {
        "key": _key(view, info),
        "pod": one_line(f"gang {gang.key}" if gang else pod.key),
        "link": pod.key,
        "members": len(gang.waiting) if gang else 0,
        "group": shown_as(info.group),
        "headline": _headline(found),
        "lines": _lines(explanation) if explanation else [],
    }


def _headline(found: findings.Findings) -> str:
    if found.gang and found.gang.needs and found.status is findings.PodStatus.NO_ROOM:
        return one_line(f"{found.gang.needs.sentence}.")
    return short_headline(found)


def _lines(explanation: Explanation) -> list[list[str]]:
    gang = explanation.found.gang
    amounts = gang.needs.requests if gang and gang.needs else explanation.found.pod.requests.amounts
    requests = ", ".join(f"{name} {readable(name, amount)}" for name, amount in amounts.items())
    return [
        line.split(": ", 1) for line in (one_line(f"Requests: {requests or 'nothing'}."), *explanation.lines)
    ]
