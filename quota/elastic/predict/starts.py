"""Expected starts: a copy of the state is played forward, with the admission pass and reclaim that the real one has."""

from __future__ import annotations

import math
from collections.abc import Callable

from quota.elastic.model.expected_start import ExpectedStarts, StartReason
from quota.elastic.model.pod import PodState
from quota.elastic.predict.kubelets import Kubelets
from quota.elastic.predict.run import SOME_NODE, start_in_order
from quota.elastic.predict.snapshot import dismantle, take_snapshot
from quota.elastic.predict.still_waiting import why_still_waiting
from quota.elastic.queue.queue import Queue
from quota.elastic.reclaim.disruption_budgets import DisruptionBudgets, no_disruption_budgets
from quota.elastic.reclaim.plan import Plan, Victim
from quota.elastic.reclaim.reclaimer import Reclaimer
from quota.elastic.reclaim.take_back import plan_take_back
from quota.elastic.state.quota_state import QuotaState
from quota.steps import Steps, in_slices

HORIZON = 366 * 86400.0
MOST_PODS = 30_000
"""Any tenant can ask for a forecast, and the copy takes memory and time for each pod."""


def has_known_times(state: QuotaState) -> bool:
    """Whether a forecast has anything to go by."""
    times = state.pods.endings.with_lifetime or state.over_time.spending.spent or state.tree.with_min_runtime
    return state.options.queue and bool(times and state.pods.pending)


def expect_starts(
    live: Reclaimer, budgets: DisruptionBudgets | None, is_spent: Callable[[], bool]
) -> Steps[ExpectedStarts]:
    """No pod arrives, but for the replacements of evicted ones. With no `budgets` there is no reclaim.

    Say a 4-GPU node runs a pod that has an hour left. A 4-GPU pod that states two hours is expected in one, and a
    second one behind it in three. Had the first stated nothing, the second's start would be unknown.

    `is_spent` is asked at each step once the copy is made. What has not started by then is unknown.
    """
    if not has_known_times(live.state):
        return ExpectedStarts(of_others=StartReason.NOTHING_STATED)
    if len(live.state.pods.infos) > MOST_PODS:
        return ExpectedStarts(of_others=StartReason.TOO_LARGE)
    future = yield from _copy(live, budgets)
    is_complete, running = False, future.run()
    try:
        while not is_spent():
            next(running)
            yield
    except StopIteration as stop:
        is_complete = stop.value
    running.close()
    yield from future.note_waiting(is_complete)
    yield from dismantle(future.state, future.queue)
    return ExpectedStarts(future.found)


def _copy(live: Reclaimer, budgets: DisruptionBudgets | None) -> Steps[_ForwardRun]:
    before = live.state.version, live.state.reservations.revision
    snapshot = yield from take_snapshot(live.state, ())
    is_exact = before == (live.state.version, live.state.reservations.revision)
    waits = live.queue.wait_conditions() if is_exact else None
    state = QuotaState(snapshot.options)
    queue, state.evicts = Queue(state), live.state.evicts
    reclaimer = live.copy_for(state, queue)
    joined = {**live.queue.waiting.by_uid, **live.queue.waiting.in_line}
    yield from snapshot.restore(state, queue)
    yield from snapshot.release()
    for workloads in in_slices([*queue.waiting.by_uid.values(), *queue.waiting.in_line.values()]):
        for each in workloads:
            each.joined = joined.get(each.uid, each).joined
        yield
    if state.over_time.fairness and live.state.over_time.fairness:
        yield from state.over_time.fairness.go_on_from(live.state.over_time.fairness)
    if waits:
        yield from queue.resume(waits)
    return _ForwardRun(reclaimer, budgets)


class _ForwardRun:
    def __init__(self, reclaimer: Reclaimer, budgets: DisruptionBudgets | None) -> None:
        self.state, self.queue, self._reclaimer = reclaimer.state, reclaimer.queue, reclaimer
        self._budgets, self._kubelets = budgets, Kubelets(reclaimer.state)
        self._waiting = set(self.state.pods.pending)
        """Those of the real pods whose start has yet to be found."""
        self.found: dict[str, float | StartReason] = {}

    def run(self) -> Steps[bool]:
        """Returns whether it came to a time after which nothing more happens."""
        state, last = self.state, self.state.now + HORIZON
        yield from self._begin()
        while True:
            state.drop_lost_pods()
            self._reclaimer.expire()
            yield from self.queue.advance()
            for uid in (yield from self._kubelets.end_due()):
                self._note(uid, StartReason.DEADLINE_FIRST)
            yield from self._start()
            while (yield from self._evict()):
                yield from self._start()
            due = min(self._reclaimer.next_deadline(with_searches=False), self.queue.next_deadline())
            end = self._kubelets.next_end()
            if not self._waiting or min(due, end) > last:
                return not self._waiting or end == math.inf
            # What falls in one millisecond happens together.
            tick = round(max(state.now, min(due, end)) * 1000)
            times = [each for each in (due, end) if math.isfinite(each) and round(each * 1000) == tick]
            state.now = max(state.now, tick / 1000, *times)
            yield

    def note_waiting(self, is_complete: bool) -> Steps[None]:
        if is_complete:
            self.found |= yield from why_still_waiting(self.state, self._waiting)
        else:
            for uids in in_slices(list(self._waiting)):
                self.found |= dict.fromkeys(uids, StartReason.TOO_FAR)
                yield

    def _begin(self) -> Steps[None]:
        """What is under way is completed: held pods bind, and the victims that have been chosen are evicted."""
        state = self.state
        for infos in in_slices(list(state.pods.infos.values()), 128):
            for info in infos:
                if info.state is PodState.HELD:
                    own = state.reservations.by_uid.get(info.pod.uid)
                    self.found[info.pod.uid] = state.now
                    state.bind(info, (own and own.node) or SOME_NODE)
                elif info.tries.backoff:
                    self.queue.turns.backoffs.resume(info)
                self._kubelets.follow(info)
            yield
        yield from self._kubelets.evict(sorted(self._reclaimer.evicted))

    def _start(self) -> Steps[None]:
        for each in (yield from start_in_order(self.state, self.queue)):
            self._note(each.pod.uid, self.state.now)
            self._kubelets.follow(self.state.pods.infos[each.pod.uid])
            yield

    def _evict(self) -> Steps[bool]:
        """One round of reclaim, or one gang that is taken back. Returns whether there were victims."""
        state, victims = self.state, list[Victim]()
        if self._budgets:
            round_ = self._reclaimer.round(self._budgets)
            while plan := (yield from round_.next_plan()):
                victims += self._commit(plan)
                yield
        if not victims and state.options.in_cluster:
            plan = plan_take_back(state, self._budgets or no_disruption_budgets)
            victims += self._commit(plan) if plan else ()
        yield from self._kubelets.evict([each.pod.uid for each in victims])
        return bool(victims)

    def _commit(self, plan: Plan) -> tuple[Victim, ...]:
        self._reclaimer.commit(plan.without_waiting() if plan.free_at <= self.state.now else plan)
        return plan.victims

    def _note(self, uid: str, outcome: float | StartReason) -> None:
        if uid in self._waiting:
            self._waiting.remove(uid)
            self.found[uid] = outcome
