"""Shares the process's open files among its listeners, so that a flood on one leaves the others theirs."""

from __future__ import annotations

import resource
from contextlib import suppress

from server.app.guards import MAX_CALLS

_ENOUGH = 2**15


def raise_limit() -> None:
    """The soft limit is often 1,024 where the hard one is far higher."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _ENOUGH if hard == resource.RLIM_INFINITY else min(_ENOUGH, hard)
    if soft != resource.RLIM_INFINITY and soft < wanted:
        with suppress(OSError, ValueError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def extender_connections() -> int:
    return _share(MAX_CALLS + 512, 4)


def grpc_connections() -> int:
    return _share(1024, 4)


def webhook_connections() -> int:
    return _share(1024, 8)


def api_connections() -> int:
    return _share(512, 16)


def web_connections() -> int:
    """For each of the two. With the listeners above, that leaves a sixteenth of the limit for the API server."""
    return _share(128, 8)


def _share(wanted: int, parts: int) -> int:
    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return wanted if limit == resource.RLIM_INFINITY else min(wanted, limit // parts)
