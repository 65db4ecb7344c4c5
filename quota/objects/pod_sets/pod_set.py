"""Some pods that are alike, and what the readers of all kinds share."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from msgspec.structs import replace

from quota.objects.decode import ObjectError
from quota.objects.meta import Labels
from quota.objects.pod import Container, PodTemplate
from quota.objects.workloads import WorkloadSpec

MOST_PODS = 2**31 - 1


class UnknownPodsError(Exception):
    """The object makes pods, but it does not tell which. The message says why."""


@dataclass(frozen=True, slots=True)
class PodSet:
    name: str
    """The role of these pods, such as `worker`. Empty for a kind that has only one."""
    template: PodTemplate
    count: int
    """How many are wanted at once. An autoscaler may add more later."""
    stage: str = ""
    """The sets of one stage are created without waiting for one another, and so can be one gang."""
    needed: int = 0
    """How many these add to that gang's minimum, even while the workload is suspended."""
    essential: int = 0
    """How many of those must be of this very set. Any pod of the stage can stand in for the rest."""


def count_of(field: str, given: int | None, default: int = 1) -> int:
    if given is not None and not 0 <= given <= MOST_PODS:
        raise ObjectError(f"{field}: expected a number from 0 to {MOST_PODS}, got {given}")
    return default if given is None else given


def job_count(spec: WorkloadSpec, succeeded: int = 0) -> int:
    size = job_size(spec, succeeded)
    return 0 if spec.suspend else size


def job_size(spec: WorkloadSpec, succeeded: int = 0) -> int:
    """The pods that a Job runs at once, unless it is suspended. With no `completions`, the first success is the end."""
    at_once = count_of("parallelism", spec.parallelism)
    if spec.completions is not None:
        at_once = min(at_once, max(0, count_of("completions", spec.completions) - succeeded))
    elif succeeded:
        return 0
    return at_once


def with_container(template: PodTemplate, container: Container) -> PodTemplate:
    return replace(template, spec=replace(template.spec, containers=(*template.spec.containers, container)))


def with_labels(template: PodTemplate, labels: Mapping[str, str]) -> PodTemplate:
    metadata = replace(template.metadata, labels=Labels({**template.metadata.labels, **labels}))
    return replace(template, metadata=metadata)
