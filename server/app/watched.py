"""What the enabled features need from the cluster."""

from __future__ import annotations

from typing import Any

from quota.objects.kinds import (
    DAEMON_SETS,
    DISRUPTION_BUDGETS,
    FLAVORS,
    GROUP_KINDS,
    JOBS,
    NAMESPACES,
    NODES,
    PODS,
    REPLICA_SETS,
    Kind,
)
from server.cluster.cache import ClusterCache
from server.cluster.client import ApiClient
from server.feeds.devices import DEVICE_KINDS
from server.feeds.volumes import VOLUME_KINDS
from server.service.checks.listers import resource_quota_kinds
from server.service.settings import ReclaimMode, Settings

REQUIRED_KINDS: tuple[Kind[Any], ...] = (FLAVORS, *GROUP_KINDS, NODES, PODS)
UNFINISHED_PODS: dict[Kind[Any], str] = {PODS: "status.phase!=Succeeded,status.phase!=Failed"}


def optional_kinds(settings: Settings) -> list[Kind[Any]]:
    """Scheduling never waits for these. Replica sets and jobs lead from a pod to the workload that people know.

    A pod counts as a DaemonSet's only if that DaemonSet exists. A partly bound gang is taken back, within its
    disruption budgets, even with reclaim off. Namespaces matter only to a group that selects them.
    """
    budgets = [] if settings.reclaim is ReclaimMode.OFF and settings.shadow else [DISRUPTION_BUDGETS]
    return list(
        dict.fromkeys(
            [
                NAMESPACES,
                REPLICA_SETS,
                JOBS,
                DAEMON_SETS,
                *VOLUME_KINDS,
                *DEVICE_KINDS,
                *budgets,
                *resource_quota_kinds(settings),
            ]
        )
    )


def cluster_cache(settings: Settings, client: ApiClient) -> ClusterCache:
    # Only `count/pods` counts finished pods, of which a batch cluster has many.
    selectors = {} if settings.resource_quotas else UNFINISHED_PODS
    return ClusterCache(
        client,
        REQUIRED_KINDS,
        optional=optional_kinds(settings),
        field_selectors=selectors,
        stale_after=settings.stale_after,
    )
