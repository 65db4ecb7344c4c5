"""The queue as the rest of the engine sees it. It follows the state, and runs the pass when it is asked to."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from itertools import islice

from quota.elastic.model.charge import Charge
from quota.elastic.model.pod import PodInfo, PodState, QuotaPod
from quota.elastic.model.workload import Workload
from quota.elastic.nodes.amount_index import NodeSet
from quota.elastic.queue.admission_pass import AdmissionPass
from quota.elastic.queue.preemptors import Preemptors
from quota.elastic.queue.sleepers import WaitConditions
from quota.elastic.queue.triggers import Triggers
from quota.elastic.queue.turns import Turns
from quota.elastic.queue.vacancies import Vacancies
from quota.elastic.queue.waiting import Waiting
from quota.elastic.state.gangs import GangInfo
from quota.elastic.state.quota_state import QuotaState
from quota.elastic.state.reservation import Kind, Reservation
from quota.steps import Steps, finish

_GROUPS_IN_A_CALL = 128
"""A filter call helps with a round only if that has no more groups than this to consider."""
_STEPS_IN_A_CALL = 64
"""Where the pass runs in the background, a filter call does this much of it itself."""
_MOST_ROUNDS = 64
"""On one state. Turns that still displace each other after so many go round in a circle, and any of them will do.

A gang that is caught up in that backs off.
"""


class Queue:
    """Make it before the state has any pods."""

    def __init__(self, state: QuotaState, runs_in_background: bool = False) -> None:
        self._runs_in_background = runs_in_background
        self._state, self._table = state, state.reservations
        self.waiting = Waiting(state.nodes)
        self._triggers = Triggers(state, self.waiting)
        self._sleepers = self._triggers.sleepers
        self.admission = AdmissionPass(state, self.waiting, self._triggers)
        self.turns = Turns(state, self.waiting, self.admission)
        self.preemptors, self.vacancies = Preemptors(state), Vacancies(state)
        self._round: Steps[None] | None = None
        self._rounds = (state.version, 0)
        """How many rounds have been run on this version of the state."""
        self.circles = 0
        """How often the pass had to be stopped, because it did not settle."""
        state.observer, self._table.on_change = self, self._reservation_changed
        state.gang_review.on_review = self._gang_reviewed

    @property
    def is_settled(self) -> bool:
        if self._round is not None or self._triggers.any:
            return False
        return not self._state.gang_review.is_due or self._table.is_tentative

    @property
    def unoffered_nodes(self) -> NodeSet:
        """Where room has come free that groups which wait for room have yet to be offered."""
        return self._triggers.fresh_nodes | self.admission.offering if self._sleepers.for_room else 0

    def confirm_turns(self) -> bool:
        """If all that the pass has left is to follow a few pods to the nodes that the scheduler chose, do that.

        Returns whether every turn is then known to stand.
        """
        if self._round is not None or self._triggers.affect_waiting_pods:
            return False
        _take(self.admission.check_nodes(), _STEPS_IN_A_CALL)
        return not (self._triggers.nodes or self._triggers.affect_waiting_pods)

    def may_have_quota(self) -> Collection[str]:
        """The groups with waiting workloads, but for those of which the pass has found that none fits its runtime."""
        if not self.is_settled:
            return self.waiting.groups.keys()
        return {name for name, wait in self._sleepers.for_room.items() if wait.has_quota}

    def run(self, rounds: float = math.inf) -> Steps[None]:
        """Until nothing changes, or for so many rounds. All callers drive one pass, whichever of them began it."""
        while rounds > 0 and not self.is_settled:
            self._round = this = self._round or self.admission.round()
            for _ in this:
                yield
            if self._round is this:
                self._round = None
                self._count_round()
            rounds -= 1

    def catch_up(self, group: str) -> None:
        """Do as much of the pass as a filter call for this group needs, and can afford."""
        if self.is_settled or self._state.hidden_edits:
            return
        if not self._runs_in_background:
            finish(self.run())
        elif self._triggers.breadth <= _GROUPS_IN_A_CALL:
            _take(self.run(), _STEPS_IN_A_CALL)
        if not self.is_settled:
            _take(self.admission.for_group(group, self.unoffered_nodes), _STEPS_IN_A_CALL)

    @contextmanager
    def planned(self) -> Iterator[None]:
        """Where the order is not enforced, turns exist only inside this, to tell what is left for backfill."""
        finish(self.run())
        try:
            yield
        finally:
            self.start_over()

    def start_over(self) -> None:
        """Drop all turns and heads, for the next pass to give afresh."""
        for uid, each in list(self._table.by_uid.items()):
            if each.kind in (Kind.TURN, Kind.HEAD) and not each.is_held:
                self._table.drop(uid)
        self.turns.restart_clocks()
        self._triggers.groups_changed(self.waiting.groups)

    def wait_conditions(self) -> WaitConditions | None:
        """For a copy to `resume` from. None while the pass has work to do."""
        return self._sleepers.conditions(self._triggers.alarms) if self.is_settled else None

    def resume(self, waits: WaitConditions) -> Steps[None]:
        yield from self._state.gang_review.catch_up()
        yield from self._triggers.resume(waits)

    def ready(self) -> Iterator[Reservation]:
        """The workloads that may start now, in order."""
        return (each for each in self._table.ranked if each.is_ready)

    def advance(self, counts_usage: bool = True) -> Steps[list[QuotaPod]]:
        """Do what the clock has made due. Returns the pods that have missed their turn."""
        if counts_usage:
            yield from self._state.over_time.advance(self._state.now)
        for uid in self._triggers.alarms.take_due(self._state.now):
            if workload := self.waiting.by_uid.get(uid) or self.waiting.in_line.get(uid):
                self._triggers.groups[workload.group] = None
        self._state.gang_review.clocks.advance()
        self.preemptors.advance()
        self.vacancies.advance()
        return (yield from self.turns.advance())

    def next_deadline(self) -> float:
        """No later than when `advance` next has something to do."""
        timers = (
            self._triggers.alarms,
            self.preemptors.ends,
            self.vacancies.ends,
            self._state.gang_review.clocks.alarms,
        )
        return min(
            [
                self.turns.next_deadline(),
                self._state.over_time.next_deadline(),
                *(each.next_check for each in timers),
            ]
        )

    def pod_changed(
        self, info: PodInfo, old_group: str, old: Charge | None, was: PodState | None, was_on: str
    ) -> None:
        self._triggers.pod_changed(info, old_group, old, was, was_on)
        pod, is_known = info.pod, self._state.pods.infos.get(info.pod.uid) is info
        self._table.follow_pod(info)
        workload = self._follow(info)
        if pod.gang:
            self.admission.gangs.follow_pod(info)
            if not is_known:
                self.vacancies.note_gone(info)
        if not self._state.options.queue:
            return
        if workload and not (pod.gang and self._state.gangs.unless_whole(pod)):
            self.preemptors.follow(workload)
        if is_known and info.state is not PodState.BOUND:
            self.preemptors.unused.follow(pod)
            if old is None:
                self.turns.note_arrival(info)
        else:
            self.turns.forget(pod.uid, is_trial=info.applied is None and not info.is_assigned)
            self.preemptors.forget(pod.uid)
        if is_known and pod.terminates_at is not None:
            self.preemptors.note_terminating(pod.node_name)

    def node_changed(self, name: str) -> None:
        self._triggers.node_changed(name)

    def groups_changed(self, names: Collection[str]) -> None:
        self._triggers.groups_changed(names)

    def _gang_reviewed(self, gang: GangInfo) -> None:
        self.vacancies.follow_review(gang)
        self.admission.gangs.follow_review(gang)

    def _count_round(self) -> None:
        version, rounds = self._rounds
        rounds = rounds + 1 if version == self._state.version and not self.is_settled else 0
        if rounds == _MOST_ROUNDS:
            self._triggers.clear()
            for key in list(self._state.gangs.stale):
                self.turns.backoffs.begin_for_gang(key)
            self.circles, rounds = self.circles + 1, 0
        self._rounds = self._state.version, rounds

    def _reservation_changed(self, old: Reservation | None, new: Reservation | None) -> None:
        self._triggers.reservation_changed(old, new)
        if self._state.options.queue:
            self.turns.reservation_changed(old, new)
        if either := new or old:
            if either.gang:
                self.admission.gangs.follow_reservation(old, new)
            self._follow(either.workload.info)

    def _follow(self, info: PodInfo) -> Workload | None:
        """A waiting pod has a workload, which stands in line unless it has a turn or a nomination, or its gang does."""
        waiting, uid, is_waiting = self.waiting, info.pod.uid, self._state.is_waiting(info)
        workload = waiting.by_uid.get(uid)
        if workload and not (is_waiting and workload.info is info and workload.is_current()):
            waiting.leave_line(uid)
            self._triggers.alarms.times.pop(uid, None)
            del waiting.by_uid[uid]
            workload = None
        if not is_waiting:
            return None
        if workload is None:
            workload = waiting.by_uid[uid] = Workload.of(info, self._state.now)
            if workload.shape.reserves_from > self._state.now:
                self._triggers.alarms.set(uid, workload.shape.reserves_from)
        own = self._table.by_uid.get(uid)
        is_alone = not (info.pod.gang and self._state.gangs.unless_whole(info.pod))
        if is_alone and (own is None or own.kind is Kind.HEAD):
            waiting.join_line(workload)
        else:
            waiting.leave_line(uid)
        return workload


def _take(steps: Steps[None], most: int) -> None:
    for _ in islice(steps, most):
        pass
