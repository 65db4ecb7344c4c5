"""Turns the queue's turns into releases, and follows each released pod until it is bound."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from msgspec.structs import replace

from quota.elastic.admission.admit import Verdict
from quota.elastic.gates.confinement import Confinement, confine
from quota.elastic.gates.in_flight import InFlight, Wants
from quota.elastic.model.decision import Decision
from quota.elastic.model.pod import Domain, PodInfo, PodState, QuotaPod, charge_of, workload_of
from quota.elastic.model.workload import Workload
from quota.elastic.nodes.amount_index import NodeSet
from quota.elastic.queue.filter import Filter
from quota.elastic.queue.queue import Queue
from quota.elastic.state.deadlines import Deadlines
from quota.elastic.state.quota_state import QuotaState
from quota.elastic.state.reservation import Kind, Reservation

_RETRY_AFTER = 10.0
"""Seconds until an overdue pod that is still there is offered for eviction again."""
_TIME_TO_REPLACE = 120.0
_TIME_TO_BIND = _TIME_TO_GO = 3.0


@dataclass(frozen=True, slots=True, eq=False)
class Release:
    pod: QuotaPod
    decision: Decision
    flavor: str
    confinement: Confinement
    planned_node: str = ""
    """Of a gang's member."""


class Releases:
    """A pod is held from when it is taken for release, and that hold does not expire."""

    def __init__(self, state: QuotaState, queue: Queue, filter_: Filter) -> None:
        self._state, self._table, self._queue, self._filter = state, state.reservations, queue, filter_
        self._unbound = Deadlines()
        """By UID: when each is overdue."""
        self._held_since: dict[str, float] = {}
        self._evicted_at: dict[str, float] = {}
        self._shown: set[str] = set()
        """Those that have been seen with their mark."""
        self._in_flight = InFlight(state)
        self._stuck: set[str] = set()
        """Those that are not in flight. Nothing else is let into the room that they were given."""
        self._failing = Deadlines()
        """By workload: until when the replacements of its overdue pods back off."""

    def __contains__(self, uid: str) -> bool:
        return uid in self._unbound.times

    def __len__(self) -> int:
        return len(self._unbound.times)

    def take(
        self, most: int, is_current: Callable[[QuotaPod], bool] = lambda _: True
    ) -> list[Sequence[Release]]:
        """The next workloads, in order: each a lone pod, or a gang's members. Each pod is now held.

        One with a pod whose charge is not current keeps its turn, and is left for a later call.
        """
        self._stuck.update(self._in_flight.give_up())
        taken: list[Sequence[Release]] = []
        turns = list(islice(self._ready(), most))
        promised = self._promised_nodes() if turns else 0
        for turn in turns:
            turns_of_gang = list(self._table.of_gang.get(turn.gang, {}).values())
            if not all(is_current(each.workload.info.pod) for each in turns_of_gang or [turn]):
                continue
            if (own := self._table.by_uid.get(turn.workload.uid)) is None or not own.is_ready:
                continue
            releases = self._take_gang(own.gang) if own.gang else self._take_pod(own, promised)
            if releases is None:
                break
            if releases:
                taken.append(releases)
                promised |= sum(map(self._state.nodes.only, {each.planned_node for each in releases}))
        return taken

    def give_back(self, uid: str, backs_off: bool = False) -> None:
        """No write of this process can release the pod any more. If one has done so after all, it stays held."""
        state, info = self._state, self._state.pods.infos.get(uid)
        if uid in self._shown:
            return
        self.forget(uid)
        if info and info.applied and info.state is PodState.HELD:
            self._table.drop(uid)
            state.pods.update(info, info.applied, PodState.PENDING)
            if backs_off:
                self._back_off(info)

    def apply(self, pod: QuotaPod, flavor: str, planned_node: str) -> None:
        """`apply_pod`, for one that shows it has been released, and is not bound. Any process may have done that."""
        state, info = self._state, self._state.pods.infos.get(pod.uid)
        pod = replace(pod, flavor=flavor)
        self._shown.add(pod.uid)
        if info is None:
            state.pods.add(info := PodInfo(pod, PodState.HELD, pod, charge_of(pod)))
        elif info.state is PodState.BOUND or (info.applied == pod and pod.uid in self):
            return
        else:
            info.applied = pod
            state.pods.update(info, pod, PodState.HELD, flavor)
        if pod.uid not in self:
            self._table.drop(pod.uid)
            self._keep(info, Verdict(state.groups[info.group].fits, node=planned_node or None))
            self._stuck.add(pod.uid)

    def note_gated(self, uid: str) -> None:
        """Call it when a gated pod has come."""
        if self._failing.times:
            self._failing.take_due(self._state.now)
            if workload_of((info := self._state.pods.infos[uid]).pod) in self._failing.times:
                self._back_off(info)

    def note_unschedulable(self, uid: str) -> None:
        if uid in self:
            self._in_flight.remove(uid, is_decided=True)
            self._stuck.add(uid)

    def forget(self, uid: str, is_bound: bool = False) -> None:
        self._shown.discard(uid)
        if self._unbound.times.pop(uid, None) is not None:
            del self._held_since[uid]
            self._evicted_at.pop(uid, None)
            self._in_flight.remove(uid, is_bound)
            self._stuck.discard(uid)

    def start_over(self) -> None:
        """Find room again for those that were seen before their nodes were."""
        for uid in self._stuck:
            if not ((own := self._table.by_uid.get(uid)) and own.node):
                info = self._state.pods.infos[uid]
                self._table.drop(uid)
                self._filter.note_hold(info, Verdict(self._state.groups[info.group].fits))

    def overdue(self) -> Iterator[PodInfo]:
        """Those that have been unbound for `start_timeout`. Each that is looked at comes up again a little later."""
        for uid in self._unbound.due(self._state.now):
            self._unbound.set(uid, self._state.now + _RETRY_AFTER)
            yield self._state.pods.infos[uid]

    def slow_to_bind(self) -> dict[PodInfo, bool]:
        """And whether each is being evicted. One that has outlasted its eviction is left out, until it is overdue."""
        now, infos, evicted = self._state.now, self._state.pods.infos, self._evicted_at
        return {
            infos[uid]: uid in evicted
            for uid, since in self._held_since.items()
            if now >= since + _TIME_TO_BIND and now < evicted.get(uid, now) + _TIME_TO_GO
        }

    def note_taken_back(self, pod: QuotaPod) -> None:
        """The other pods of its workload would hold the quota in vain too, so they let others go first."""
        if pod.uid in self:
            self._evicted_at[pod.uid] = self._state.now
        workload = workload_of(pod)
        self._failing.set(workload, self._state.now + _TIME_TO_REPLACE)
        for info in self._state.pods.in_namespace(pod.namespace):
            if self._state.is_waiting(info) and workload_of(info.pod) == workload:
                self._back_off(info)

    def _ready(self) -> Iterator[Reservation]:
        """One for each workload."""
        gangs: set[str] = set()
        for turn in self._queue.ready():
            if turn.gang not in gangs:
                gangs.update(filter(None, [turn.gang]))
                yield turn

    def _take_pod(self, turn: Reservation, promised: NodeSet) -> list[Release] | None:
        """None if it has to wait for the pods in flight. Those behind it then wait too."""
        state, nodes, info = self._state, self._state.nodes, turn.workload.info
        verdict = self._filter.decide(info)
        if verdict.node is None or not verdict.decision.fits:
            self._recheck(info.pod.uid)
            return []
        choice, node = verdict.choice or Workload.of(info), verdict.node
        usable = nodes.usable_by(choice)
        kept = self._filter.kept_nodes(choice.as_one_pod()) if node else self._table.planned_nodes()
        kept |= promised & ~self._table.room.nodes_for(choice.footprint, promised) if promised else 0
        kept &= usable & ~nodes.only(node)
        wants = Wants(info.pod.requests, info.ties, usable & ~kept)
        if node and not self._in_flight.has_room_beside(wants):
            return None
        confinement = confine(state, choice.flavor, info.domain, node, kept)
        self._hold(info, choice.flavor, verdict)
        if node:
            self._in_flight.add(info.pod.uid, wants)
        return [Release(info.pod, verdict.decision, choice.flavor or "", confinement)]

    def _take_gang(self, key: str) -> list[Release] | None:
        state, turns = self._state, list(self._table.of_gang.get(key, {}).values())
        if self._in_flight.may_reach(sum(map(state.nodes.only, {each.node for each in turns}))):
            return None
        verdicts = [self._filter.decide(each.workload.info) for each in turns]
        for turn, verdict in zip(turns, verdicts, strict=True):
            if verdict.choice is not turn.workload or self._table.by_uid.get(turn.workload.uid) is not turn:
                self._recheck(turn.workload.uid)
                return []
        releases = []
        for turn, verdict in zip(turns, verdicts, strict=True):
            member = turn.workload
            confinement = confine(state, member.flavor, self._domain(turn), turn.node, 0)
            releases.append(
                Release(member.pod, verdict.decision, member.flavor or "", confinement, turn.node)
            )
        for turn, verdict in zip(turns, verdicts, strict=True):
            self._hold(turn.workload.info, turn.workload.flavor, verdict)
            self._stuck.add(turn.workload.uid)
        return releases

    def _domain(self, turn: Reservation) -> Domain | None:
        gang, node = self._state.gangs.by_key[turn.gang], self._state.nodes.nodes.get(turn.node)
        key = gang.workload.topology if gang.workload else gang.topology
        return (key, node.labels[key]) if node and key in node.labels else gang.domain

    def _recheck(self, uid: str) -> None:
        if (turn := self._table.by_uid.get(uid)) and turn.kind is Kind.TURN:
            self._queue.admission.check_turn(turn)

    def _hold(self, info: PodInfo, flavor: str | None, verdict: Verdict) -> None:
        self._state.pods.update(info, info.pod, PodState.HELD, flavor)
        self._keep(info, verdict)

    def _keep(self, info: PodInfo, verdict: Verdict) -> None:
        self._filter.note_hold(info, verdict)
        self._table.start_hold(info.pod, None)
        self._held_since[info.pod.uid] = self._state.now
        self._unbound.set(info.pod.uid, self._state.now + self._state.options.start_timeout)

    def _back_off(self, info: PodInfo) -> None:
        if gang := self._state.gangs.unless_whole(info.pod):
            self._queue.turns.back_off_gang(gang.key)
        else:
            self._queue.turns.hold_expired(info)

    def _promised_nodes(self) -> NodeSet:
        promised = 0
        for uid in self._stuck:
            promised |= self._table.nodes_of(self._table.by_uid.get(uid))
        return promised
