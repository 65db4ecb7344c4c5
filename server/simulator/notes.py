"""What the simulator rounds in its inputs or leaves out of them, for the reader of its results."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence

from quota import ResourceList
from quota.elastic.engine import StateView
from quota.objects import ResourceQuota
from quota.objects.quotas import LimitRange
from quota.resources import to_quantity
from server.files.documents import Document
from server.files.errors import nearest
from server.files.trace import TraceJob


def about_inputs(
    documents: Sequence[Document],
    view: StateView,
    capacity: ResourceList,
    unlimited: Sequence[str],
    jobs: Sequence[TraceJob],
) -> Iterator[str]:
    """`jobs` ask only for what the capacity has, and `unlimited` are the other resources of the trace."""
    if unlimited:
        names = ", ".join(_with_hint(resource, capacity) for resource in unlimited)
        yield f"Not limited, being in neither the capacity nor any quota: {names}."
    yield from _roundings(capacity, jobs)
    if free := sum(not job.requests for job in jobs):
        yield f"Jobs that ask for nothing limited start at once, and are left out of the waits: {free:,}."
    if view.pods:
        yield "The pods in the manifests are left out: the trace is the whole workload."
    if limits := {
        each.object.kind for each in documents if isinstance(each.object, ResourceQuota | LimitRange)
    }:
        yield f"Only elastic quotas limit the jobs. Left out of the manifests: {', '.join(sorted(limits))}."


def _with_hint(resource: str, capacity: ResourceList) -> str:
    """`gpus` is a slip for `nvidia.com/gpu` too. A device is tried before `cpu`, which is a letter off."""
    if resource in ("cpu", "memory", "ephemeral-storage") or resource.startswith("hugepages-"):
        return resource
    by_last_part = {name.rpartition("/")[2]: name for name in sorted(capacity, key=len, reverse=True)}
    near = nearest(resource, capacity.keys() - {"cpu"}) or by_last_part.get(
        nearest(resource, by_last_part) or ""
    )
    return f"{resource} (did you mean {near}?)" if near else resource


def _roundings(capacity: ResourceList, jobs: Sequence[TraceJob]) -> Iterator[str]:
    counts, examples = Counter[str](), dict[str, str]()
    for requests, count in Counter(job.requests for job in jobs).items():
        for resource, change in _rounded(requests):
            counts[resource] += count
            examples.setdefault(resource, change)
    for resource, count in sorted(counts.items()):
        yield f"Jobs whose {resource} is rounded up, as a scheduler counts it ({examples[resource]}): {count:,}."
    for resource, change in _rounded(capacity):
        yield f"The capacity of {resource} is rounded up: {change}."


def _rounded(resources: ResourceList) -> Iterator[tuple[str, str]]:
    for resource, amount in resources.amounts.items():
        if (counted := to_quantity(resource, amount)) != resources[resource]:
            yield resource, f"{resources[resource]} to {counted}"
