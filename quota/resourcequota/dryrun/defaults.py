"""From an object as it was written to the object that the API server's quota plugin sees."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from msgspec.structs import replace

from quota.objects.kinds import LIMIT_RANGES, PRIORITY_CLASSES, RUNTIME_CLASSES, STORAGE_CLASSES
from quota.objects.meta import Object
from quota.objects.pod import Container, Pod, PodSpec, PodStatus, ResourceRequirements
from quota.objects.pod_resources import defaulted_resources, is_pod_level
from quota.objects.quotas import LimitRange
from quota.objects.storage import ClaimStatus, PersistentVolumeClaim
from quota.quantity import Quantity
from quota.resourcequota.dryrun.classes import (
    ClassError,
    check_overhead,
    with_overhead,
    with_priority,
    with_storage_class,
)
from quota.resourcequota.dryrun.limit_ranges import container_defaults, violations
from quota.resourcequota.dryrun.validation import containers_total, contradictions
from quota.resourcequota.lister import Lister, records
from quota.resourcequota.request import Operation, Request
from quota.resourcequota.verdict import Refusal, Verdict
from quota.resources import ResourceList

_PRECISION = Quantity("1m")
"""The API server rounds every figure of a resource list up to this."""


def prepare(request: Request, lister: Lister) -> Verdict:
    """Run the steps that come before quota. If they allow it, the verdict's request has its defaults."""
    try:
        return _run_plugins(_as_decoded(request), lister)
    except ClassError as error:
        return Verdict(request, Refusal.FORBIDDEN, problems=(str(error),))


def _run_plugins(request: Request, lister: Lister) -> Verdict:
    """In the API server's order, which decides the message for an object with several faults."""
    item = request.item
    ranges = _limit_ranges(request, lister)
    if isinstance(item, Pod):
        spec = _with_each(item.spec, lambda c: _filled(c.resources, container_defaults(ranges)))
        if request.old is None:
            spec = with_priority(spec, records(lister, PRIORITY_CLASSES))
            spec = with_overhead(spec, records(lister, RUNTIME_CLASSES))
        if problems := tuple(contradictions(spec)):
            return Verdict(request, Refusal.INVALID, problems=problems)
        item = replace(item, spec=spec)
    elif isinstance(item, PersistentVolumeClaim) and request.old is None:
        item = with_storage_class(item, records(lister, STORAGE_CLASSES))
    for limit_range in ranges:
        if problems := tuple(violations(limit_range, item)):
            return Verdict(request, Refusal.FORBIDDEN, problems=problems)
    if isinstance(item, Pod) and request.old is None:
        check_overhead(item.spec, records(lister, RUNTIME_CLASSES))
    return Verdict(Request(request.resource, item, request.old))


def _limit_ranges(request: Request, lister: Lister) -> Sequence[LimitRange]:
    if not isinstance(request.item, Pod | PersistentVolumeClaim):
        return ()
    if request.old and request.old.metadata.deletion_timestamp:
        return ()
    if isinstance(request.item, Pod) and request.operation is Operation.UPDATE:
        return ()
    return sorted(records(lister, LIMIT_RANGES, request.namespace) or (), key=lambda one: one.metadata.name)


def _as_decoded(request: Request) -> Request:
    """Apply the defaults that need no other object, and drop what a client cannot set."""
    old = request.old and _with_own_defaults(request.old)
    item = _with_own_defaults(request.item)
    before = (old or Object()).metadata
    metadata = replace(
        item.metadata,
        namespace=request.namespace,
        deletion_timestamp=before.deletion_timestamp,
        deletion_grace_period_seconds=before.deletion_grace_period_seconds,
    )
    item = replace(item, metadata=metadata)
    if isinstance(item, Pod) and isinstance(old, Pod):
        fixed = old.spec
        spec = replace(item.spec, priority_class_name=fixed.priority_class_name, overhead=fixed.overhead)
        item = replace(item, spec=spec, status=old.status)
    elif isinstance(item, Pod):
        item = replace(item, status=PodStatus(phase="Pending"))
    elif isinstance(item, PersistentVolumeClaim) and isinstance(old, PersistentVolumeClaim):
        if item.spec.storage_class_name is None:
            item = replace(item, spec=replace(item.spec, storage_class_name=old.spec.storage_class_name))
        item = replace(item, status=old.status)
    elif isinstance(item, PersistentVolumeClaim):
        item = replace(item, status=ClaimStatus())
    return Request(request.resource, item, old)


def _with_own_defaults(item: Object) -> Object:
    if not isinstance(item, Pod):
        return item
    spec = _with_each(item.spec, defaulted_resources)
    if spec.resources and (spec.resources.requests or spec.resources.limits):
        spec = replace(spec, resources=_rounded(_pod_level(spec.resources, containers_total(spec))))
    return replace(item, spec=_with_each(spec, lambda container: _rounded(container.resources)))


def _pod_level(given: ResourceRequirements, containers: ResourceRequirements) -> ResourceRequirements:
    """Huge page limits come from the containers; given any limit, so do requests, or else from the limits."""
    pages = [
        name for name in containers.limits if name.startswith("hugepages-") and name not in given.requests
    ]
    limits = {**containers.limits.mask(pages), **given.limits}
    if not limits:
        return given
    implied = {**limits, **containers.requests.mask(("cpu", "memory"))}
    requests = {name: quantity for name, quantity in implied.items() if is_pod_level(name)}
    return ResourceRequirements(
        requests=ResourceList({**requests, **given.requests}), limits=ResourceList(limits)
    )


def _with_each(spec: PodSpec, resources: Callable[[Container], ResourceRequirements]) -> PodSpec:
    def changed(containers: tuple[Container, ...]) -> tuple[Container, ...]:
        return tuple(replace(container, resources=resources(container)) for container in containers)

    return replace(spec, containers=changed(spec.containers), init_containers=changed(spec.init_containers))


def _filled(given: ResourceRequirements, defaults: ResourceRequirements) -> ResourceRequirements:
    return ResourceRequirements(
        requests=ResourceList({**defaults.requests, **given.requests}),
        limits=ResourceList({**defaults.limits, **given.limits}),
    )


def _rounded(given: ResourceRequirements) -> ResourceRequirements:
    requests, limits = (
        ResourceList({name: quantity.rounded_up(_PRECISION) for name, quantity in side.items()})
        for side in (given.requests, given.limits)
    )
    return ResourceRequirements(requests=requests, limits=limits)
