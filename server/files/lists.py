"""Takes objects out of their lists: a `List`, a `PodList` and the like, or a plain array."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from server.files import api_schema
from server.files.audit import Remark
from server.files.errors import InputError
from server.files.syntax import Parsed

MAX_OBJECTS = 1_000_000


def objects_in(stream: Iterator[Parsed], source: str, remark: Remark | None) -> Iterator[Parsed]:
    """Each object by itself, out of its lists."""
    # Items with no kind take their list's, which comes after them where keys are sorted.
    waiting: list[Parsed] = []
    for count, parsed in enumerate(stream):
        if count > MAX_OBJECTS:
            raise InputError(f"{source}: more than the limit of {MAX_OBJECTS:,} objects")
        if parsed.within is None:
            for item in [*waiting, parsed]:
                yield from _unlist(item, remark)
            waiting.clear()
        elif waiting or not (_has_kind(parsed.value) or _has_kind(parsed.within)):
            waiting.append(parsed)
        else:
            yield from _unlist(parsed, remark)


def _has_kind(value: Any) -> bool:
    return type(value) is dict and "kind" in value and "apiVersion" in value


def _unlist(parsed: Parsed, remark: Remark | None) -> Iterator[Parsed]:
    line, value, within = parsed
    if remark and (what := _unreadable(value, within)):
        remark(line, what)
    if value in (None, [], {}):
        return
    if within and _has_kind(within) and not _has_kind(value):
        kind = _item_kind(within)
        if kind is None:
            # Some custom kind has a field of this name.
            return
        if kind and type(value) is dict:
            value = {"apiVersion": within["apiVersion"], "kind": kind} | value
    if type(value) is dict and _item_kind(value) is not None and "items" in value:
        items = value["items"] or []
        for item in items if type(items) is list else [items]:
            yield from _unlist(Parsed(line, item, value), remark)
    else:
        yield Parsed(line, value)


def _item_kind(value: dict[str, Any]) -> str | None:
    """`Pod` for a PodList, empty for a List, and None for what is not a list."""
    kind = value.get("kind")
    return kind.removesuffix("List") if type(kind) is str and kind.endswith("List") else None


def _unreadable(value: Any, within: dict[str, Any] | None) -> str | None:
    """What kubectl would stop at in a document, or in an item `within` one."""
    if within and _has_kind(within) and _item_kind(within) is None:
        return None
    if type(value) is list:
        return "a bare list of objects; put --- between them, or make them the items of a List"
    if value == {} or (value is None and within):
        return "an empty object; remove it"
    if type(value) is not dict:
        return None
    if within and ("kind" in value) != ("apiVersion" in value):
        return "an item with only one of apiVersion and kind; give it both"
    if _item_kind(value) is None or "items" not in value:
        return None
    if within:
        return "a list inside a list; move its items to the outer one"
    if type(value["items"]) is not list:
        return "items that are not a list; write items: [] for none"
    if not value.get("apiVersion") or (value["kind"] == "List" and value["apiVersion"] != "v1"):
        return "a list without its apiVersion, which is v1 for a List"
    return next((f"this list: {problem}" for problem in api_schema.LIST(value, "")), None)
