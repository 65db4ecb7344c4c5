"""From a pod's and its Job's `activeDeadlineSeconds`, and the pod's annotation, to a `Lifetime`."""

from __future__ import annotations

import math
from contextlib import suppress

from msgspec.structs import replace

from quota.caches import cached
from quota.durations import parse_duration
from quota.elastic.model.lifetime import Lifetime
from quota.elastic.model.pod import QuotaPod
from quota.objects import Pod
from quota.objects.meta import ObjectMeta
from quota.objects.workloads import Job

EXPECTED_DURATION = "fairweir.io/expected-duration"
_LONGEST_TEXT = 64
_LONGEST_LIMIT = 2**63


def of_pod(pod: Pod) -> Lifetime | None:
    """An annotation that cannot be read is passed over, since it is only for estimates."""
    limit, text = pod.spec.active_deadline_seconds, pod.metadata.annotations.get(EXPECTED_DURATION)
    return None if limit is None and text is None else _stated(limit, (text or "")[: _LONGEST_TEXT + 1])


def of_job(job: Job) -> Lifetime | None:
    """Its deadline counts from its own start, so it is also the longest that any of its pods can run."""
    if (limit := _limit(job.spec.active_deadline_seconds)) == math.inf:
        return None
    began = job.status and job.status.start_time
    return Lifetime(limit=limit, ends_by=began.timestamp() + limit if began else math.inf)


def within(pod: QuotaPod, of_its_job: Lifetime | None) -> QuotaPod:
    if of_its_job is None:
        return pod
    return replace(pod, lifetime=pod.lifetime.within(of_its_job) if pod.lifetime else of_its_job)


def problem_of(meta: ObjectMeta) -> str:
    """Why a pod's annotation is passed over; empty if it is not."""
    try:
        _expected(meta.annotations.get(EXPECTED_DURATION, "0s"))
    except ValueError as error:
        return f"annotation {EXPECTED_DURATION}: {error}"
    return ""


@cached(4096)
def _stated(limit: int | None, text: str) -> Lifetime | None:
    expected = math.inf
    with suppress(ValueError):
        expected = _expected(text)
    lifetime = Lifetime(limit=_limit(limit), expected=expected)
    return None if lifetime == Lifetime() else lifetime


def _limit(seconds: int | None) -> float:
    return seconds if seconds is not None and 0 <= seconds < _LONGEST_LIMIT else math.inf


def _expected(text: str) -> float:
    if len(text) > _LONGEST_TEXT:
        raise ValueError(f"it is longer than {_LONGEST_TEXT} characters")
    return parse_duration(text)
