"""The objects that ResourceQuotas count, from the cluster cache or from files."""

from __future__ import annotations

from typing import Any

from quota.objects.kinds import Kind
from server.service.settings import Settings
from server.service.state import State


def resource_quota_kinds(settings: Settings) -> list[Kind[Any]]:
    """The optional kinds to watch from the start."""
    return []


async def follow_counted_kinds(state: State) -> None:
    """Runs for the life of a server in a cluster."""
