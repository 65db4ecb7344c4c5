"""The pace at which a controller replaces old pods with new ones."""

from __future__ import annotations

import re
from dataclasses import dataclass

from quota.objects.decode import ObjectError
from quota.objects.pod_sets.pod_set import count_of
from quota.objects.workloads import RollingUpdate

_PERCENT = re.compile(r"([0-9]{1,9})%")


@dataclass(frozen=True, slots=True)
class Rollout:
    """Take 8 replicas, a surge of 2 and 1 unavailable. One old pod goes at once, and beside the other 7 there may be
    3 new ones. Each new pod that starts lets another old one go. If none can start, the rollout hangs there.
    """

    replicas: int
    max_surge: int
    max_unavailable: int
    added_first: int = 0
    """No old pod goes until so many new ones have started, as when a StatefulSet grows in the same change."""

    def old_kept(self, old: int, started: int) -> int:
        """How many of the old pods stay, once so many new ones have started."""
        if started < self.added_first:
            return old
        return min(old, max(0, self.replicas - self.max_unavailable - started))

    def most_new(self, old: int) -> int:
        """How many new pods there may be, beside so many old ones."""
        return max(0, min(self.replicas, self.replicas + self.max_surge - old))


def deployment_rollout(replicas: int, given: RollingUpdate) -> Rollout:
    """A percentage is rounded up for the surge and down for the unavailable. If both come to 0, one pod may go."""
    surge = -(-_hundredths("maxSurge", given.max_surge, replicas) // 100)
    unavailable = _hundredths("maxUnavailable", given.max_unavailable, replicas) // 100
    return Rollout(replicas, surge, unavailable if surge or unavailable else 1)


def _hundredths(field: str, given: int | str, replicas: int) -> int:
    if isinstance(given, int):
        return 100 * count_of(field, given)
    if percent := _PERCENT.fullmatch(given):
        return int(percent[1]) * replicas
    raise ObjectError(f"{field}: expected a number or a percentage such as 25%, got {given[:40]!r}")
