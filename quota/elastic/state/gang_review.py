"""Brings up to date what a gang that has changed is: whole, one workload in the queue, or held up for some reason."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from quota.elastic.model.decision import Decision
from quota.elastic.model.gang import Minimum
from quota.elastic.model.pod import Domain, PodInfo
from quota.elastic.model.workload import GangWorkload
from quota.elastic.state.gang_clocks import GangClocks
from quota.elastic.state.gang_workloads import GangWorkloads
from quota.elastic.state.gangs import GangInfo
from quota.elastic.state.later_pods import charge_for_later_pods
from quota.steps import Steps

if TYPE_CHECKING:
    from quota.elastic.state.quota_state import QuotaState


class _Unfinished(NamedTuple):
    gang: GangInfo
    members: list[PodInfo]
    """The waiting ones that have yet to follow what the review has found."""
    has_flipped: bool
    """Whether the gang may have become whole, or ceased to be."""


class GangReview:
    """A review costs as much as the gang has members, so it waits until the queue's pass or a reader needs it.

    Any number of callers may drive it at once, and may stop at any pause: what is left to do is kept here.
    """

    def __init__(self, state: QuotaState) -> None:
        self._state, self._gangs = state, state.gangs
        self.clocks, self.workloads = GangClocks(state), GangWorkloads(state)
        self.on_review: Callable[[GangInfo], None] = lambda gang: None
        self._unfinished: dict[str, _Unfinished] = {}

    @property
    def is_due(self) -> bool:
        return bool(self._gangs.stale or self._unfinished) or self.workloads.is_due

    def catch_up(self) -> Steps[None]:
        yield from self.workloads.mark_outdated()
        for key in list({**self._unfinished, **self._gangs.stale}):
            yield from self.review(key)
            yield

    def review(self, key: str) -> Steps[None]:
        if key in self._gangs.stale:
            del self._gangs.stale[key]
            self._decide(self._gangs.by_key.get(key) or GangInfo(key))
        while key in self._unfinished:
            gang, members, has_flipped = self._unfinished[key]
            if not members:
                del self._unfinished[key]
                self.on_review(gang)
            elif gang.waiting.get((info := members.pop()).pod.uid) is info:
                self._follow(gang, info, has_flipped)
                if not len(members) % 8:
                    yield

    def _decide(self, gang: GangInfo) -> None:
        state, was_whole, could_run = self._state, gang.is_whole, gang.could_run
        before = gang.is_whole, gang.workload, gang.refusal, gang.take_back_at
        _note_minimum(gang)
        gang.leaving = self._gangs.leaving.get(gang.key, 0)
        gang.topology = max((each.topology for each in gang.stated), default="")
        gang.domain = self._domain(gang)
        charge_for_later_pods(state, gang)
        self.clocks.follow(gang)
        found = self.workloads.follow(gang)
        gang.refusal = found if isinstance(found, Decision) else None
        gang.workload = workload = found if isinstance(found, GangWorkload) else None
        gang.needed = frozenset([each.uid for each in workload.members] if workload else ())
        gang.target = len(gang.started) + len(gang.needed)
        gang.is_new &= any(each.problem for each in gang.stated)
        state.version += before != (gang.is_whole, gang.workload, gang.refusal, gang.take_back_at)
        if not gang.stated:
            self._gangs.by_key.pop(gang.key, None)
        has_flipped = was_whole != gang.is_whole or gang.key in self._unfinished
        # With a topology key, each member that has come since needs its domain too.
        follows = has_flipped or could_run != gang.could_run or (gang.is_whole and gang.topology)
        members = list(reversed(gang.waiting.values())) if follows else []
        self._unfinished[gang.key] = _Unfinished(gang, members, has_flipped)

    def _follow(self, gang: GangInfo, info: PodInfo, has_flipped: bool) -> None:
        """A waiting member becomes demand or ceases to be, and becomes an ordinary pod or ceases to be."""
        domain = gang.domain if gang.is_whole else None
        if info.domain != domain or (has_flipped and info.is_demand):
            info.domain = domain
            self._state.pods.refresh(info)
        elif info.is_demand != gang.could_run:
            self._state.pods.recount_demand([info])

    def _domain(self, gang: GangInfo) -> Domain | None:
        state = self._state
        for uid, info in gang.started.items() if gang.topology else ():
            own = state.reservations.by_uid.get(uid)
            node = state.nodes.nodes.get(info.pod.node_name or (own.node if own else ""))
            if node and gang.topology in node.labels:
                return gang.topology, node.labels[gang.topology]
        return None


def _note_minimum(gang: GangInfo) -> None:
    """A running gang's minimum does not grow. If it did, scaling up in a full cluster would get it taken back."""
    old, stated = gang.minimum, Minimum.of(gang.stated)
    gang.has_run &= bool(gang.started)
    gang.minimum = old if gang.has_run and old and stated and stated.size > old.size else stated
    gang.is_whole = gang.minimum is not None and gang.minimum.is_met(gang.started_roles)
    gang.has_run |= gang.is_whole
