"""Ends the holds whose time is up."""

from __future__ import annotations

import asyncio

from quota.elastic import QuotaPod
from quota.objects import ObjectError, Pod
from quota.objects.decode import decode
from quota.objects.kinds import PODS
from server.cluster.client import ApiClient, ApiError, path_of
from server.service import clock
from server.service.state import State

_TICK = 0.1


async def expire_holds(state: State) -> None:
    engine = state.engine
    while True:
        await asyncio.sleep(_TICK)
        engine.set_time(now := clock.now())
        if state.cluster:
            for pod in engine.holds_due(now):
                if await _may_be_bound(state.cluster.client, pod):
                    engine.renew_hold(pod.uid, clock.now())
        for pod in engine.end_holds(now):
            state.journal.hold_expired(pod)


async def _may_be_bound(client: ApiClient, pod: QuotaPod) -> bool:
    """A watch can fall behind unnoticed for longer than a hold lasts, so the API server has the last word."""
    if not (pod.namespace and pod.name):
        return False
    try:
        current = decode(await client.request("GET", path_of(PODS, pod.namespace, pod.name), timeout=5), Pod)
    except ApiError as error:
        # An API server that has just restarted refuses everyone until it has loaded its roles.
        return error.status in (0, 401, 403, 429) or error.status >= 500
    except ObjectError:
        return True
    return current.metadata.uid == pod.uid and bool(current.spec.node_name) and not current.finished
