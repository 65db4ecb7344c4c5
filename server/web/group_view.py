"""The group that is open, with its queue and its usage, as the data that the page draws."""

from __future__ import annotations

import asyncio
from contextlib import suppress
from typing import Any

from quota.elastic.engine import GroupView
from server.files.errors import one_line
from server.service.balance import budget_words, readable
from server.service.queues import WaitingRow, waiting_in
from server.service.state import State
from server.web.outline import Outline
from server.web.tree_view import group_row, shown_as
from server.web.usage_view import usage_view

_MOST_JOBS = 50
_MOST_CHILDREN = 20
_WAIT_FOR_STARTS = 0.2
"""Seconds. Those that take longer to work out come with a later view."""


async def group_view(state: State, outline: Outline, name: str) -> dict[str, Any]:
    """A deleted group has only its usage."""
    group, shown = outline.view.groups.get(name), {"label": shown_as(name), "usage": usage_view(state, name)}
    if group is None:
        return shown | {"above": [], "row": None}
    return shown | {
        "above": [[each.name, shown_as(each.name)] for each in group.lineage()][:0:-1],
        "row": group_row(outline, group),
        "budgets": _budgets(outline, group),
        "below": _waiting_below(outline, group),
        "queue": await _queue(state, name),
    }


def _budgets(outline: Outline, group: GroupView) -> list[list[str]]:
    if (budget := group.spec.budget) is None:
        return []
    return [
        [one_line(name), budget_words(name, budget.period, budget.hours[name].milli_value / 1000, used)]
        for name, used in sorted(outline.view.budget_used_hours(group.name).items())
    ]


def _waiting_below(outline: Outline, group: GroupView) -> dict[str, Any]:
    children = [each for each in outline.children.get(group, ()) if outline.waiting.get(each)]
    first = [[each.name, outline.waiting[each]] for each in children[:_MOST_CHILDREN]]
    return {"first": first, "more": len(children) - len(first)}


async def _queue(state: State, name: str) -> dict[str, Any]:
    with suppress(TimeoutError):
        await asyncio.wait_for(state.starts.current(), _WAIT_FOR_STARTS)
    queue = await waiting_in(state, name, _MOST_JOBS)
    return {
        "jobs": [_job(row) for row in queue.rows],
        "more": queue.total - len(queue.rows),
        "notes": _why_unknown(queue.rows),
    }


def _why_unknown(rows: list[WaitingRow]) -> list[str]:
    """Each reason, with the workloads that it is true of. Of one that is not in line, the blocker says why."""
    names: dict[str, list[str]] = {}
    for row in rows:
        if row.position and row.start.at is None and not row.is_hopeless:
            names.setdefault(row.start.sentence(row.found.now), []).append(one_line(row.owner.key))
    if list(map(len, names.values())) == [sum(row.start_text == "unknown" for row in rows)]:
        return list(names)
    return [f"{why}. That is so for {', '.join(those)}" for why, those in names.items()]


def _job(row: WaitingRow) -> dict[str, Any]:
    return {
        "key": f"{row.owner.kind} {row.owner.key}",
        "kind": one_line(row.owner.kind),
        "name": one_line(row.owner.key),
        "link": row.pod.key,
        "place": row.position,
        "pods": row.pods,
        "needs": [[readable(name, amount), one_line(name)] for name, amount in sorted(row.requests.items())],
        "blocker": row.headline,
        "start": row.start_text,
    }
