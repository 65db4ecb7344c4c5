"""A pod is safe from share claims until it has run for its group's `min_runtime`."""

from __future__ import annotations

from collections.abc import Iterable

from quota.elastic.model.pod import PodInfo
from quota.elastic.state.quota_state import QuotaState


def safe_until(state: QuotaState, infos: Iterable[PodInfo]) -> float | None:
    """When the last of these pods has had its time. None if they all have. One that is being deleted needs none."""
    times = [
        info.started + least
        for info in infos
        if (least := state.groups[info.group].min_runtime)
        and info.started is not None
        and info.pod.terminates_at is None
    ]
    return max(times) if times and max(times) > state.now else None
