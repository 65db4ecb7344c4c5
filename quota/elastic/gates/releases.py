"""Turns the queue's turns into releases."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from quota.elastic.gates.confinement import Confinement, confine
from quota.elastic.gates.failures import Failures
from quota.elastic.gates.held import HeldPods
from quota.elastic.gates.in_flight import Wants
from quota.elastic.model.decision import Decision
from quota.elastic.model.pod import Domain, QuotaPod
from quota.elastic.model.workload import Workload
from quota.elastic.nodes.amount_index import NodeSet
from quota.elastic.queue.filter import Filter
from quota.elastic.queue.queue import Queue
from quota.elastic.state.quota_state import QuotaState
from quota.elastic.state.reservation import Kind, Reservation


@dataclass(frozen=True, slots=True, eq=False)
class Release:
    pod: QuotaPod
    decision: Decision
    flavor: str
    confinement: Confinement
    planned_node: str = ""
    """Of a gang's member."""


class Releases:
    def __init__(self, state: QuotaState, queue: Queue, filter_: Filter) -> None:
        self._state, self._table, self._queue, self._filter = state, state.reservations, queue, filter_
        self.failures = Failures(state, queue.turns)
        self.held = HeldPods(state, filter_, self.failures)
        self._in_flight = self.held.in_flight

    def take(
        self, most: int, paused: Container[str] = (), is_current: Callable[[QuotaPod], bool] = lambda _: True
    ) -> list[Sequence[Release]]:
        """The next workloads, in order: each a lone pod, or a gang's members. Each pod is now held.

        One in a `paused` namespace, or with a pod whose charge is not current, keeps its turn for a later call.
        """
        self.failures.advance()
        self.held.give_up_on_silent()
        taken: list[Sequence[Release]] = []
        ready = (turn for turn in self._ready() if turn.workload.pod.namespace not in paused)
        turns = list(islice(ready, most))
        promised = self.held.promised_nodes() if turns else 0
        for turn in turns:
            if not all(map(is_current, self._pods_of(turn))):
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

    def _pods_of(self, turn: Reservation) -> list[QuotaPod]:
        turns = self._table.of_gang.get(turn.gang, {}).values()
        return [each.workload.info.pod for each in turns or [turn]]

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
        self.held.add(info, choice.flavor, verdict, wants if node else None)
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
            self.held.add(turn.workload.info, turn.workload.flavor, verdict)
        return releases

    def _domain(self, turn: Reservation) -> Domain | None:
        gang, node = self._state.gangs.by_key[turn.gang], self._state.nodes.nodes.get(turn.node)
        key = gang.workload.topology if gang.workload else gang.topology
        return (key, node.labels[key]) if node and key in node.labels else gang.domain

    def _recheck(self, uid: str) -> None:
        if (turn := self._table.by_uid.get(uid)) and turn.kind is Kind.TURN:
            self._queue.admission.check_turn(turn)
