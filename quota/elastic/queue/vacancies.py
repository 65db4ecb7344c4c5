"""Keeps the place of a running gang's member that has gone, until its controller has replaced it."""

from __future__ import annotations

from msgspec.structs import replace

from quota.elastic.model.order import REPLACING, Tier
from quota.elastic.model.pod import PodInfo, PodState, charge_of
from quota.elastic.model.workload import Workload
from quota.elastic.state.deadlines import Deadlines
from quota.elastic.state.gangs import GangInfo
from quota.elastic.state.quota_state import QuotaState
from quota.elastic.state.reservation import Kind, Reservation

_KEPT_FOR = 90.0
"""Seconds. A Job waits 10 s before it replaces a pod that has failed, and twice as long each further time."""


class Vacancies:
    """Say one of a Job's four pods fails. Until the next exists no pod of the gang waits, and its node is free.

    If others took it, the replacement would find no room, and the three healthy pods would be taken back.
    """

    def __init__(self, state: QuotaState) -> None:
        self._state, self._table = state, state.reservations
        self.ends = Deadlines()
        self._of_gang: dict[str, list[str]] = {}
        """By key: the UIDs of its vacancies, the oldest first."""

    def note_gone(self, info: PodInfo) -> None:
        state, gang = self._state, self._state.gangs.of(info.pod)
        if not (gang and state.options.in_cluster and info.state is PodState.BOUND):
            return
        # Its start may not have been reviewed yet.
        gang.has_run |= gang.minimum is not None and len(gang.started) + 1 >= gang.minimum.size
        if len(self._of_gang.get(gang.key, ())) < _missing(gang):
            uid = f"the replacement of {info.pod.uid}"
            pod = replace(info.pod, uid=uid, node_name="", terminates_at=None)
            charge = state.flavors.charged(charge_of(pod), pod.requests, info.flavors)
            workload = Workload.of(replace(info, pod=pod, state=PodState.PENDING, charge=charge))
            workload.order = REPLACING, pod.created, uid
            expires = state.now + min(_KEPT_FOR, state.options.start_timeout)
            self.keep(
                Reservation(workload, Kind.VACANCY, Tier.REPLACEMENT, info.pod.node_name, expires=expires)
            )

    def keep(self, vacancy: Reservation) -> None:
        workload = vacancy.workload
        if (gang := self._state.gangs.of(workload.pod)) and workload.group in self._state.groups:
            self._table.put(vacancy)
            self._of_gang.setdefault(gang.key, []).append(workload.uid)
            self.ends.set(workload.uid, vacancy.expires)

    def follow_review(self, gang: GangInfo) -> None:
        """A replacement that has come stands first in the queue, and so is offered the room that this frees."""
        kept = self._of_gang.pop(gang.key, [])
        filled = max(0, len(kept) - _missing(gang))
        for uid in kept[:filled]:
            self._table.drop(uid)
            self.ends.times.pop(uid, None)
        if kept[filled:]:
            self._of_gang[gang.key] = kept[filled:]

    def advance(self) -> None:
        """One that has ended stays on its gang's list, so that the same place is not kept twice."""
        for uid in self.ends.take_due(self._state.now):
            self._table.drop(uid)


def _missing(gang: GangInfo) -> int:
    if not (gang.has_run and gang.started and gang.minimum):
        return 0
    return max(0, gang.minimum.size - len(gang.started) - len(gang.waiting))
