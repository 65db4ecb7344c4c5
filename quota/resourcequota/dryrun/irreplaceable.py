"""The workloads that exist, and whose next pod a new or changed LimitRange would refuse."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Sequence

from msgspec.structs import replace

from quota.objects.kinds import LIMIT_RANGES, PODS
from quota.objects.meta import ObjectMeta
from quota.objects.pod import Container, Pod, PodSpec, ResourceRequirements
from quota.objects.quotas import LimitRange
from quota.resourcequota.dryrun.controllers import controllers_of
from quota.resourcequota.dryrun.defaults import prepare
from quota.resourcequota.dryrun.limit_ranges import container_defaults
from quota.resourcequota.dryrun.plan import Change, Plan
from quota.resourcequota.lister import Lister, MemoryLister, namespace_of, records
from quota.resourcequota.request import Request
from quota.resources import ResourceList
from quota.steps import Steps

_MOST_NAMED = 10
"""Workloads in one namespace."""


def irreplaceable(plans: Sequence[Plan], lister: Lister) -> Steps[list[str]]:
    """The warnings. A workload that is rolled out with the same change has its own forecast instead."""
    changed = defaultdict[str, list[LimitRange]](list)
    rolled_out = defaultdict[str, set[tuple[str, str]]](set)
    for plan in plans:
        item = plan.source
        if isinstance(item, LimitRange) and plan.change is not Change.NONE and not plan.unchecked:
            changed[namespace_of(item)].append(item)
        elif plan.change is Change.ROLLOUT:
            rolled_out[namespace_of(item)].add((item.kind, item.metadata.name))
    warnings = []
    for namespace, ranges in changed.items():
        warnings += yield from _in_namespace(namespace, ranges, rolled_out[namespace], lister)
    return warnings


def _in_namespace(
    namespace: str, changed: list[LimitRange], skipped: Collection[tuple[str, str]], lister: Lister
) -> Steps[list[str]]:
    title = "LimitRange " + " and ".join(f"{namespace}/{each.metadata.name}" for each in changed)
    if (pods := records(lister, PODS, namespace)) is None:
        return [f"{title} was not checked against existing pods, since the server cannot read them all"]
    old = sorted(records(lister, LIMIT_RANGES, namespace) or (), key=lambda each: each.metadata.name)
    before, after, defaults = MemoryLister(old), MemoryLister([*old, *changed]), container_defaults(old)
    refused: dict[tuple[str, str], str] = {}
    tried: set[object] = set()
    for pod in pods:
        yield
        owners = () if pod.finished else controllers_of(pod)
        if not owners or (owner := owners[-1]) in skipped or owner in refused:
            continue
        if (alike := (owner, pod.spec.containers, pod.spec.init_containers, pod.spec.resources)) in tried:
            continue
        tried.add(alike)
        # A pod does not show whether a figure that equals the old default is in its template, so both are tried.
        readings = _successor(pod, ResourceRequirements()), _successor(pod, defaults)
        causes = [_new_refusal(each, before, after) for each in readings]
        if any(causes):
            finding = "could not be replaced" if all(causes) else "may not be replaceable"
            refused[owner] = f"{' '.join(owner)} {finding}: {causes[0] or causes[1]}"
    lines = sorted(refused.values())
    if rest := lines[_MOST_NAMED:]:
        lines[_MOST_NAMED:] = [f"{len(rest)} more of the namespace's workloads may not be replaceable"]
    return [f"with {title}, the pods of {line}" for line in lines]


def _new_refusal(pod: Pod, before: Lister, after: Lister) -> str:
    was, would_be = (prepare(Request(PODS.resource, pod), each).message for each in (before, after))
    return "" if would_be == was else would_be


def _successor(pod: Pod, defaults: ResourceRequirements) -> Pod:
    """What a LimitRange reads of the pod, without the figures that equal `defaults`."""

    def without(given: ResourceList, default: ResourceList) -> ResourceList:
        return given.mask([name for name in given if name not in default or given[name] != default[name]])

    def written(container: Container) -> Container:
        requests = without(container.resources.requests, defaults.requests)
        limits = without(container.resources.limits, defaults.limits)
        return replace(container, resources=ResourceRequirements(requests=requests, limits=limits))

    spec = PodSpec(
        containers=tuple(map(written, pod.spec.containers)),
        init_containers=tuple(map(written, pod.spec.init_containers)),
        resources=pod.spec.resources,
    )
    return replace(pod, metadata=ObjectMeta(name=pod.metadata.name, namespace=namespace_of(pod)), spec=spec)
