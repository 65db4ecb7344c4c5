"""What one reader of the page is looking at."""

from __future__ import annotations

from typing import Annotated, Literal

import msgspec
from aiohttp import web

MOST_PODS = 50


class Query(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    search: Annotated[str, msgspec.Meta(max_length=200)] = ""
    show: Literal["all", "borrows", "lends", "over", "waiting", "invalid"] = "all"
    expanded: bool | None = None
    """Whether parents are open. None leaves it to the size of the tree."""
    toggled: frozenset[str] = frozenset()
    """The parents that are the other way."""
    offset: Annotated[int, msgspec.Meta(ge=0)] = 0
    """The first row of the tree."""
    pods: Annotated[int, msgspec.Meta(ge=0, le=MOST_PODS)] = 5
    """How many waiting pods to list."""
    explained: str = ""
    """The UID of the one that is open."""

    def finds(self, *texts: str) -> bool:
        return any(self.search in text.lower() for text in texts)


def read_query(request: web.Request) -> Query:
    given = {
        **request.query,
        "search": request.query.get("search", "").strip().lower(),
        "toggled": request.query.getall("toggled", []),
    }
    try:
        return msgspec.convert(given, Query, strict=False)
    except msgspec.ValidationError as error:
        raise web.HTTPBadRequest(text=f"{error}\n") from None
