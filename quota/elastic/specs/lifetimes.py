"""From a pod's and its Job's `activeDeadlineSeconds`, and the pod's annotation, to a `Lifetime`."""

from __future__ import annotations

import math
from collections.abc import Iterable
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
    """Only an estimate. Its owner can raise or remove the deadline, and any pod can name any Job as its controller."""
    if (seconds := _limit(job.spec.active_deadline_seconds)) == math.inf:
        return None
    began = job.status.start_time if job.status and not job.spec.suspend else None
    return Lifetime(expected_duration=seconds, deadline_at=began.timestamp() + seconds if began else math.inf)


def within(pod: QuotaPod, of_its_job: Lifetime | None) -> QuotaPod:
    if of_its_job is None:
        return pod
    own = pod.lifetime or Lifetime()
    expected = min(own.expected_duration, of_its_job.expected_duration)
    return replace(pod, lifetime=replace(own, expected_duration=expected, deadline_at=of_its_job.deadline_at))


class JobLifetimes:
    """What the Jobs that have a deadline say of their pods."""

    def __init__(self, jobs: Iterable[Job] = ()) -> None:
        self._by_name: dict[tuple[str, str], tuple[str, Lifetime]] = {}
        """By namespace and name: the Job's UID too."""
        for job in jobs:
            self.put(job)

    def put(self, job: Job, exists: bool = True) -> bool:
        """Returns whether anything has changed for its pods."""
        key = job.metadata.namespace, job.metadata.name
        old = self._by_name.pop(key, None)
        if exists and (lifetime := of_job(job)):
            self._by_name[key] = job.metadata.uid, lifetime
        return old != self._by_name.get(key)

    def applied_to(self, pod: QuotaPod) -> QuotaPod:
        """Files may have no UIDs."""
        if not (self._by_name and (owner := pod.owner) and owner.controller and owner.kind == "Job"):
            return pod
        uid, lifetime = self._by_name.get((pod.namespace, owner.name), ("", None))
        return pod if uid and owner.uid and uid != owner.uid else within(pod, lifetime)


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
    lifetime = Lifetime(active_deadline=_limit(limit), expected_duration=expected)
    return None if lifetime == Lifetime() else lifetime


def _limit(seconds: int | None) -> float:
    return seconds if seconds is not None and 0 <= seconds < _LONGEST_LIMIT else math.inf


def _expected(text: str) -> float:
    if len(text) > _LONGEST_TEXT:
        raise ValueError(f"it is longer than {_LONGEST_TEXT} characters")
    return parse_duration(text)
