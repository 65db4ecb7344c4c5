"""Gives a Job's pod its finalizer back, if it was taken off for an eviction that did not happen."""

from __future__ import annotations

import asyncio

from server.service.job_shield import JobShield
from server.service.state import State

_TICK = 0.2


async def restore_job_tracking(state: State, shield: JobShield) -> None:
    while True:
        await asyncio.sleep(_TICK)
        for pod, error in () if state.inactive() else await shield.restore_due():
            state.journal.write_failed("job_tracking", pod, error)
