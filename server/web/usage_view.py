"""A group's usage by day, as the data that the page plots."""

from __future__ import annotations

from datetime import timedelta
from itertools import groupby
from typing import Any

from quota.resources import counts_bytes
from server.files.errors import one_line
from server.service.state import State
from server.service.usage_gaps import usage_gaps
from server.web.tree_view import MOST_RESOURCES, devices_first

_DAYS = 30


def usage_view(state: State, group: str) -> dict[str, Any]:
    ledger = state.engine.usage
    days = [ledger.today - timedelta(back) for back in reversed(range(_DAYS))]
    used = {
        resource: {each.day: (each.owned, each.borrowed) for each in rows}
        for resource, rows in groupby(ledger.daily(group, days[0]), lambda each: each.resource)
    }
    plots = []
    for resource in sorted(sorted(used, key=devices_first)[:MOST_RESOURCES]):
        size, unit = (2**30, "GiB-hours") if counts_bytes(resource.partition("@")[0]) else (1, "hours")
        hours = [[part / size for part in used[resource].get(day, (0, 0))] for day in days]
        plots.append({"resource": one_line(resource), "unit": unit, "hours": hours})
    return {
        "days": days,
        "plots": plots,
        "omitted": len(used) - len(plots),
        "gaps": list(map(one_line, usage_gaps(state, days[0], days[-1]))),
    }
