"""What the extender and the webhooks give their HTTP server: for each path, a function from a body to a reply."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping

import msgspec


class Reply(msgspec.Struct, frozen=True, gc=False):
    body: bytes
    status: int = 200
    content_type: str = "application/json"


Handler = Callable[[bytes], Awaitable[Reply]]
"""It is cancelled if the caller hangs up."""
Routes = Mapping[str, Handler]


def error_reply(status: int, message: str) -> Reply:
    """In the form in which kube-scheduler reads an extender's error."""
    return Reply(msgspec.json.encode({"Error": f"fairweir: {message}"}), status)
