"""Works out what a gang that has changed is now: whole, one workload in the queue, or held up for some reason."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable
from typing import TYPE_CHECKING

from quota.elastic.model.charge import Charge
from quota.elastic.model.decision import Decision, Reason
from quota.elastic.model.gang import MOST_MEMBERS, Minimum, disagreement
from quota.elastic.model.order import order_of
from quota.elastic.model.pod import Backoff, Domain, PodInfo, PodState
from quota.elastic.model.workload import GangWorkload, Shape, Workload
from quota.elastic.nodes.packing import DrainedPacker
from quota.elastic.sharing.limits import check_quota, larger_than_max, over_max
from quota.elastic.state import later_pods
from quota.elastic.state.deadlines import Deadlines
from quota.elastic.state.gangs import GangInfo, role_of
from quota.steps import Steps

if TYPE_CHECKING:
    from quota.elastic.state.quota_state import QuotaState

_TIME_TO_FINISH = 60.0
"""Seconds that a gang gets at the least, when it is found partly bound after a restart."""
_REMEMBERED = 3600.0
"""Seconds past its end for which a gang's back-off counts towards the next."""
_MOST_SHAPES = 1024


class GangReview:
    """A review costs as much as the gang has members, so it waits until the queue's pass or a caller needs it."""

    def __init__(self, state: QuotaState) -> None:
        self._state, self._gangs = state, state.gangs
        self.on_review: Callable[[GangInfo], None] = lambda gang: None
        self.backoffs: dict[str, Backoff] = {}
        """By key. It outlasts the gang's pods, since those that are taken back are replaced."""
        self.alarms = Deadlines()
        """By key: when a gang must be reviewed although nothing has changed."""
        self.partial: dict[str, GangInfo] = {}
        """Those with a time to be taken back."""
        self._tried: dict[str, GangWorkload] = {}
        """By key: the workloads for which it depends on the nodes whether they are demand."""
        self._fits: dict[tuple[Shape, bool], tuple[int, bool]] = {}
        self._nodes_seen = self._specs_seen = self._fits_seen = 0

    @property
    def is_due(self) -> bool:
        state = self._state
        return bool(self._gangs.stale) or (
            bool(self._tried)
            and (self._nodes_seen, self._specs_seen) != (state.nodes.revision, state.spec_version)
        )

    def catch_up(self) -> Steps[None]:
        state, gangs = self._state, self._gangs
        if (self._nodes_seen, self._specs_seen) != (state.nodes.revision, state.spec_version):
            self._nodes_seen, self._specs_seen = state.nodes.revision, state.spec_version
            for key, workload in list(self._tried.items()):
                gang = gangs.by_key.get(key)
                if gang and key not in gangs.stale and self._why_never(workload) != gang.refusal:
                    gangs.stale[key] = None
                yield
        for key in list(gangs.stale):
            yield from self.review(key)
            yield

    def advance(self) -> None:
        for key in self.alarms.take_due(self._state.now):
            self._gangs.stale[key] = None

    def put_off(self, key: str, until: float, has_begun: bool) -> None:
        """A gang could not be taken back. If none of its members has gone, it may yet complete its start."""
        if not has_begun:
            self.backoffs.pop(key, None)
        if gang := self._gangs.by_key.get(key):
            gang.take_back_at, self._gangs.stale[key] = until, None

    def judged_as(self, gang: GangInfo) -> GangWorkload | None:
        """Its workload; or the one that it would have, if that could run in an empty cluster."""
        return gang.workload or self._tried.get(gang.key)

    def preview(self, gang: GangInfo) -> GangWorkload | None:
        """The workload that a review would give a gang which is not whole. It changes nothing, so a trial may ask."""
        tried, self._tried = self._tried, {}
        found = self._workload(gang)
        self._tried = tried
        return found if isinstance(found, GangWorkload) else None

    def could_drain(self, gang: GangWorkload, services_stay: bool = False) -> bool:
        """Whether the nodes will have room for all the members at once, when the pods on them have ended."""
        nodes = self._state.nodes
        if self._fits_seen != nodes.revision or len(self._fits) > _MOST_SHAPES:
            self._fits, self._fits_seen = {}, nodes.revision
        key, revision = (gang.shape, services_stay), nodes.drained(services_stay).revision
        if key not in self._fits or self._fits[key][0] != revision:
            self._fits[key] = revision, DrainedPacker(nodes, gang, services_stay).pack() is not None
        return self._fits[key][1]

    def review(self, key: str) -> Steps[None]:
        state, gangs = self._state, self._gangs
        gangs.stale.pop(key, None)
        gang = gangs.by_key.get(key) or GangInfo(key)
        was = gang.is_whole, gang.could_run, gang.domain
        told = gang.is_whole, gang.workload, gang.refusal, gang.take_back_at
        self._note_minimum(gang)
        gang.topology = max((each.topology for each in gang.stated), default="")
        gang.domain = self._domain(gang)
        self._charge_later_pods(gang)
        self._note_partial(gang)
        self._set_alarm(gang)
        old = self._tried.pop(key, None) or gang.workload
        found = None if gang.is_whole else self._workload(gang)
        if old and old is not found:
            self._fits.pop((old.shape, False), None)
            self._fits.pop((old.shape, True), None)
        gang.refusal = found if isinstance(found, Decision) else None
        gang.workload = workload = found if isinstance(found, GangWorkload) else None
        gang.needed = frozenset([each.uid for each in workload.members] if workload else ())
        gang.target = len(gang.started) + len(gang.needed)
        gang.is_new &= any(each.problem for each in gang.stated)
        if not gang.stated:
            gangs.by_key.pop(key, None)
        if was != (gang.is_whole, gang.could_run, gang.domain) or (gang.is_whole and gang.domain):
            # The pod of a whole gang that has no domain yet is refused, so a new one is given it here.
            for count, info in enumerate(list(gang.waiting.values()), 1):
                if gang.waiting.get(info.pod.uid) is info:
                    self._follow(gang, info, has_flipped=was[0] != gang.is_whole)
                if not count % 8:
                    yield
        if not gang.is_whole or was[0] != gang.is_whole:
            state.version += told != (gang.is_whole, gang.workload, gang.refusal, gang.take_back_at)
            self.on_review(gang)

    def _note_minimum(self, gang: GangInfo) -> None:
        """That of a gang that runs does not grow. If it did, scaling up in a full cluster would get it taken back."""
        old, stated = gang.minimum, Minimum.of(gang.stated)
        gang.has_run &= bool(gang.started)
        gang.minimum = old if gang.has_run and old and stated and stated.size > old.size else stated
        gang.is_whole = gang.minimum is not None and gang.minimum.is_met(gang.started_roles)
        gang.has_run |= gang.is_whole

    def _follow(self, gang: GangInfo, info: PodInfo, has_flipped: bool) -> None:
        domain = gang.domain if gang.is_whole else None
        if info.domain != domain or (has_flipped and info.is_demand):
            info.domain = domain
            self._state.pods.refresh(info)
        elif info.is_demand != gang.could_run:
            self._state.pods.recount_demand([info])

    def _workload(self, gang: GangInfo) -> GangWorkload | Decision:
        """Of a gang that is not whole; or why it has none."""
        minimum, count = gang.minimum, len(gang.started) + len(gang.waiting)
        if len(gang.groups) > 1:
            return gang.refused(Reason.INVALID_GANG, "its pods are in different quota groups")
        if problem := disagreement(gang.stated):
            return gang.refused(Reason.INVALID_GANG, problem)
        if minimum is None:
            return gang.refused(Reason.INCOMPLETE_GANG, "none of its pods states its size")
        if max(minimum.size, count) > MOST_MEMBERS:
            return gang.refused(Reason.INVALID_GANG, f"it has more than {MOST_MEMBERS} pods")
        if count < minimum.size:
            return gang.refused(Reason.INCOMPLETE_GANG, f"fewer than its {minimum.size} pods exist")
        backoff = self.backoffs.get(gang.key)
        if backoff and backoff.until is not None:
            return gang.refused(Reason.INCOMPLETE_GANG, "its last start failed, and it backs off")
        chosen = self._choose(gang, minimum)
        if isinstance(chosen, str):
            return gang.refused(Reason.INCOMPLETE_GANG, chosen)
        old, running = gang.workload, list(gang.started.values())
        workload = GangWorkload.of_members(
            gang.key,
            [Workload.of(info, self._state.now) for info in chosen],
            running,
            (gang.topology, gang.domain),
            backoff.reserves_from if backoff else -math.inf,
            old.joined if old else self._state.now,
        )
        if old and old.is_the_same_as(workload):
            workload = old
        if self._state.options.in_cluster:
            self._tried[gang.key] = workload
            return self._why_never(workload) or workload
        return workload

    def _choose(self, gang: GangInfo, minimum: Minimum) -> list[PodInfo] | str:
        """The waiting members that complete the minimum: those that room is kept for, then a driver, then by order."""
        kept = self._state.reservations.of_gang.get(gang.key, {})
        able = sorted(
            (gang.waiting[uid] for uid in gang.able),
            key=lambda info: (
                info.pod.uid not in kept,
                not later_pods.later_requests(info),
                order_of(info.pod),
            ),
        )
        present, chosen, others = Counter(gang.started_roles), list[PodInfo](), list[PodInfo]()
        for info in able:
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

    def _why_never(self, workload: GangWorkload) -> Decision | None:
        """As with a lone pod, what could not run in an empty cluster takes no share."""
        state, running = self._state, Counter[str]()
        for info in workload.running:
            running.update(info.charge.amounts)
        group, whole = state.groups[workload.group], Charge(running + Counter(workload.charge.amounts))
        if larger_than_max(group, whole, state.options):
            return check_quota(group, whole, state.options).of_gang(workload.key).without_use()
        if self.could_drain(workload):
            return None
        within = f" with one value of {workload.topology}" * bool(workload.topology)
        detail = f"even if they were empty, the nodes{within} could not hold all of its pods"
        return Decision(False, Reason.GANG_NO_ROOM, workload.group, detail=detail, gang=workload.key)

    def _domain(self, gang: GangInfo) -> Domain | None:
        state = self._state
        for uid, info in gang.started.items() if gang.topology else ():
            own = state.reservations.by_uid.get(uid)
            node = state.nodes.nodes.get(info.pod.node_name or (own.node if own else ""))
            if node and gang.topology in node.labels:
                return gang.topology, node.labels[gang.topology]
        return None

    def _charge_later_pods(self, gang: GangInfo) -> None:
        state = self._state
        if not gang.stated or not (
            gang.later_until < math.inf or any(it.later_requests for it in gang.stated)
        ):
            return
        size = gang.minimum.size if gang.minimum else 1
        found = later_pods.charges(gang, size, state.now, state.options.start_timeout)
        driver, charge = next(iter(found.items()))
        more = Charge(Counter(charge.amounts) - Counter(driver.charge.amounts))
        if driver.is_assigned and over_max(state.groups[driver.group], more):
            # After a restart, what its later pods have used already may have gone to others.
            gang.later_used = dict(later_pods.later_requests(driver).amounts)
            found = later_pods.charges(gang, size, state.now, state.options.start_timeout)
        for info, charge in found.items():
            if info.charge != charge:
                state.pods.recharge(info, charge)

    def _note_partial(self, gang: GangInfo) -> None:
        """Members that have ended and are not replaced are taken to have finished, so the rest may run on."""
        state = self._state
        is_short = gang.minimum is not None and not gang.is_whole and bool(gang.waiting)
        is_known = not any(each.problem for each in gang.stated)
        if not (
            is_short and is_known and any(each.state is PodState.BOUND for each in gang.started.values())
        ):
            gang.take_back_at = math.inf
            self.partial.pop(gang.key, None)
            return
        self.partial[gang.key] = gang
        if gang.take_back_at == math.inf:
            timeout = state.options.start_timeout
            since = min(each.pod.created for each in gang.waiting.values()) if gang.is_new else state.now
            gang.take_back_at = max(
                min(since, state.now) + timeout, state.now + min(timeout, _TIME_TO_FINISH)
            )

    def _set_alarm(self, gang: GangInfo) -> None:
        now, times = self._state.now, [gang.later_until]
        if backoff := self.backoffs.get(gang.key):
            if backoff.until is not None and now >= backoff.until:
                backoff = self.backoffs[gang.key] = backoff.ended()
            forgotten_at = backoff.reserves_from + _REMEMBERED
            if now >= forgotten_at or (gang.is_whole and backoff.until is None):
                del self.backoffs[gang.key]
            else:
                times += [forgotten_at, backoff.reserves_from, backoff.until or math.inf]
        if (due := min((time for time in times if time > now), default=math.inf)) < math.inf:
            self.alarms.set(gang.key, due)
        else:
            self.alarms.times.pop(gang.key, None)
