"""Pods may be listed before the objects that they name are, and the right to list those may come or go."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

from quota.objects.kinds import Kind
from server.cluster.cache import ClusterCache
from server.service.slices import sliced

T = TypeVar("T")

_TICK = 0.2


def why_unlisted(cache: ClusterCache, kind: Kind[Any]) -> str:
    """Why the kind cannot be read, for a pod's owner; empty if it can."""
    if cache.served(kind):
        return ""
    if cache.is_forbidden(kind):
        return f"fairweir needs the right to list and watch {kind.resource}"
    if cache.why_withheld(kind):
        return f"the cluster has no kind {kind.name} in {kind.api_version}"
    return f"{kind.resource} have not been listed yet"


async def when_served_changes(
    cache: ClusterCache,
    kinds: Sequence[Kind[Any]],
    pods: Callable[[], Iterable[T]],
    refeed: Callable[[T], None],
) -> None:
    """Feed the pods again whenever the kinds have all become readable, or have ceased to be."""
    were_served = False
    while True:
        await asyncio.sleep(_TICK)
        if were_served != all(map(cache.served, kinds)):
            were_served = not were_served
            async for each in sliced(list(pods())):
                refeed(each)
