"""The preempt verb, whichever way it arrives."""

from __future__ import annotations

import asyncio
from collections.abc import Iterable, Mapping

from quota.elastic import QuotaPod
from server.cluster.client import ApiError
from server.service import clock
from server.service.disruption_budgets import disruption_budgets
from server.service.slices import run_sliced
from server.service.state import State, UnavailableError

_WRITE_TIMEOUT = 2.0
"""Seconds: well within kube-scheduler's default httpTimeout."""


async def check_preemption(
    state: State, pod: QuotaPod, victims_by_node: Mapping[str, Iterable[str]]
) -> list[str]:
    """The nodes on which the scheduler may preempt."""
    engine = state.engine
    if not engine.quota_objects.is_reviewed:
        # An invalid spec must be known as such before victims are judged by it.
        await run_sliced(engine.quota_objects.review())
        if reason := state.inactive():
            raise UnavailableError(reason)
    engine.set_time(clock.now())
    review = engine.review_preemption(pod, victims_by_node, disruption_budgets(state))
    shield = state.cluster.job_shield if state.cluster and state.settings.evicts else None
    choices = review.choices(shield.is_needed) if shield else review.accepted
    if state.cluster:
        engine.expect_preemption(pod, choices.values())
    if shield and len(choices) == 1:
        try:
            await asyncio.gather(
                *(shield.protect(each, _WRITE_TIMEOUT) for pods in choices.values() for each in pods)
            )
        except ApiError as error:
            state.journal.write_failed("job_tracking", pod.key, error)
            if not review.is_critical:
                return []  # With `ignorable`, an error would let it preempt on every node, the vetoed ones too.
    state.journal.preemption_reviewed(pod, review, choices)
    return list(choices)
