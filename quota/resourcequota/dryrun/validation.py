"""The API server's checks that a pod's requests and limits agree, which defaults can make a pod fail."""

from __future__ import annotations

from collections.abc import Iterator

from quota.objects.pod import Pod, PodSpec, ResourceRequirements
from quota.objects.pod_resources import is_extended, pod_requirements
from quota.quantity import Quantity


def contradictions(spec: PodSpec) -> Iterator[str]:
    """What is wrong with a defaulted pod's figures, in the API server's words."""
    if not spec.containers:
        yield "spec.containers: Required value"
    for field, containers in (("containers", spec.containers), ("initContainers", spec.init_containers)):
        for index, container in enumerate(containers):
            yield from _within(f"spec.{field}[{index}].resources", container.resources)
    if spec.resources is None:
        return
    yield from _within("spec.resources", spec.resources)
    needed = containers_total(spec).requests
    for name in needed.exceeded(spec.resources.requests):
        rule = f"greater than or equal to aggregate container requests of {needed[name]}"
        yield _invalid(f"spec.resources.requests[{name}]", spec.resources.requests[name], rule)
    for index, container in enumerate(spec.containers):
        limits = container.resources.limits
        for name in limits.exceeded(spec.resources.limits):
            rule = f"less than or equal to pod limits of {spec.resources.limits[name]}"
            yield _invalid(f"spec.resources.containers[{index}][{name}].limits", limits[name], rule)


def containers_total(spec: PodSpec) -> ResourceRequirements:
    """What the containers come to, without pod-level figures or overhead."""
    return pod_requirements(
        Pod(spec=PodSpec(containers=spec.containers, init_containers=spec.init_containers))
    )


def _within(path: str, figures: ResourceRequirements) -> Iterator[str]:
    for side, given in (("limits", figures.limits), ("requests", figures.requests)):
        for name in given.negative_names():
            yield _invalid(f"{path}.{side}[{name}]", given[name], "greater than or equal to 0")
    for name, request in sorted(figures.requests.items()):
        limit = figures.limits.get(name)
        exact = is_extended(name) or name.startswith("hugepages-")
        if limit is None:
            if exact:
                yield f"{path}.limits: Required value: Limit must be set for non overcommitable resources"
        elif exact and request != limit:
            yield _invalid(f"{path}.requests", request, f"equal to {name} limit of {limit}")
        elif request > limit:
            yield _invalid(f"{path}.requests", request, f"less than or equal to {name} limit of {limit}")


def _invalid(path: str, value: Quantity, rule: str) -> str:
    return f'{path}: Invalid value: "{value}": must be {rule}'
