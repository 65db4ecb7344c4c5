"""How many evictions the cluster's PodDisruptionBudgets allow, by the rules of the Eviction API."""

from __future__ import annotations

from functools import cache

from quota.elastic import QuotaPod
from quota.elastic.reclaim.planner import no_budgets
from quota.elastic.reclaim.victims import Budgets
from quota.objects import Pod
from quota.objects.kinds import DISRUPTION_BUDGETS, PODS
from quota.objects.workloads import PodDisruptionBudget
from server.service.state import State


def disruption_budgets(state: State) -> Budgets:
    """For one round of planning: a namespace's budgets are read once, when it is first asked about."""
    if state.cluster is None or not state.cluster.cache.served(DISRUPTION_BUDGETS):
        return no_budgets
    pods = state.cluster.cache.store(PODS)
    in_namespace = cache(state.cluster.cache.store(DISRUPTION_BUDGETS).in_namespace)

    def of(pod: QuotaPod) -> dict[str, int]:
        record = pods.get(pod.namespace, pod.name)
        return allowed_evictions(record, in_namespace(pod.namespace)) if record else {}

    return of


def allowed_evictions(pod: Pod, budgets: list[PodDisruptionBudget]) -> dict[str, int]:
    if pod.status.phase == "Pending":
        return {}
    covering = [
        each for each in budgets if each.spec.selector and each.spec.selector.matches(pod.metadata.labels)
    ]
    if len(covering) != 1:
        # The API refuses to evict a pod that more than one budget covers.
        return {each.metadata.key: 0 for each in covering}
    budget, ready = covering[0], pod.status.condition("Ready")
    if (ready is None or ready.status != "True") and (
        budget.spec.unhealthy_pod_eviction_policy == "AlwaysAllow"
        or budget.status.current_healthy >= budget.status.desired_healthy > 0
    ):
        return {}
    return {budget.metadata.key: budget.status.disruptions_allowed}
