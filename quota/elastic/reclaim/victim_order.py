"""Which running pod is spared first. It is not the queue's order, though today the two agree."""

from __future__ import annotations

from quota.elastic.model.pod import PodInfo


def victim_order(info: PodInfo) -> tuple[int, float, str]:
    """The highest priority, then the oldest. Victims are taken from the other end."""
    return -info.pod.priority, info.pod.created, info.pod.uid
