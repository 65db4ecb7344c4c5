"""The cluster's PodDisruptionBudgets, from the cache."""

from __future__ import annotations

from functools import cache
from typing import TYPE_CHECKING

from quota.elastic import QuotaPod
from quota.elastic.engine import DisruptionBudgets, allowed_evictions, no_disruption_budgets
from quota.objects.kinds import DISRUPTION_BUDGETS, PODS

if TYPE_CHECKING:
    from server.service.state import State


def disruption_budgets(state: State) -> DisruptionBudgets:
    """For one round of planning: a namespace's budgets are read once, when it is first asked about."""
    if state.cluster is None or not state.cluster.cache.served(DISRUPTION_BUDGETS):
        return no_disruption_budgets
    pods = state.cluster.cache.store(PODS)
    in_namespace = cache(state.cluster.cache.store(DISRUPTION_BUDGETS).in_namespace)

    def of(pod: QuotaPod) -> dict[str, int]:
        record = pods.get(pod.namespace, pod.name)
        return allowed_evictions(record, in_namespace(pod.namespace)) if record else {}

    return of
