"""A pod's effective requests and limits, as kube-scheduler and ResourceQuota count them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from quota.caches import cached
from quota.objects.pod import Container, ContainerStatus, Pod, ResourceRequirements
from quota.quantity import Quantity
from quota.resources import NO_RESOURCES, ResourceList, _wrap

_NO_STATUS = ContainerStatus()


def pod_requests(pod: Pod) -> ResourceList:
    """The larger of running and starting up, or the pod-level figure where there is one, plus overhead.

    A limit with no request stands for the request, as the API server would default it. A container, or a
    pod-level figure, that is being resized counts for the most that it asks for, was granted or has.
    """
    granted, status = NO_RESOURCES, pod.status
    if pod.spec.resources and pod.spec.resources.requests and status.resources:
        granted = status.resources.requests.max(status.allocated_resources)
    return _requests(granted, *_inputs(pod))


def pod_limits(pod: Pod) -> ResourceList:
    """The same for limits, as a ResourceQuota counts them. Overhead adds only to a limit that is set."""
    return pod_requirements(pod).limits


def pod_requirements(pod: Pod) -> ResourceRequirements:
    """Both, as a ResourceQuota counts them. Unlike the scheduler, it takes pod-level figures from the spec alone."""
    return _requirements(*_inputs(pod))


def container_requests(container: Container) -> ResourceList:
    """A container's requests once the API server has filled them in from its limits."""
    return _overlay(container.resources.limits, container.resources.requests)


def defaulted_resources(container: Container) -> ResourceRequirements:
    """Those requests, with the container's limits."""
    return ResourceRequirements(requests=container_requests(container), limits=container.resources.limits)


def is_pod_level(resource: str) -> bool:
    """Whether `spec.resources` may name this resource."""
    return resource in ("cpu", "memory") or resource.startswith("hugepages-")


def is_extended(resource: str) -> bool:
    """Whether a vendor defines this resource, as with `nvidia.com/gpu`."""
    return "/" in resource and "kubernetes.io/" not in resource


class _Inputs(NamedTuple):
    """All that the result depends on, so that replicas are computed once and share it."""

    containers: tuple[Container, ...]
    init_containers: tuple[Container, ...]
    pod_level: ResourceRequirements | None
    overhead: ResourceList
    statuses: tuple[ContainerStatus, ...]
    infeasible: bool


def _inputs(pod: Pod) -> _Inputs:
    spec, status = pod.spec, pod.status
    resize = status.condition("PodResizePending")
    return _Inputs(
        spec.containers,
        spec.init_containers,
        spec.resources,
        spec.overhead,
        status.container_statuses + status.init_container_statuses,
        resize is not None and resize.reason == "Infeasible",
    )


@cached(16384)
def _requests(granted: ResourceList, *inputs: Any) -> ResourceList:
    """`granted` is what the pod's own status shows for the pod as a whole, if that counts."""
    pod = _Inputs(*inputs)

    def of(container: Container, status: ContainerStatus) -> ResourceList:
        if status.resources is None:
            return container_requests(container).max(status.allocated_resources)
        has = status.resources.requests.max(status.allocated_resources)
        return has if pod.infeasible else container_requests(container).max(has)

    total = _aggregate(pod, of)
    if pod.pod_level is not None:
        limits = pod.pod_level.limits
        defaulted = limits.mask(name for name in limits if name not in total or name.startswith("hugepages-"))
        total = _overlay(total, _pod_level(_overlay(defaulted, pod.pod_level.requests)))
    total += pod.overhead
    # The kubelet's figures include the overhead already.
    granted = _pod_level(granted)
    return _overlay(total, granted) if pod.infeasible else total.max(granted)


@cached(16384)
def _requirements(*inputs: Any) -> ResourceRequirements:
    return ResourceRequirements(requests=_requests(NO_RESOURCES, *inputs), limits=_limits(_Inputs(*inputs)))


def _limits(pod: _Inputs) -> ResourceList:
    def of(container: Container, status: ContainerStatus) -> ResourceList:
        if status.resources is None:
            return container.resources.limits
        actual = status.resources.limits
        return actual if pod.infeasible else container.resources.limits.max(actual)

    total = _aggregate(pod, of)
    if pod.pod_level is not None:
        total = _overlay(total, _pod_level(pod.pod_level.limits))
    return total + pod.overhead.mask(total.without_zeros())


def _aggregate(pod: _Inputs, of: Callable[[Container, ContainerStatus], ResourceList]) -> ResourceList:
    """An init container runs beside the sidecars before it. Each container costs only the names that it has."""
    statuses = {status.name: status for status in pod.statuses}
    running: dict[str, Quantity] = {}
    starting: dict[str, Quantity] = {}
    for position, container in enumerate(pod.init_containers + pod.containers):
        stays = position >= len(pod.init_containers) or container.restart_policy == "Always"
        for name, quantity in of(container, statuses.get(container.name, _NO_STATUS)).items():
            needed = running[name] + quantity if name in running else quantity
            if stays:
                running[name] = needed
            elif name not in starting or starting[name] < needed:
                starting[name] = needed
    return _wrap(running).max(_wrap(starting))


def _pod_level(resources: ResourceList) -> ResourceList:
    return resources.mask(filter(is_pod_level, resources))


def _overlay(base: ResourceList, top: ResourceList) -> ResourceList:
    return base.mask(name for name in base if name not in top) + top
