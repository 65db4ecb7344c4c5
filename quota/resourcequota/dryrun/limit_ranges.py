"""LimitRanges: the defaults that they give containers, and what they refuse."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from quota.objects.meta import Object
from quota.objects.pod import Pod, PodSpec, ResourceRequirements
from quota.objects.pod_resources import pod_requirements
from quota.objects.quotas import LimitRange, LimitRangeItem
from quota.objects.storage import PersistentVolumeClaim
from quota.quantity import Quantity
from quota.resources import NO_RESOURCES, ResourceList


def container_defaults(ranges: Iterable[LimitRange]) -> ResourceRequirements:
    """The figures for a container that gives none. The first range wins, and within it the last item."""
    requests: dict[str, Quantity] = {}
    limits: dict[str, Quantity] = {}
    for limit_range in ranges:
        for item in reversed(limit_range.spec.limits):
            if item.type == "Container":
                limits = {**item.max, **item.default, **limits}
                requests = {**item.min, **item.max, **item.default, **item.default_request, **requests}
    return ResourceRequirements(requests=ResourceList(requests), limits=ResourceList(limits))


def violations(limit_range: LimitRange, item: Object) -> list[str]:
    """Each bound that a defaulted pod or claim breaks, in the API server's words."""
    return [
        problem
        for bounds in limit_range.spec.limits
        for figures in _subjects(bounds.type, item)
        for problem in _broken(bounds, figures)
    ]


def _subjects(bounded: str, item: Object) -> list[ResourceRequirements]:
    match bounded, item:
        case "Container", Pod(spec=spec):
            return [container.resources for container in spec.containers + spec.init_containers]
        case "Pod", Pod(spec=spec):
            bare = PodSpec(
                containers=spec.containers, init_containers=spec.init_containers, resources=spec.resources
            )
            return [pod_requirements(Pod(spec=bare))]
        case "PersistentVolumeClaim", PersistentVolumeClaim(spec=claim):
            return [replace(claim.resources, limits=NO_RESOURCES)]
    return []


def _broken(bounds: LimitRangeItem, figures: ResourceRequirements) -> Iterator[str]:
    request, limit = ("request", figures.requests), ("limit", figures.limits)
    capped = [request] if bounds.type == "PersistentVolumeClaim" else [limit, request]
    for word, bound, sides in (("minimum", bounds.min, [request, limit]), ("maximum", bounds.max, capped)):
        for name in bound.names():
            if problem := _outside(name, bound[name], sides, is_minimum=word == "minimum"):
                yield f"{word} {name} usage per {bounds.type} is {bound[name]}{problem}"
    if bounds.type != "PersistentVolumeClaim":
        for name, most in sorted(bounds.max_limit_request_ratio.items()):
            if problem := _too_elastic(most, figures.requests.get(name), figures.limits.get(name)):
                yield f"{name} max limit to request ratio per {bounds.type} is {most}, but {problem}"


def _outside(name: str, bound: Quantity, sides: list[tuple[str, ResourceList]], is_minimum: bool) -> str:
    """The first of `sides` must be given; the other is checked if it is."""
    if name not in sides[0][1]:
        return f".  No {sides[0][0]} is specified"
    for side, given in sides:
        if name in given and (given[name] < bound if is_minimum else given[name] > bound):
            return f", but {side} is {given[name]}"
    return ""


def _too_elastic(most: Quantity, request: Quantity | None, limit: Quantity | None) -> str:
    if not request:
        return "no request is specified or request is 0"
    if not limit:
        return "no limit is specified or limit is 0"
    # In floating point as the API server has it, since its rounding decides some cases at the bound.
    ratio = limit.milli_value / request.milli_value
    return f"provided ratio is {ratio:f}" if ratio * 1000 > most.milli_value else ""
