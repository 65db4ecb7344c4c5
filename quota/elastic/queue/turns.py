"""What becomes of a turn once it is given: the pod is woken, and uses the turn in time or backs off."""

from __future__ import annotations

import math
from dataclasses import dataclass

from quota.elastic.model.pod import PodInfo, QuotaPod
from quota.elastic.queue.admission_pass import AdmissionPass
from quota.elastic.queue.backoffs import Backoffs
from quota.elastic.queue.suspects import Suspects
from quota.elastic.queue.waiting import Waiting
from quota.elastic.queue.wake_ups import WakeUps
from quota.elastic.state.deadlines import Deadlines
from quota.elastic.state.quota_state import QuotaState
from quota.elastic.state.reservation import Kind, Reservation
from quota.steps import Steps

TURN_TIME = 15.0
"""Seconds in which a pod must reach the filter. kube-scheduler's own longest back-off is 10."""
UNTRIED_TURN_TIME = 120.0
"""For a pod that may be far down the scheduler's own queue, or whose wake-up has to be tried again."""
_WAKE_AGAIN_AFTER = 1.0
_TIME_TO_APPEAR = 60.0
"""Seconds for which a refused pod that the watch has not shown is remembered."""


@dataclass(slots=True)
class _Attempts:
    """What the scheduler has done with a pod that it has tried."""

    reached_filter: bool = False
    wake_up_failed: bool = False
    was_held: bool = False
    """It has passed the filter since it last backed off, and yet is not bound."""


class Turns:
    """A turn's time starts when the pod is woken or, if it needs no waking, at the next `advance`.

    The turn is            and then
    given                  the pod is woken, if it is parked
    used: the pod is held  nothing is woken; if the hold is given back, the time runs on
    taken back             the time stops; if it is given again before the next `advance`, it runs on
    run out                the pod backs off
    """

    def __init__(self, state: QuotaState, waiting: Waiting, admission: AdmissionPass) -> None:
        self._state, self._table = state, state.reservations
        self._waiting, self._admission = waiting, admission
        self._attempts: dict[str, _Attempts] = {}
        self._unstarted: dict[str, None] = {}
        self._ends, self._unseen, self.backoffs = Deadlines(), Deadlines(), Backoffs(state)
        self._wake_ups, self._suspects = WakeUps(state), Suspects(state)
        self._taken_back: dict[str, float] = {}
        """Until the next `advance`: when each turn that was taken back would have ended, in case it is given again."""

    def next_deadline(self) -> float:
        if self._unstarted:
            return -math.inf
        timers = (self._ends, self.backoffs.ends, self._suspects.checks)
        return min(each.next_check for each in timers)

    def reservation_changed(self, old: Reservation | None, new: Reservation | None) -> None:
        if self._state.options.gates:
            return  # A turn is used by releasing the pod, which needs no wake-up and cannot be missed.
        if new and new.kind is Kind.HEAD and self._is_suspect(new.workload.uid):
            self._suspects.watch(new.workload.info, TURN_TIME)
        if new and new.is_ready:
            uid = new.workload.uid
            if not (old and old.is_ready):
                self._wake_ups.may_start(uid)
            if new.kind is not Kind.TURN or uid in self._ends.times:
                return
            if uid in self._taken_back:
                self._ends.set(uid, self._taken_back.pop(uid))
            elif old and old.is_held:
                self._ends.set(uid, -math.inf)
            else:
                self._unstarted[uid] = None
        elif old:
            uid = old.workload.uid
            self._wake_ups.due.pop(uid, None)
            self._unstarted.pop(uid, None)
            if new and new.is_held:
                self._attempts.setdefault(uid, _Attempts()).was_held = True
                self._start_clock(uid)
            elif (end := self._ends.times.pop(uid, None)) is not None and not old.workload.info.is_assigned:
                self._taken_back[uid] = end

    def restart_clocks(self) -> None:
        """What the scheduler turned down meanwhile, another sidecar may have refused."""
        self._taken_back.clear()
        for uid, attempts in self._attempts.items():
            if not attempts.reached_filter:
                self._suspects.forget(uid)
                self._wake_ups.park(uid)

    def forget(self, uid: str, is_trial: bool = False) -> None:
        """The pod is bound or gone. One that was only added in a `Trial` may have been refused, and may yet be seen."""
        self.backoffs.forget(uid)
        self._suspects.forget(uid)
        self._taken_back.pop(uid, None)
        if not is_trial:
            self._attempts.pop(uid, None)
            self._wake_ups.forget(uid)

    def reach_filter(self, info: PodInfo) -> None:
        """The scheduler has a node for the pod, so whatever made it miss a turn unseen has gone."""
        uid = info.pod.uid
        self._state.require(info.pod.requests, is_required=False)
        if attempts := self._attempts.get(uid):
            attempts.reached_filter = True
            self._wake_ups.unpark(uid)
        if info.tries.backoff and info.tries.backoff.ends_at_filter:
            self.backoffs.lift(info)

    def note_refusal(self, uid: str, parks: bool) -> None:
        """With `parks`, the pod will be woken when its turn comes."""
        state, info = self._state, self._state.pods.infos.get(uid)
        info = info if info and info.applied else None
        if info is None and not parks:
            return
        if info is None:
            self._unseen.set(uid, state.now + _TIME_TO_APPEAR)
        self._attempts.setdefault(uid, _Attempts()).reached_filter = True
        if parks:
            self._wake_ups.park(uid, _WAKE_AGAIN_AFTER)
        if info:
            self.note_arrival(info)

    def note_arrival(self, info: PodInfo) -> None:
        """A pod that reached the filter has a node, even if no known node accepts it."""
        attempts, state = self._attempts.get(info.pod.uid), self._state
        if not (attempts and attempts.reached_filter and state.knows_nodes):
            return
        if not (info.has_unknown_node or info.is_assigned or state.nodes.accepting(info.pod)):
            info.has_unknown_node = True
            state.pods.refresh(info)

    def note_unschedulable(self, uid: str, at_first_sight: bool) -> None:
        """The scheduler has marked the pod. If that was so at first sight, an earlier process may have refused it."""
        if uid in self._attempts or uid not in self._state.pods.pending:
            return
        self._attempts[uid] = _Attempts()
        info = self._state.pods.pending[uid]
        if at_first_sight:
            self._wake_ups.probe(uid)
        own = self._table.by_uid.get(uid)
        if (own and own.kind is Kind.HEAD) or (not at_first_sight and self._suspects.has_room(info)):
            self._suspects.watch(info, TURN_TIME)
        if uid in self._ends.times:
            self._ends.set(uid, min(self._ends.times[uid], self._state.now + TURN_TIME))

    def take_wake_ups(self, most: int) -> list[QuotaPod]:
        """The parked pods whose turn it is, in order."""
        woken = self._wake_ups.take(most)
        for pod in woken:
            self._start_clock(pod.uid)
        return woken + self._wake_ups.take_tries(most)

    def node_to_nominate(self, uid: str) -> str | None:
        """In a large cluster the scheduler looks at only some nodes, which may all be of the wrong domain or flavor.

        It tries a nominated node first. So a pod that has passed the filter in vain is nominated to the node of its
        turn. That also keeps other pods off the node, so it is taken away again when the pod has no turn.
        """
        info, own = self._state.pods.pending.get(uid), self._table.by_uid.get(uid)
        is_planned = info and (info.domain or info.charge.is_open or self._state.gangs.unless_whole(info.pod))
        if info is None or not is_planned or (own and own.kind is Kind.PREEMPTION):
            return None
        has_passed = uid in self._attempts and self._attempts[uid].was_held
        node = own.node if own and own.is_ready and (has_passed or info.pod.nominated_node) else ""
        info.note_try(nomination_seen=node)
        return None if node == info.pod.nominated_node else node

    def ask_again(self, uid: str) -> None:
        if self._wake_ups.is_parked(uid) and uid not in self._wake_ups.due:
            self._wake_ups.try_once(uid)

    def wake_up_failed(self, uid: str, retry_after: float | None) -> None:
        """With no time to try again after, the pod cannot be woken, and loses its turn."""
        own = self._table.by_uid.get(uid)
        if own and own.is_ready and retry_after is None and own.kind is Kind.TURN:
            self.back_off(own.workload.info)
        elif uid in self._attempts:
            self._wake_ups.park(uid, retry_after or TURN_TIME)
            if uid in self._ends.times and not self._attempts[uid].wake_up_failed:
                self._attempts[uid].wake_up_failed = True
                self._ends.set(uid, self._state.now + UNTRIED_TURN_TIME)

    def advance(self) -> Steps[list[QuotaPod]]:
        """Start and end turns and back-offs by the clock. Returns the pods that have missed their turn."""
        state, missed = self._state, list[QuotaPod]()
        self._taken_back.clear()
        for uid in list(self._unstarted):
            if uid not in self._wake_ups.due:
                self._start_clock(uid)
        self._unstarted.clear()
        for uid in self._unseen.take_due(state.now):
            if uid not in state.pods.pending:
                self.forget(uid)
        for uid in self.backoffs.ends.take_due(state.now):
            if (info := state.pods.infos.get(uid)) and (backoff := info.tries.backoff):
                if backoff.ends_at_filter and self._is_suspect(uid) and self._suspects.has_room(info):
                    self.back_off(info)
                    self._wake_ups.try_once(uid)
                else:
                    self.backoffs.end(info, backoff)
            yield
        for uid in self._ends.take_due(state.now):
            turn = self._table.by_uid.get(uid)
            if turn and turn.is_ready and turn.kind is Kind.TURN:
                self._admission.check_turn(turn)
                if uid in self._table.by_uid:
                    missed.append(turn.workload.pod)
                    yield from self._miss(turn)
            yield
        for uid in self._suspects.checks.take_due(state.now):
            if self._is_blocked_unseen(uid):
                missed.append(state.pods.pending[uid].pod)
                self.back_off(state.pods.pending[uid])
            yield
        return missed

    def back_off(self, info: PodInfo, missed_by_others: int = 0) -> None:
        """`missed_by_others` counts the misses of the pods that this one replaces."""
        state, uid = self._state, info.pod.uid
        has_passed = uid in self._attempts and self._attempts[uid].was_held
        if state.options.in_cluster and not state.options.gates:
            self._attempts[uid] = _Attempts()
            self._wake_ups.park(uid)
        else:
            self._attempts.pop(uid, None)
        self._suspects.forget(uid)
        self.backoffs.begin(info, not has_passed, missed_by_others)
        self._taken_back.pop(uid, None)

    def hold_expired(self, info: PodInfo, missed_by_others: int = 0) -> None:
        """`back_off`, for a pod that has passed the filter and has not been bound."""
        self._attempts.setdefault(info.pod.uid, _Attempts()).was_held = True
        self.back_off(info, missed_by_others)

    def _miss(self, turn: Reservation) -> Steps[None]:
        """The room stood free for the whole turn. An alike pod that the scheduler never brought cannot use it either.

        Without this, a Job of 1,000 pods with a missing volume would hold up its group for 1,000 turns.
        """
        attempts = self._attempts.get(turn.workload.uid)
        self.back_off(turn.workload.info)
        if turn.gang:
            self.backoffs.begin_for_gang(turn.gang)
        if turn.gang or (attempts and attempts.was_held):
            return
        for each in reversed(self._waiting.line(turn.workload.shape)):
            its = self._attempts.get(each.uid)
            # In a cluster, one that the scheduler has not tried yet says nothing of one that it has.
            is_no_better = (
                not its.reached_filter if its else attempts is None or not self._state.options.in_cluster
            )
            if is_no_better and self._state.is_waiting(each.info):
                self.back_off(each.info)
            yield

    def _is_suspect(self, uid: str) -> bool:
        """Whether the scheduler has tried the pod, and has never had a node for it."""
        attempts = self._attempts.get(uid)
        is_turned_down = attempts is not None and not (attempts.reached_filter or attempts.was_held)
        return is_turned_down and self._state.options.in_cluster

    def _is_blocked_unseen(self, uid: str) -> bool:
        info, own = self._state.pods.pending.get(uid), self._table.by_uid.get(uid)
        if not (info and info.is_demand and self._is_suspect(uid)) or (own and own.kind.is_nomination):
            self._suspects.forget(uid)
            return False
        if self._wake_ups.is_parked(uid):
            # The scheduler would not have tried it. It has to be asked first.
            self._suspects.forget(uid)
            if not (own and own.is_ready) and self._suspects.has_room(info):
                self._wake_ups.try_once(uid)
        elif self._suspects.has_had_room(info):
            return True
        if own and own.kind is Kind.HEAD:
            self._suspects.watch(info, TURN_TIME)
        return False

    def _start_clock(self, uid: str) -> None:
        if uid not in self._ends.times and self._table.by_uid[uid].kind is Kind.TURN:
            is_untried = self._state.options.in_cluster and uid not in self._attempts
            self._ends.set(uid, self._state.now + (UNTRIED_TURN_TIME if is_untried else TURN_TIME))
