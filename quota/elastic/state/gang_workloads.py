"""Makes one workload of the members that a gang needs to be whole, or says why there can be none."""

from __future__ import annotations

import math
from collections import Counter
from typing import TYPE_CHECKING

from msgspec.structs import replace

from quota.elastic.model.charge import Charge
from quota.elastic.model.decision import Decision, Reason
from quota.elastic.model.gang import MOST_MEMBERS, Minimum, disagreement
from quota.elastic.model.order import order_of
from quota.elastic.model.pod import PodInfo, role_of
from quota.elastic.model.workload import GangWorkload, Shape, Workload
from quota.elastic.nodes.packing import DrainedPacker
from quota.elastic.sharing.limits import check_quota, larger_than_max
from quota.elastic.state.flavor_choices import choices
from quota.elastic.state.gangs import GangInfo
from quota.elastic.state.later_pods import later_requests
from quota.steps import Steps

if TYPE_CHECKING:
    from quota.elastic.state.quota_state import QuotaState

_MOST_SHAPES = 256


class GangWorkloads:
    def __init__(self, state: QuotaState) -> None:
        self._state, self._gangs = state, state.gangs
        self._complete: dict[str, GangWorkload] = {}
        """By key, in a cluster: each workload that could be made, even if it is too large ever to run."""
        self._to_check: dict[str, None] = {}
        self._seen = (0, 0, 0)
        self._fits: dict[tuple[Shape, bool], tuple[tuple[int, int], dict[object, bool]]] = {}
        """What `could_drain` has found at which revisions, for each choice of flavors."""

    @property
    def is_due(self) -> bool:
        return bool(self._to_check or (self._complete and self._seen != self._revisions()))

    def mark_outdated(self) -> Steps[None]:
        """Mark as stale the gangs that have become too large, or ceased to be, because of nodes or specs."""
        gangs, seen, self._seen = self._gangs, self._seen, self._revisions()
        if seen[:2] != self._seen[:2]:
            self._to_check = dict.fromkeys(self._complete)
        elif seen != self._seen:
            # DaemonSet pods come and go all the time, so they are followed only where they may be what is in the way.
            self._to_check |= {key: None for key in self._complete if gangs.by_key[key].refusal}
        while self._to_check:
            key = self._to_check.popitem()[0]
            workload = None if key in gangs.stale else self._complete.get(key)
            if workload and self.too_large(workload) != gangs.by_key[key].refusal:
                gangs.stale[key] = None
            yield

    def follow(self, gang: GangInfo) -> GangWorkload | Decision | None:
        """None for a gang that is whole."""
        old = self._complete.pop(gang.key, None) or gang.workload
        found = None if gang.is_whole else self._made(gang, old)
        if old and old is not found:
            self._fits.pop((old.shape, False), None)
            self._fits.pop((old.shape, True), None)
        if not (isinstance(found, GangWorkload) and self._state.options.in_cluster):
            return found
        self._complete[gang.key] = found
        return self.too_large(found) or found

    def even_if_too_large(self, gang: GangInfo) -> GangWorkload | None:
        return gang.workload or self._complete.get(gang.key)

    def preview(self, gang: GangInfo) -> GangWorkload | None:
        """The workload that a review would give a gang which is not whole. It changes nothing, so a trial may ask."""
        found = self._made(gang, gang.workload)
        if isinstance(found, Decision) or (self._state.options.in_cluster and self.too_large(found)):
            return None
        return found

    def could_drain(self, gang: GangWorkload, services_stay: bool = False) -> bool:
        """Whether the nodes will have room for all the members at once, when the pods on them have ended."""
        if gang.charge.is_open:
            return any(self.could_drain(each, services_stay) for each in choices(self._state, gang))
        nodes = self._state.nodes
        if len(self._fits) > _MOST_SHAPES:
            self._fits.clear()
        key, revisions = (gang.shape, services_stay), (nodes.revision, nodes.drained(services_stay).revision)
        if key not in self._fits or self._fits[key][0] != revisions:
            self._fits[key] = revisions, {}
        known = self._fits[key][1]
        flavors = frozenset([(each[0].shape, each[0].flavor) for each in gang.kinds])
        if flavors not in known:
            known[flavors] = DrainedPacker(nodes, gang, services_stay).pack() is not None
        return known[flavors]

    def _revisions(self) -> tuple[int, int, int]:
        state = self._state
        return state.nodes.revision, state.spec_version, state.nodes.drained(False).revision

    def _made(self, gang: GangInfo, old: GangWorkload | None) -> GangWorkload | Decision:
        minimum, count, now = gang.minimum, len(gang.started) + len(gang.waiting), self._state.now
        if len(gang.groups) > 1:
            return gang.refused(Reason.INVALID_GANG, "its pods are in different quota groups")
        if problem := disagreement(gang.stated):
            return gang.refused(Reason.INVALID_GANG, problem)
        if minimum is None:
            return gang.refused(Reason.INCOMPLETE_GANG, "none of its pods states its size")
        if max(minimum.size, count) > MOST_MEMBERS:
            return gang.refused(Reason.INVALID_GANG, f"it has more than {MOST_MEMBERS} pods")
        if gang.is_finishing and gang.waiting:
            minimum = Minimum(count, {})
        if count < minimum.size:
            return gang.refused(Reason.INCOMPLETE_GANG, f"fewer than its {minimum.size} pods exist")
        backoff = self._state.gang_review.clocks.backoff(gang.key)
        if backoff and backoff.until is not None:
            return gang.refused(Reason.GANG_BACKS_OFF)
        chosen = self._choose(gang, minimum)
        if isinstance(chosen, str):
            return gang.refused(Reason.INCOMPLETE_GANG, chosen)
        workload = GangWorkload.of_members(
            gang.key,
            [Workload.of(info, now) for info in chosen],
            list(gang.started.values()),
            (gang.topology, gang.domain),
            backoff.reserves_from if backoff else -math.inf,
            old.joined if old and old is gang.workload else now,
        )
        return old if old and old.is_the_same_as(workload) else workload

    def _choose(self, gang: GangInfo, minimum: Minimum) -> list[PodInfo] | str:
        """The waiting members that complete the minimum: those that room is kept for, then a driver, then by order."""
        kept = self._state.reservations.of_gang.get(gang.key, {})
        startable = sorted(
            (gang.waiting[uid] for uid in gang.startable),
            key=lambda info: (info.pod.uid not in kept, not later_requests(info), order_of(info.pod)),
        )
        present, chosen, others = Counter(gang.started_roles), list[PodInfo](), list[PodInfo]()
        for info in startable:
            role = role_of(info)
            (chosen if present[role] < minimum.roles.get(role, 0) else others).append(info)
            present[role] += 1
        if minimum.is_met(present):
            return chosen + others[: max(0, minimum.size - len(gang.started) - len(chosen))]
        existing = Counter(map(role_of, gang.waiting.values())) + Counter(gang.started_roles)
        for role, count in sorted(minimum.roles.items()):
            if existing[role] < count:
                return f"too few of its pods of {role} exist"
        return "some of its pods are gated, back off, or could not start even alone"

    def too_large(self, workload: GangWorkload) -> Decision | None:
        """The refusal of a gang that could not run even in an empty cluster. Like such a pod, it takes no share."""
        if workload.charge.is_open:
            refusals = list[Decision]()
            for each in choices(self._state, workload):
                if (refusal := self.too_large(each)) is None:
                    return None
                refusals.append(refusal)
            return min(refusals, key=_maxes_first)
        state, running = self._state, Counter[str]()
        for info in workload.running:
            running.update(info.charge.amounts)
        group, whole = state.groups[workload.group], Charge(running + Counter(workload.charge.amounts))
        if larger_than_max(group, whole, state.options):
            refusal = check_quota(group, whole, state.options)
            # It is kept, so it has only the figures that do not change as pods come and go.
            limits = tuple([replace(each, used=0) for each in refusal.outgrown])
            return replace(refusal, shortfalls=limits, outgrown=limits, gang=workload.key)
        if not state.needs_room(workload) or self.could_drain(workload):
            return None
        within = f" with one value of {workload.topology}" * bool(workload.topology)
        detail = f"even if they were empty, the nodes{within} could not hold all of its pods"
        return Decision(False, Reason.GANG_TOO_LARGE, workload.group, detail=detail, gang=workload.key)


def _maxes_first(refusal: Decision) -> tuple[bool, str]:
    """A max that rules out one flavor says more than that another's nodes are too few."""
    return refusal.reason is Reason.GANG_TOO_LARGE, refusal.message
