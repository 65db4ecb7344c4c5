"""Pods: compute, huge pages, ephemeral storage and extended resources, and the pod scopes."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from datetime import UTC, datetime

from quota.caches import cached
from quota.objects.pod import Pod, PodAffinity, ResourceRequirements
from quota.objects.pod_resources import defaulted_resources, is_extended, is_pod_level, pod_requirements
from quota.objects.quotas import ScopeRequirement
from quota.quantity import Quantity
from quota.resourcequota.evaluator import Evaluator
from quota.resourcequota.request import Operation, Request
from quota.resourcequota.scopes import selects
from quota.resources import ResourceList

_COMPUTE = ("cpu", "memory", "ephemeral-storage")
_TRACKED = {"pods", "count/pods"} | {p + name for p in ("", "requests.", "limits.") for name in _COMPUTE}
_MANDATORY = {prefix + name for prefix in ("", "requests.", "limits.") for name in ("cpu", "memory")}
"""Where a quota limits one of these, every container must give a figure for it."""
_ONLY_COUNTED = ResourceList({"count/pods": 1})


class PodEvaluator(Evaluator[Pod]):
    resource = "pods"

    def tracks(self, name: str) -> bool:
        if name in _TRACKED or name.startswith(("hugepages-", "requests.hugepages-")):
            return True
        return name.startswith("requests.") and is_extended(name)

    def handles(self, request: Request) -> bool:
        new, old = request.item, request.old
        if request.operation is not Operation.UPDATE:
            return True
        return isinstance(new, Pod) and isinstance(old, Pod) and _has_deadline(new) != _has_deadline(old)

    def matches_scope(self, scope: ScopeRequirement, item: Pod) -> bool:
        match scope.scope_name:
            case "Terminating":
                return _has_deadline(item)
            case "NotTerminating":
                return not _has_deadline(item)
            case "BestEffort":
                return _is_best_effort(item)
            case "NotBestEffort":
                return not _is_best_effort(item)
            case "PriorityClass":
                name = item.spec.priority_class_name
                return selects(scope, [name] if name else [])
            case "CrossNamespacePodAffinity" if affinity := item.spec.affinity:
                return _crosses(affinity.pod_affinity) or _crosses(affinity.pod_anti_affinity)
        return False

    def constraints(self, required: Collection[str], item: Pod) -> Mapping[str, tuple[str, ...]]:
        spec = item.spec
        if spec.resources and any(map(is_pod_level, [*spec.resources.requests, *spec.resources.limits])):
            return {}
        given = {
            container.name: _usage(defaulted_resources(container))
            for container in spec.containers + spec.init_containers
        }
        missing = {
            name: tuple(sorted(container for container, usage in given.items() if name not in usage))
            for name in sorted(_MANDATORY.intersection(required))
        }
        return {name: containers for name, containers in missing.items() if containers}

    def usage(self, item: Pod, now: datetime) -> ResourceList:
        return _ONLY_COUNTED if item.finished or _is_overdue(item, now) else _usage(pod_requirements(item))


@cached(4096)
def _usage(pod: ResourceRequirements) -> ResourceList:
    used = {"count/pods": Quantity(1), "pods": Quantity(1)}
    for name, quantity in pod.requests.items():
        if name in _COMPUTE or name.startswith("hugepages-"):
            used[name] = used[f"requests.{name}"] = quantity
        elif is_extended(name):
            used[f"requests.{name}"] = quantity
    used |= {f"limits.{name}": quantity for name, quantity in pod.limits.mask(_COMPUTE).items()}
    return ResourceList(used)


def _is_overdue(pod: Pod, now: datetime) -> bool:
    """Kubernetes stops charging for a pod that outlives its deletion by a second grace period."""
    deleted, grace = pod.metadata.deletion_timestamp, pod.metadata.deletion_grace_period_seconds
    if deleted is None or grace is None:
        return False
    return (now - deleted.replace(tzinfo=deleted.tzinfo or UTC)).total_seconds() > grace


def _has_deadline(pod: Pod) -> bool:
    deadline = pod.spec.active_deadline_seconds
    return deadline is not None and deadline >= 0


def _is_best_effort(pod: Pod) -> bool:
    if pod.status.qos_class:
        return pod.status.qos_class == "BestEffort"
    spec = pod.spec
    parts = (
        [spec.resources] if spec.resources else [c.resources for c in spec.containers + spec.init_containers]
    )
    return not any(
        part.requests.get(name) or part.limits.get(name) for part in parts for name in ("cpu", "memory")
    )


def _crosses(affinity: PodAffinity | None) -> bool:
    """Whether any term looks beyond the pod's own namespace."""
    if affinity is None:
        return False
    preferred = affinity.preferred_during_scheduling_ignored_during_execution
    terms = (
        *affinity.required_during_scheduling_ignored_during_execution,
        *(weighted.pod_affinity_term for weighted in preferred),
    )
    return any(term.namespaces or term.namespace_selector is not None for term in terms)
