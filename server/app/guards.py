"""The limits on calls: how large one may be, and how many may be in flight."""

from __future__ import annotations

from server.extender.verbs import MAX_BODY, refuse_unread
from server.routes import Reply, error_reply

MAX_MESSAGE = 16 * 2**20
MAX_CALLS = 4096
"""In flight on one listener. With the bind verb, kube-scheduler has one for each pod that it is binding."""
MAX_BINDS = 4000
"""Of those, so that one tenant's many Bindings leave room for filter and preempt, here and on the gRPC server."""
MAX_BYTES_IN_FLIGHT = 2 * MAX_BODY
"""For large bodies, and as much again for the others, so that large pods cannot crowd out the usual ones."""
LARGE_BODY = 2**20

_TOO_MUCH = f"at most {MAX_CALLS} calls and {MAX_BYTES_IN_FLIGHT} bytes may be in flight"


class CallLimits:
    """Of one listener: the extender's, or the webhooks'."""

    def __init__(self, shadow: bool, max_body: int = MAX_BODY) -> None:
        self._shadow, self.max_body = shadow, max_body
        self.too_large = f"a body has at most {max_body} bytes"
        self._calls = 0
        self._bytes = {False: 0, True: 0}
        """By whether the bodies are large."""

    def take(self, path: str, size: int) -> Reply | None:
        """Give a call its share until `release`, or return its refusal."""
        if size > self.max_body:
            # No pod is that large, but without nodeCacheCapable a preempt call has every victim in it too.
            if path == "/preempt":
                return refuse_unread(path, self._shadow, 413, self.too_large)
            return error_reply(413, self.too_large)
        if self._calls >= (MAX_BINDS if path == "/bind" else MAX_CALLS):
            return error_reply(429, _TOO_MUCH)
        is_large = size > LARGE_BODY
        if self._bytes[is_large] + size > MAX_BYTES_IN_FLIGHT:
            if is_large:
                return refuse_unread(path, self._shadow, 429, _TOO_MUCH)
            return error_reply(429, _TOO_MUCH)
        self._calls += 1
        self._bytes[is_large] += size
        return None

    def release(self, size: int) -> None:
        self._calls -= 1
        self._bytes[size > LARGE_BODY] -= size
