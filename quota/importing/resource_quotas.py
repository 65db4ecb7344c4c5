"""A namespace's ResourceQuotas become one group, whose max is the least of their limits on requests."""

from __future__ import annotations

from quota.importing.draft import CHECK_CLASS, Draft, Made, Source
from quota.objects import ResourceQuota
from quota.objects.devices import PER_CLASS
from quota.objects.pod_resources import is_extended
from quota.objects.quota_group import QuotaGroupSpec
from quota.quantity import Quantity
from quota.resources import ResourceList

_COMPUTE = ("cpu", "memory", "ephemeral-storage")
_STAYS = "so keep the ResourceQuota for it"
_DIFFERENCES = (
    "it becomes a max and guarantees nothing, so add a min where one is promised; a pod past the max is "
    "created and waits; and on a full cluster the groups share in proportion to their maxes",
    "a group does not make pods state their requests, and does not hold back a resize, a DaemonSet's pod or "
    "one in a system namespace; and without --restrict-namespaces a pod may name another group",
)


def import_resource_quotas(draft: Draft) -> None:
    """They come last: a namespace that has a group from any other source keeps it."""
    by_namespace: dict[str, list[Source[ResourceQuota]]] = {}
    for each in draft.of_kind(ResourceQuota):
        by_namespace.setdefault(each.object.metadata.namespace, []).append(each)
    selectors = {
        name: selector for name, each in draft.groups.items() if (selector := each.spec.namespace_selector)
    }
    groups = len(draft.groups)
    for namespace, quotas in by_namespace.items():
        labels = draft.labels_of(namespace)
        selecting = (name for name, selector in selectors.items() if selector.matches(labels))
        if home := draft.homes.get(namespace) or next(selecting, None):
            for each in quotas:
                draft.note(
                    each, "spec.hard", f"not carried over: the namespace has the group {home}, {_STAYS}"
                )
        elif _import_namespace(draft, namespace, quotas):
            for name in (
                name for name, selector in selectors.items() if not draft.can_match(selector, namespace)
            ):
                text = f"if the group {name} selects this namespace, it loses it; add the Namespaces to the input"
                draft.note(quotas[0], "metadata.namespace", text)
    if len(draft.groups) > groups:
        for text in _DIFFERENCES:
            draft.note("every ResourceQuota", "spec.hard", text)


def _import_namespace(draft: Draft, namespace: str, quotas: list[Source[ResourceQuota]]) -> bool:
    limits = [(each, key, resource) for each in quotas for key, resource in _carried(draft, each).items()]
    if not limits:
        return False
    least: dict[str, Quantity] = {}
    for each, key, resource in limits:
        amount = each.object.spec.hard[key]
        least[resource] = min(amount, least.get(resource, amount))
    for each, key, resource in limits:
        if least[resource] != each.object.spec.hard[key]:
            text = f"the namespace has a lower limit on {resource}, so the max is {least[resource]}"
            draft.note(each, f"spec.hard.{key}", text)
    origin = limits[0][0]
    name = draft.homes[namespace] = draft.take_name(namespace, "namespace", origin, "metadata.namespace")
    draft.groups[name] = Made(QuotaGroupSpec(namespaces=(namespace,), max=ResourceList(least)), origin)
    return True


def _carried(draft: Draft, quota: Source[ResourceQuota]) -> dict[str, str]:
    """By key of `spec.hard`: the resource that a group counts for it."""
    spec = quota.object.spec
    if spec.scopes or (spec.scope_selector and spec.scope_selector.match_expressions):
        field = "spec.scopes" if spec.scopes else "spec.scopeSelector"
        draft.note(quota, field, f"nothing of this quota is carried over: a group has no scopes, {_STAYS}")
        return {}
    if not spec.hard:
        draft.note(quota, "spec.hard", "it is empty, so there is nothing to carry over")
    carried = {}
    for key in spec.hard.names():
        resource, field = key.removeprefix("requests."), f"spec.hard.{key}"
        if resource in _COMPUTE or resource.startswith("hugepages-"):
            carried[key] = resource
        elif key.endswith(PER_CLASS) and key == resource:
            carried[key] = resource
            draft.note(quota, field, CHECK_CLASS)
        elif key != resource and is_extended(resource) and not key.endswith(PER_CLASS):
            carried[key] = resource
        else:
            draft.note(quota, field, f"not carried over: {_why_not(key)}")
    return carried


def _why_not(key: str) -> str:
    resource = key.removeprefix("limits.")
    if "/" in resource and not (key.startswith(("count/", "requests.")) or ".storage.k8s.io/" in key):
        return f"Kubernetes ignores this key too; the one that limits the resource is requests.{resource}"
    if key != resource:
        return f"a group counts requests and not limits, {_STAYS}"
    return f"a group counts neither objects nor storage, {_STAYS}"
