"""Lists the objects that ResourceQuotas count, from the cluster cache or from files."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

from quota.objects import Object, ResourceQuota, kinds
from quota.objects.kinds import Kind
from quota.resourcequota import MemoryLister
from server.service.checks.cache_lister import CacheLister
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
    Kind(kind.api_version, kind.name, kind.plural, Object)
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
    lister = lister_of(state)
    if isinstance(lister, CacheLister) and state.settings.resource_quotas:
        await lister.follow()


class FileLister:
    """What a standalone server's files held. Files that have no priority or runtime class say nothing of them."""

    def __init__(self, objects: Sequence[Object]) -> None:
        self._held = MemoryLister(objects)
        self._quotas = [item for item in objects if isinstance(item, ResourceQuota)]

    def serves(self, resource: str) -> bool:
        return self._held.serves(resource)

    def objects(self, resource: str, namespace: str) -> Sequence[Object] | None:
        return None if self.why_unknown(resource, namespace) else self._held.objects(resource, namespace)

    def why_unknown(self, resource: str, namespace: str) -> str | None:
        classes = kinds.PRIORITY_CLASSES.resource, kinds.RUNTIME_CLASSES.resource
        if resource in classes and not self._held.objects(resource, namespace):
            return f"the server's files have no {resource}"
        return None

    def quotas(self) -> Iterable[ResourceQuota]:
        return self._quotas


@cache
def lister_of(state: State) -> CacheLister | FileLister:
    """The server's one lister. Its `why_unknown` says why `objects` is None, if it is."""
    settings = state.settings
    if state.cluster is None:
        return FileLister(state.objects)
    never_watched = (
        {}
        if settings.count_secrets
        else {SECRETS.resource: "secrets are not watched without --count-secrets"}
    )
    return CacheLister(state.cluster, resource_quota_kinds(settings), never_watched, settings.stale_after)
