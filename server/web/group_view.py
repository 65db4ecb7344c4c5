"""The group that is open, as the data that the page draws."""

from __future__ import annotations

from typing import Any

from server.web.outline import Outline
from server.web.tree_view import group_row, shown_as


async def group_view(outline: Outline, name: str) -> dict[str, Any]:
    group = outline.view.groups.get(name)
    if group is None:
        return {"label": shown_as(name), "above": [], "row": None}
    return {
        "label": shown_as(name),
        "above": [[each.name, shown_as(each.name)] for each in group.lineage()][:0:-1],
        "row": group_row(outline, group),
    }
