"""Keeps quota for the pods that the scheduler has preempted others for. It keeps their nodes itself, but not quota."""

from __future__ import annotations

import math
from dataclasses import replace

from quota.elastic.model.order import Tier
from quota.elastic.model.pod import QuotaPod
from quota.elastic.model.workload import Workload
from quota.elastic.queue.turns import TURN_TIME
from quota.elastic.queue.unused_nominations import UnusedNominations, victims_leaving
from quota.elastic.state.deadlines import Deadlines
from quota.elastic.state.flavor_choices import as_on_node
from quota.elastic.state.quota_state import QuotaState
from quota.elastic.state.reservation import TIME_TO_BIND, Kind, Reservation


class Preemptors:
    def __init__(self, state: QuotaState) -> None:
        self._state, self._table = state, state.reservations
        self.ends, self.unused = Deadlines(), UnusedNominations(state)
        self._woken: set[str] = set()
        """The nominees that could start, and whose nominated node was cleared only to have the scheduler try them."""

    def follow(self, workload: Workload) -> None:
        """Call it when a waiting pod has changed."""
        uid, node = workload.uid, workload.pod.nominated_node
        own = self._table.by_uid.get(uid)
        if own and own.kind is Kind.PREEMPTION and not node:
            if uid not in self._woken:
                self._table.drop(uid)
        elif node and workload.info.tries.nomination_seen != node and not (own and own.kind is Kind.RECLAIM):
            self._woken.discard(uid)
            confined = as_on_node(self._state, workload, node)
            since = self._table.time_of_nomination(self._state.now)
            self._put(Reservation(confined, Kind.PREEMPTION, Tier.NOMINATED, node, since))
        if workload.info.tries.nomination_seen != node:
            workload.info.note_try(nomination_seen=node)

    def note_terminating(self, node: str) -> None:
        """The scheduler's victims may be seen to terminate only after the nomination is."""
        for each in list(self._table.on_node.get(node, {}).values()):
            if each.kind is Kind.PREEMPTION and not each.is_ready and self._victims(each.workload, node):
                self._put(each)

    def take_unused(self, most: int, only_asked: bool) -> list[QuotaPod]:
        """The pods whose nominated node is to be cleared. One that can start keeps its place for a turn's time."""
        pods = self.unused.take(most, only_asked)
        for uid in (pod.uid for pod in pods):
            if (own := self._table.by_uid.get(uid)) and own.kind is Kind.PREEMPTION and own.can_start:
                self._woken.add(uid)
                self.ends.set(uid, min(self._state.now + TURN_TIME, self.ends.times.get(uid, math.inf)))
        return pods

    def forget(self, uid: str) -> None:
        self.ends.times.pop(uid, None)
        self.unused.forget(uid)
        self._woken.discard(uid)

    def advance(self) -> None:
        for uid in self.ends.take_due(self._state.now):
            if (own := self._table.by_uid.get(uid)) and own.kind is Kind.PREEMPTION:
                if own.is_held:
                    self.ends.set(uid, self._state.now + TIME_TO_BIND)
                else:
                    self._table.drop(uid)

    def _put(self, nomination: Reservation) -> None:
        """It awaits the victims that are terminating on its node, and lasts until a minute past their grace period."""
        uid, victims = nomination.workload.uid, self._victims(nomination.workload, nomination.node)
        self._table.put(replace(nomination, awaited=(*nomination.awaited, *(pod.uid for pod in victims))))
        due = max([self._state.now, *(pod.terminates_at or 0 for pod in victims)])
        due = min(due, self._state.now + self._state.options.max_grace)
        self.ends.set(uid, max(due + TIME_TO_BIND, self.ends.times.get(uid, 0)))

    def _victims(self, workload: Workload, node: str) -> list[QuotaPod]:
        leaving = victims_leaving(self._state, node, workload.priority)
        return [pod for pod in leaving if not self._table.is_awaited(pod.uid)]
