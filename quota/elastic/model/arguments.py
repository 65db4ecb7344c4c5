"""Checks of what a caller passes to the manager. Each raises an error that names the cause."""

from __future__ import annotations

import math
from collections.abc import Sequence

from quota.elastic.model.errors import InvalidError
from quota.elastic.model.options import Options
from quota.elastic.model.pod import QuotaPod
from quota.resources import ResourceList


def require_valid_options(options: Options) -> None:
    require_valid_amounts("the default group's max", options.default_max)
    if not options.reserve_after >= 0:
        raise InvalidError(f"reserve_after cannot be {options.reserve_after}: it is a number of seconds")
    if not options.max_grace >= 1:
        raise InvalidError(
            f"max_grace cannot be {options.max_grace:g}: it is at least 1 second, "
            "since a pod with no grace period is removed while it may still run"
        )
    if not options.start_timeout > 0:
        raise InvalidError(f"start_timeout cannot be {options.start_timeout:g}: it is a number of seconds")
    if not (options.half_life is None or 1 <= options.half_life < math.inf):
        raise InvalidError(f"half_life cannot be {options.half_life:g}: it is at least 1 second, or None")


def require_one_gang(pods: Sequence[QuotaPod]) -> None:
    for pod in pods:
        require_valid_pod(pod)
    keys = {pod.gang.key(pod.namespace) if pod.gang else "" for pod in pods}
    if len(keys) != 1 or "" in keys:
        raise InvalidError("the pods must all name one gang")
    if len({pod.uid for pod in pods}) < len(pods):
        raise InvalidError("a pod is given twice")


def require_valid_pod(pod: QuotaPod) -> None:
    if not pod.uid:
        raise InvalidError("a pod needs a UID")
    if pod.gang:
        if not pod.gang.name or min(pod.gang.size, pod.gang.role_size) < 0:
            raise InvalidError("a gang needs a name, and its size cannot be negative")
        require_valid_amounts("a gang's later requests", pod.gang.later_requests)
    if (lifetime := pod.lifetime) and not (
        lifetime.active_deadline >= 0 and lifetime.expected_duration >= 0 and lifetime.deadline_at > -math.inf
    ):
        raise InvalidError("a pod's lifetime is in seconds, and its durations cannot be negative")
    require_valid_amounts("a pod's requests", pod.requests)


def require_valid_amounts(what: str, resources: ResourceList) -> None:
    if not isinstance(resources, ResourceList):
        raise TypeError(f"{what} must be a ResourceList, not {type(resources).__name__}")
    for resource, amount in resources.amounts.items():
        if amount < 0:
            raise InvalidError(f"{what}: {resource}: {resources[resource]} is negative")
