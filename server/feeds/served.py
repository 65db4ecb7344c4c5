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
