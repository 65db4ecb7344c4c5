"""One page of the tree, as the data that the page draws."""

from __future__ import annotations

from typing import Any

from quota.durations import duration_text
from quota.elastic import ROOT
from quota.elastic.engine import Figures, GroupView
from quota.steps import Steps
from server.files.errors import one_line
from server.service.balance import NO_LIMIT, SHOWN_AS, group_settings, readable, readable_min
from server.service.uncounted import uncounted_words
from server.web.outline import PAGE, Outline

MOST_RESOURCES = 12
"""For a row. The default group counts whatever a pod names."""
_OF_EVERY_NODE = ("cpu", "memory", "pods", "ephemeral-storage", "hugepages-")


def shown_as(name: str) -> str:
    return one_line(SHOWN_AS.get(name, name))


def tree_view(outline: Outline, offset: int) -> Steps[dict[str, Any]]:
    offset = min(offset, max(0, len(outline.rows) - 1) // PAGE * PAGE)
    groups = outline.rows[offset : offset + PAGE]
    if groups and groups[0].parent:
        # A page that starts inside a branch repeats the way to it.
        groups[:0] = [groups[0].root, *reversed(list(groups[0].parent.lineage()))]
    rows = []
    for group in groups:
        yield
        # A group that was deleted meanwhile has no parent.
        if group.parent or group.name == ROOT:
            rows.append(group_row(outline, group))
    # Nodes offer much that no quota limits and no pod asks for.
    resources = {name for row in rows for name, bar in row["bars"].items() if row["depth"] or bar["used"]}
    return {
        "rows": rows,
        "resources": sorted(resources or {name for row in rows for name in row["bars"]}),
        "choices": sorted(outline.uncounted.counted, key=devices_first),
        "offset": offset,
        "page": PAGE,
        "total": len(outline.rows),
        "matches": len(outline.matches) if outline.filtered else None,
        "expanded": outline.expanded,
    }


def devices_first(resource: str) -> tuple[bool, str]:
    return resource.startswith(_OF_EVERY_NODE), resource


def group_row(outline: Outline, group: GroupView) -> dict[str, Any]:
    is_named_root = group.parent is None and group.tree
    uncounted = outline.uncounted.of(group)
    figures = {each.resource: each for each in outline.reading.figures(group)}
    for resource in uncounted.keys() - figures.keys():
        figures[resource] = Figures(resource, None, None, None if group.parent else 0, 0, None, 0)
    names = sorted(figures, key=lambda name: (not (figures[name].used or name in uncounted), name))
    bars: dict[str, dict[str, Any]] = {}
    flavors = sorted(name for name in names if outline.plain_of(name, figures))
    names = [name for name in names if not outline.plain_of(name, figures)]
    for name in (*names[:MOST_RESOURCES], *flavors):
        plain = outline.plain_of(name, figures)
        bar = _bar(outline, group, figures[name], plain, uncounted.get(name, 0))
        if plain is None:
            bars[name] = bar | {"flavors": []}
        elif plain.resource in bars:
            bars[plain.resource]["flavors"].append([name.rpartition("@")[2], bar])
    return {
        "name": group.name,
        "tree": group.tree,
        "label": one_line(f"(tree {group.tree})") if is_named_root else shown_as(group.name),
        "depth": sum(1 for _ in group.lineage()),
        "children": len(outline.children.get(group, ())),
        "open": outline.is_open(group),
        "context": outline.filtered and group not in outline.matches,
        "waiting": outline.waiting.get(group, 0),
        "gangs": {phase.value: count for phase, count in outline.gangs.get(group, {}).items()},
        "problem": one_line(_problem(outline, group)),
        "settings": _settings(group),
        "bars": bars,
        "omitted": len(names[MOST_RESOURCES:]),
    }


def _settings(group: GroupView) -> list[str]:
    spec = group.spec
    wait, least = ("" if it is None else duration_text(it) for it in (spec.reserve_after, spec.min_runtime))
    return list(map(one_line, group_settings(wait, spec.namespace_selector, least)))


def _bar(
    outline: Outline, group: GroupView, each: Figures, plain: Figures | None, uncounted: int
) -> dict[str, Any]:
    """Lengths are parts of the bar, which ends at the max or, if that is out of reach, at the capacity."""
    resource, used = each.resource, each.used + uncounted
    note = next(iter(outline.balances(group, each, plain)), None)
    reach = min(filter(None, (each.max, outline.view.capacity(group, resource))), default=0)
    end = max(reach, used, each.effective_min or 0, 1)
    return {
        "used": readable(resource, used) if used else "",
        "uncounted": uncounted_words(resource, uncounted) if uncounted and not plain else "",
        "request": readable(resource, each.request + uncounted) if each.request != each.used else "",
        "limits": _limits(group, each) if plain is None else _flavor_limits(group, each, plain),
        "note": note and {"kind": note.kind, "text": note.words(resource), "length": note.amount / end},
        "lengths": {
            "used": each.used / end,
            "uncounted": uncounted / end,
            "min": None
            if each.effective_min is None or (plain and not each.min)
            else each.effective_min / end,
            "runtime": min(each.runtime or 0, end) / end if group.shares else 0,
        },
    }


def _limits(group: GroupView, each: Figures) -> list[list[str]]:
    """Each is a few words that stay on one line."""
    if group.parent is None and each.max is None:
        return [[NO_LIMIT]]
    limits = (
        {
            "runtime": each.runtime,
            "max": each.max,
            "lendingLimit": group.spec.lending_limit.amounts.get(each.resource),
        }
        if group.parent
        else {"pool": each.runtime, "capacity": each.max}
    )
    guarantee = (
        [] if each.min is None else [["min", readable_min(each.resource, each.min, each.effective_min)]]
    )
    return guarantee + [
        [name, readable(each.resource, limit)] for name, limit in limits.items() if limit is not None
    ]


def _flavor_limits(group: GroupView, each: Figures, plain: Figures) -> list[list[str]]:
    """Only those that are the flavor's own."""
    own = {"min": each.min, "max": each.max != plain.max, "runtime": False, "pool": False}
    return [words for words in _limits(group, each) if own.get(words[0], True)]


def _problem(outline: Outline, group: GroupView) -> str:
    if group.placement_error:
        return f"Invalid, so its pods wait: {group.placement_error}"
    warning = outline.view.warning_about(group.name)
    return warning and f"Invalid: {warning}"
