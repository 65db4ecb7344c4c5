"""A pod's effective requests and limits, as kube-scheduler and ResourceQuota count them."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from quota.caches import cached
from quota.objects.pod import Container, ContainerStatus, Pod, ResourceRequirements
from quota.resources import NO_RESOURCES, ResourceList


def pod_requests(pod: Pod) -> ResourceList:
    """The larger of running and starting up, or the pod-level figure where there is one, plus overhead.

    A limit with no request stands for the request, as the API server would default it. A container that is
    being resized counts for the most that it asks for, was granted or has.
    """
    return _requests(_inputs(pod))


def pod_limits(pod: Pod) -> ResourceList:
    """The same for limits. Overhead adds only to a limit that is set."""
    return pod_requirements(pod).limits


def pod_requirements(pod: Pod) -> ResourceRequirements:
    """Both at once, for less than the cost of asking for each."""
    return _requirements(_inputs(pod))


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

    def status_of(self, container: Container) -> ContainerStatus | None:
        if container in self.init_containers and container.restart_policy != "Always":
            return None
        return next((status for status in self.statuses if status.name == container.name), None)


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
def _requests(pod: _Inputs) -> ResourceList:
    def of(container: Container) -> ResourceList:
        status = pod.status_of(container)
        if status is None or status.resources is None:
            return container_requests(container)
        granted = status.resources.requests.max(status.allocated_resources)
        return granted if pod.infeasible else container_requests(container).max(granted)

    total = _aggregate(pod, of)
    if pod.pod_level is not None:
        limits = pod.pod_level.limits
        defaulted = limits.mask(name for name in limits if name not in total or name.startswith("hugepages-"))
        total = _overlay(total, _pod_level(_overlay(defaulted, pod.pod_level.requests)))
    return total + pod.overhead


@cached(16384)
def _requirements(pod: _Inputs) -> ResourceRequirements:
    return ResourceRequirements(requests=_requests(pod), limits=_limits(pod))


def _limits(pod: _Inputs) -> ResourceList:
    def of(container: Container) -> ResourceList:
        status = pod.status_of(container)
        if status is None or status.resources is None:
            return container.resources.limits
        actual = status.resources.limits
        return actual if pod.infeasible else container.resources.limits.max(actual)

    total = _aggregate(pod, of)
    if pod.pod_level is not None:
        total = _overlay(total, _pod_level(pod.pod_level.limits))
    return total + pod.overhead.mask(total.without_zeros())


def _aggregate(pod: _Inputs, of: Callable[[Container], ResourceList]) -> ResourceList:
    sidecars = starting = NO_RESOURCES
    for container in pod.init_containers:
        with_sidecars = sidecars + of(container)
        starting = starting.max(with_sidecars)
        if container.restart_policy == "Always":
            sidecars = with_sidecars
    return sum(map(of, pod.containers), sidecars).max(starting)


def _pod_level(resources: ResourceList) -> ResourceList:
    return resources.mask(filter(is_pod_level, resources))


def _overlay(base: ResourceList, top: ResourceList) -> ResourceList:
    return base.mask(name for name in base if name not in top) + top
