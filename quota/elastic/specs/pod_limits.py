"""Limits on the lists in a pod. Its author chooses their length, and all other pods wait while it is evaluated."""

from __future__ import annotations

from collections.abc import Iterator

from quota.objects import Pod
from quota.objects.pod import Affinity
from quota.resources import ResourceList

MOST_RESOURCES = 128
MOST_LABELS = 1024
MOST_CLAIMS = 256
_LEAST = 128
"""A pod with no affinity, whose other lists come to no more than this in all, is within every limit."""

_Size = tuple[int, int, str]
"""How many the pod has, the most that it may have, and of what."""


def over_limit(pod: Pod, requests: ResourceList) -> str:
    """The first limit that the pod is past, in words; empty if there is none."""
    spec = pod.spec
    containers = spec.containers + spec.init_containers
    size = (
        len(pod.metadata.labels)
        + len(requests)
        + len(containers)
        + len(spec.volumes)
        + len(spec.resource_claims)
    )
    size += len(spec.tolerations) + len(spec.node_selector) + sum([len(each.ports) for each in containers])
    if size <= _LEAST and spec.affinity is None:
        return ""
    sizes = (
        (len(pod.metadata.labels), MOST_LABELS, "labels"),
        (sum(map(bool, requests.amounts.values())), MOST_RESOURCES, "different resources"),
        (len(containers), 256, "containers"),
        (sum(bool(port.host_port) for each in containers for port in each.ports), 1024, "host ports"),
        (len(spec.volumes), 1024, "volumes"),
        (len(spec.resource_claims), MOST_CLAIMS, "resourceClaims"),
        (len(spec.tolerations), 128, "tolerations"),
        (len(spec.node_selector), 256, "nodeSelector entries"),
        *_affinity_sizes(spec.affinity or Affinity()),
    )
    return next(
        (f"it has {count} {what}, and the most is {most}" for count, most, what in sizes if count > most), ""
    )


def _affinity_sizes(affinity: Affinity) -> Iterator[_Size]:
    """Preferred terms are never evaluated, and so cost nothing."""
    required = (
        affinity.node_affinity and affinity.node_affinity.required_during_scheduling_ignored_during_execution
    )
    node_terms = required.node_selector_terms if required else ()
    expressions = [each for term in node_terms for each in (*term.match_expressions, *term.match_fields)]
    yield len(node_terms) + len(expressions), 2048, "terms and expressions of required node affinity"
    yield sum(len(each.values) for each in expressions), 20_000, "values in its required node affinity"
    yield sum(each.operator in ("Gt", "Lt") for each in expressions), 8, "expressions with Gt or Lt"
    terms = [
        term
        for each in filter(None, (affinity.pod_affinity, affinity.pod_anti_affinity))
        for term in each.required_during_scheduling_ignored_during_execution
    ]
    yield len(terms), 16, "terms of required pod affinity and anti-affinity"
    selectors = [each for term in terms for each in (term.label_selector, term.namespace_selector) if each]
    entries = sum(len(term.namespaces) for term in terms) + sum(
        len(each.match_labels) + sum(1 + len(expression.values) for expression in each.match_expressions)
        for each in selectors
    )
    yield entries, 256, "namespaces, keys and values in its required pod affinity and anti-affinity"
