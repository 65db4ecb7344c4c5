"""Follows each pod from when it is taken for release until it is bound. It is held all that time, with no expiry."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from msgspec.structs import replace

from quota.elastic.admission.admit import Verdict
from quota.elastic.gates.failures import Failures
from quota.elastic.gates.in_flight import InFlight, Wants
from quota.elastic.model.pod import PodInfo, PodState, QuotaPod, charge_of
from quota.elastic.model.workload import Workload
from quota.elastic.nodes.amount_index import NodeSet
from quota.elastic.queue.filter import Filter
from quota.elastic.sharing.guarantee import within_guarantee
from quota.elastic.sharing.usage_delta import UsageDelta
from quota.elastic.state.deadlines import Deadlines
from quota.elastic.state.quota_state import QuotaState

_SLOW_AFTER = 3.0
"""Seconds. Until then a pod is about to bind, and perhaps not on the node that it is counted on."""
_RETRY_AFTER = 10.0
"""Seconds until an overdue or unschedulable pod that is still there is looked at again."""


@dataclass(slots=True)
class _Held:
    since: float
    is_marked: bool = False
    """Whether the watch has shown it released."""


class HeldPods:
    def __init__(self, state: QuotaState, filter_: Filter, failures: Failures) -> None:
        self._state, self._table, self._filter, self._failures = state, state.reservations, filter_, failures
        self._pods: dict[str, _Held] = {}
        self._overdue_at = Deadlines()
        self.in_flight = InFlight(state)
        self._keeping_room: set[str] = set()
        """The held pods that are not in flight. Nothing else is let into the room that they were given."""

    def __contains__(self, uid: str) -> bool:
        return uid in self._pods

    def __len__(self) -> int:
        return len(self._pods)

    def add(self, info: PodInfo, flavor: str | None, verdict: Verdict, wants: Wants | None = None) -> None:
        """A pod that `wants` any of several nodes is in flight."""
        self._state.pods.update(info, info.pod, PodState.HELD, flavor)
        self._keep(info, verdict, wants)

    def give_back(self, uid: str, backs_off: bool = False) -> None:
        """No write of this process can release the pod any more. If one has done so after all, it stays held."""
        state, info = self._state, self._state.pods.infos.get(uid)
        if uid in self._pods and self._pods[uid].is_marked:
            return
        self.forget(uid)
        if info and info.applied and info.state is PodState.HELD:
            self._table.drop(uid)
            state.pods.update(info, info.applied, PodState.PENDING)
            if backs_off:
                self._failures.note(info.pod)

    def apply(self, pod: QuotaPod, flavor: str, planned_node: str) -> None:
        """`apply_pod`, for one that shows it has been released, and is not bound. Any process may have done that."""
        state, info = self._state, self._state.pods.infos.get(pod.uid)
        pod = replace(pod, flavor=flavor)
        if info is None:
            state.pods.add(info := PodInfo(pod, PodState.HELD, pod, charge_of(pod)))
        elif info.state is PodState.BOUND:
            return
        elif info.applied != pod or pod.uid not in self:
            info.applied = pod
            state.pods.update(info, pod, PodState.HELD, flavor)
        if pod.uid not in self:
            self._table.drop(pod.uid)
            self._keep(info, Verdict(state.groups[info.group].fits, node=planned_node or None), None)
        self._pods[pod.uid].is_marked = True

    def note_unschedulable(self, uid: str) -> None:
        if uid in self:
            self.in_flight.remove(uid, is_decided=True)
            self._keeping_room.add(uid)
            self._overdue_at.set(uid, min(self._overdue_at.times[uid], self._state.now + _RETRY_AFTER))

    def forget(self, uid: str, is_bound: bool = False) -> None:
        if self._pods.pop(uid, None):
            del self._overdue_at.times[uid]
            self.in_flight.remove(uid, is_bound)
            self._keeping_room.discard(uid)
            if is_bound:
                self._failures.forget(self._state.pods.infos[uid].pod)

    def start_over(self) -> None:
        """Find room again for those that were seen before their nodes were."""
        for uid in self._keeping_room:
            if not ((own := self._table.by_uid.get(uid)) and own.node):
                info = self._state.pods.infos[uid]
                self._table.drop(uid)
                self._filter.note_hold(info, Verdict(self._state.groups[info.group].fits))

    def give_up_on_silent(self) -> None:
        """The pods that no scheduler has decided on cease to hold up other releases, and keep their room."""
        self._keeping_room.update(self.in_flight.give_up())

    def promised_nodes(self) -> NodeSet:
        """Those of the pods that are not in flight."""
        promised = 0
        for uid in self._keeping_room:
            promised |= self._table.nodes_of(self._table.by_uid.get(uid))
        return promised

    def slow_to_bind(self) -> set[str]:
        latest = self._state.now - _SLOW_AFTER
        return {uid for uid, held in self._pods.items() if held.is_marked and held.since <= latest}

    def overdue(self) -> Iterator[PodInfo]:
        """Those that have been unbound for `start_timeout`, or that have lost the room for a guarantee.

        Each that is looked at comes up again a little later.
        """
        state = self._state
        for uid in self._overdue_at.due(state.now):
            info = state.pods.infos[uid]
            left = self._pods[uid].since + state.options.start_timeout - state.now
            self._overdue_at.set(uid, state.now + (min(left, _RETRY_AFTER) if left > 0 else _RETRY_AFTER))
            if left <= 0 or self._has_lost_guaranteed_room(info):
                yield info

    def _has_lost_guaranteed_room(self, info: PodInfo) -> bool:
        """Reclaim makes room only for a gated pod, so its replacement would start sooner than it can."""
        state = self._state
        if not state.evicts or info.pod.gang or info.pod.nominated_node:
            return False
        workload, group = Workload.of(info), state.groups[info.group]
        if not state.needs_room(workload):
            return False
        if state.room.nodes_for(workload.footprint, state.nodes.usable_by(workload)):
            return False
        its_own = {account: -amount for account, amount in UsageDelta.of(group, info.charge).used.items()}
        return within_guarantee(group, info.charge, state.options, its_own)

    def _keep(self, info: PodInfo, verdict: Verdict, wants: Wants | None) -> None:
        state, pod = self._state, info.pod
        self._filter.note_hold(info, verdict)
        self._table.start_hold(pod, None)
        self._pods[pod.uid] = _Held(state.now)
        self._overdue_at.set(pod.uid, state.now + state.options.start_timeout)
        if not (wants and self.in_flight.add(pod, wants)):
            self._keeping_room.add(pod.uid)
