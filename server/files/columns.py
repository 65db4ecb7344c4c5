"""Which of a trace's further columns are resources, and which are text for people."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

from quota.resources import ResourceList, counts_bytes
from server.files.errors import nearest

_RESOURCE = re.compile(r"([a-z0-9.-]+/)?[A-Za-z0-9][A-Za-z0-9._-]*")
_OF_A_VENDOR = re.compile(r"[a-z0-9-]+(\.[a-z0-9-]+)+/\S+")
_MEANT_AS_AMOUNT = re.compile(r"[-+]?[.,]?[0-9][0-9.,'\u2019\s]*([eE][-+]?[0-9]+|[A-Za-z]{0,5})")
"""Wider than a quantity: `4 GB` and `2 cores` are amounts that need mending, and not text to skip."""


class Columns(NamedTuple):
    resources: dict[str, int]
    """Each resource's position among the headings."""
    skipped: list[str]


def sort_columns(headings: Sequence[str], rows: Collection[Sequence[str]]) -> Columns:
    """Raises `ValueError` for a heading over amounts that is no resource's name, or a slip for one."""
    columns = Columns({}, [])
    for index, heading in enumerate(headings):
        if not _names_resource(heading.lower()) and _is_text(heading, {row[index] for row in rows} - {""}):
            columns.skipped.append(heading)
        elif columns.resources.setdefault(name := resource_of(heading), index) != index:
            raise ValueError(f"the column {name} is given twice")
    if not ResourceList(dict.fromkeys(columns.resources, 0)):
        text = f" ({', '.join(map(repr, columns.skipped))}: text, not amounts)" if columns.skipped else ""
        raise ValueError(
            f"no resource column{text}; add one for each resource, such as cpu or nvidia.com/gpu"
        )
    return columns


def _names_resource(name: str) -> bool:
    return name == "cpu" or counts_bytes(name) or _OF_A_VENDOR.fullmatch(name) is not None


def _is_text(heading: str, cells: set[str]) -> bool:
    """By most of its distinct cells, so that one `n/a` among amounts is an error however often it stands."""
    if not cells:
        return not _RESOURCE.fullmatch(heading)
    return 2 * sum(_MEANT_AS_AMOUNT.fullmatch(cell) is not None for cell in cells) < len(cells)


def resource_of(heading: str) -> str:
    """A heading as Kubernetes spells it. After a vendor's domain, letter case matters and is kept."""
    name = heading.lower()
    domain, slash, _ = heading.partition("/")
    if slash and domain.islower() and not name.endswith("/gpu"):
        name = heading
    elif size := re.fullmatch(r"hugepages-([0-9]+[kmg])i", name):
        name = f"hugepages-{size[1].upper()}i"
    if (own := "_".join(name.split())) in ("gang_size", "active_deadline_seconds"):
        raise ValueError(f"the heading {heading!r} is unknown; did you mean {own}?")
    if not _RESOURCE.fullmatch(name):
        raise ValueError(
            f"the heading {heading!r} is not a resource name; write one such as cpu, or remove it"
        )
    near = nearest(name, ("priority", "memory", "ephemeral-storage")) or {"cpus": "cpu", "mem": "memory"}.get(
        name
    )
    if near and near != name:
        raise ValueError(f"the heading {heading!r} is unknown; did you mean {near}?")
    return name
