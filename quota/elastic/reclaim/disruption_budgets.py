"""How many evictions PodDisruptionBudgets allow, by the rules of the Eviction API."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from quota.elastic.model.pod import QuotaPod
from quota.objects import Pod
from quota.objects.workloads import PodDisruptionBudget

DisruptionBudgets = Callable[[QuotaPod], Mapping[str, int]]
"""The disruption budgets that evicting a pod draws on, by name, with the evictions that each allows now."""


def no_disruption_budgets(_: QuotaPod) -> dict[str, int]:
    return {}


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
