"""Follows up on the pods whose Jobs no longer track them: those that stay after all, and those that are going."""

from __future__ import annotations

import asyncio

from server.cluster.client import ApiError
from server.service.job_shield import JobShield
from server.service.state import State

_TICK = 0.2


async def restore_job_tracking(state: State, shield: JobShield) -> None:
    while True:
        await asyncio.sleep(_TICK)
        if not state.inactive():
            _report(state, await shield.restore_due())


async def disown_victims(state: State, shield: JobShield) -> None:
    """It races with the kubelet, which reports the pod's end, so it does not wait for a tick."""
    while await shield.has_leaving.wait():
        if state.inactive():
            await asyncio.sleep(_TICK)
        else:
            _report(state, await shield.disown_leaving())


def _report(state: State, failed: list[tuple[str, ApiError]]) -> None:
    for pod, error in failed:
        state.journal.write_failed("job_tracking", pod, error)
