"""What one reader of the page is looking at."""

from __future__ import annotations

from typing import Annotated, Literal

import msgspec
from aiohttp import web

MOST_PODS = 50


class Query(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    search: Annotated[str, msgspec.Meta(max_length=200)] = ""
    show: Literal["all", "borrows", "lends", "over", "waiting", "invalid"] = "all"
    resource: str = ""
    """The one that a group must borrow, lend or be over a limit on. Empty for any."""
    expanded: bool | None = None
    """Whether parents are open. None leaves it to the size of the tree."""
    toggled: frozenset[str] = frozenset()
    """The parents that are the other way."""
    offset: Annotated[int, msgspec.Meta(ge=0)] = 0
    """The first row of the tree."""
    pods: Annotated[int, msgspec.Meta(ge=0, le=MOST_PODS)] = 5
    """How many waiting pods to list."""
    pod: str = ""
    """The `namespace/name` of the one that is open."""
    group: str = ""
    """The name of the group that is open."""

    def finds(self, *texts: str) -> bool:
        return any(self.search in text.lower() for text in texts)

    def names(self, *texts: str) -> bool:
        """Whether the search is the whole of one of these."""
        return bool(self.search) and any(self.search == text.lower() for text in texts)


def read_query(request: web.Request) -> Query:
    given = {**request.query, "toggled": request.query.getall("toggled", [])}
    try:
        query = msgspec.convert(given, Query, strict=False)
    except msgspec.ValidationError as error:
        raise web.HTTPBadRequest(text=f"{error}\n") from None
    # Only after its length has been checked, since some letters are longer in lower case.
    return msgspec.structs.replace(query, search=query.search.strip().lower())
