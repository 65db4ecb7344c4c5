"""Keeps quota for the pods that the scheduler has preempted others for. It keeps their nodes itself, but not quota."""

from __future__ import annotations

from dataclasses import replace

from quota.elastic.model.order import Tier
from quota.elastic.model.workload import Workload
from quota.elastic.state.deadlines import Deadlines
from quota.elastic.state.quota_state import QuotaState
from quota.elastic.state.reservation import TIME_TO_BIND, Kind, Reservation


class Preemptors:
    def __init__(self, state: QuotaState) -> None:
        self._state, self._table = state, state.reservations
        self.ends = Deadlines()

    def follow(self, workload: Workload) -> None:
        """Call it when a waiting pod has changed."""
        uid, node = workload.uid, workload.pod.nominated_node
        own = self._table.by_uid.get(uid)
        if own and own.kind is Kind.PREEMPTION and not node:
            self._table.drop(uid)
        elif node and workload.info.nomination_seen != node and not (own and own.kind is Kind.RECLAIM):
            now, awaited = self._state.now, self._victims(workload, node)
            self._table.put(
                Reservation(workload, Kind.PREEMPTION, Tier.NOMINATED, node, now, awaited=awaited)
            )
            self.ends.set(uid, now + TIME_TO_BIND)
        workload.info.nomination_seen = node

    def note_terminating(self, node: str) -> None:
        """The scheduler's victims may be seen to terminate only after the nomination is."""
        for each in list(self._table.on_node.get(node, {}).values()):
            is_waiting = each.kind is Kind.PREEMPTION and not each.is_ready
            if is_waiting and (more := self._victims(each.workload, node)):
                self._table.put(replace(each, awaited=each.awaited + more))

    def forget(self, uid: str) -> None:
        self.ends.times.pop(uid, None)

    def advance(self) -> None:
        """End the nominations that were not used within a minute of their victims' grace period."""
        infos, now = self._state.pods.infos, self._state.now
        for uid in self.ends.take_due(now):
            if (own := self._table.by_uid.get(uid)) and own.kind is Kind.PREEMPTION:
                due = max(
                    (infos[each].pod.terminates_at or 0 for each in own.awaited if each in infos), default=0
                )
                if own.is_held or now < due + TIME_TO_BIND:
                    self.ends.set(uid, max(due, now) + TIME_TO_BIND)
                else:
                    self._table.drop(uid)

    def _victims(self, workload: Workload, node: str) -> tuple[str, ...]:
        return tuple(
            info.pod.uid
            for info in self._state.nodes.pods_on(node)
            if info.pod.terminates_at is not None
            and info.pod.priority < workload.priority
            and not self._table.is_awaited(info.pod.uid)
        )
