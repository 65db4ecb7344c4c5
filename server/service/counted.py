"""The objects that ResourceQuotas count, from the cluster cache or from files."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from quota.objects import Object, kinds
from quota.objects.kinds import Kind
from server.service.settings import Settings
from server.service.state import State

SECRETS = Kind("v1", "Secret", "secrets", Object)

_READ_WHOLE: tuple[Kind[Any], ...] = (
    kinds.RESOURCE_QUOTAS,
    kinds.LIMIT_RANGES,
    kinds.SERVICES,
    kinds.CLAIMS,
    kinds.PRIORITY_CLASSES,
    kinds.RUNTIME_CLASSES,
    kinds.STORAGE_CLASSES,
)
_WORKLOADS: tuple[Kind[Any], ...] = tuple(
    replace(kind, record=Object)
    for kind in (kinds.DEPLOYMENTS, kinds.STATEFUL_SETS, kinds.CRON_JOBS, kinds.REPLICATION_CONTROLLERS)
)
"""As metadata only, which tells a workload that is new from one whose pods are counted already."""


def resource_quota_kinds(settings: Settings) -> list[Kind[Any]]:
    """The optional kinds to watch from the start. Any other is watched while some quota counts it."""
    if not settings.resource_quotas:
        return []
    return [*_READ_WHOLE, *_WORKLOADS, *([SECRETS] if settings.count_secrets else [])]


async def follow_counted_kinds(state: State) -> None:
    """Runs for the life of a server in a cluster."""
