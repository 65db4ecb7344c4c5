"""Pages of a sorted list of names. A token is the last name given, so none is skipped when others come or go."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Sequence

from quota.elastic import InvalidError

MAX_PAGE = 1000
_TOKEN_PREFIX = "after:"


def page(names: Sequence[str], size: int, token: str) -> tuple[Sequence[str], str]:
    """The page, and the token for the next one; empty on the last."""
    if size < 0:
        raise InvalidError("page_size cannot be negative")
    if token and not token.startswith(_TOKEN_PREFIX):
        raise InvalidError("page_token is not one that this call returned")
    start = bisect_right(names, token.removeprefix(_TOKEN_PREFIX))
    end = start + min(size, MAX_PAGE)
    return names[start:end], _TOKEN_PREFIX + names[end - 1] if end < len(names) else ""
