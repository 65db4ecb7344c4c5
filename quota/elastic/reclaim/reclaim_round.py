"""One round of reclaim: whom to make plans for, in which order, and which of them have waited long enough."""

from __future__ import annotations

import math
from functools import partial
from typing import TYPE_CHECKING

from quota.elastic.model.workload import Request, Shape, Workload
from quota.elastic.queue.walk import Walk
from quota.elastic.reclaim.plan import Plan
from quota.elastic.reclaim.planner import Planner
from quota.elastic.sharing.limits import excess_over_max
from quota.elastic.sharing.quota_info import QuotaInfo
from quota.elastic.state.quota_state import QuotaState
from quota.resources import ResourceList
from quota.steps import Steps, in_slices

if TYPE_CHECKING:
    from quota.elastic.reclaim.reclaimer import Reclaimer

RETRY_AFTER = 10.0
"""Seconds until a plan whose evictions were refused is made again, and a long search that found nothing."""
_LONG_SEARCH = 2000
"""In pods looked at."""
_MOST_OVER_MAX = 128
"""Victims in one plan for a max, whose last check cannot pause. A round makes as many such plans as it needs."""

Blocked = dict[Shape | str, tuple[float, float]]
"""For each shape with a claim, and each group above its max: since when without a break, and when it is due."""


class ReclaimRound:
    """The groups that are above their max, and then the waiting workloads, in the queue's order.

    It goes on through edits of specs. It ends early if a plan is abandoned, since the later ones would count on that.
    """

    def __init__(self, reclaimer: Reclaimer, planner: Planner, allowance: float) -> None:
        self._reclaimer, self._planner, self._allowance = reclaimer, planner, allowance
        self._state, self._queue, self._abandoned = reclaimer.state, reclaimer.queue, reclaimer.abandoned
        self._blocked: Blocked = {}
        self._above_max: list[QuotaInfo] | None = None
        self._walk: Walk | None = None
        planner.hopeless = dict.fromkeys(reclaimer.fruitless, 0)

    def next_plan(self) -> Steps[Plan | None]:
        """None once the round is over. A plan holds at the moment that it is returned: commit it before any pause."""
        reclaimer, planner = self._reclaimer, self._planner
        if self._abandoned == reclaimer.abandoned:
            if plan := (yield from self._for_maxes()) or (yield from self._for_workloads()):
                self._allowance -= len(plan.victims)
                return plan
            reclaimer.blocked = self._blocked
        reclaimer.next_unsafe = min([reclaimer.next_unsafe, *planner.safe_until])
        retry_at = self._state.now + RETRY_AFTER
        reclaimer.fruitless |= {
            shape: retry_at for shape, effort in planner.hopeless.items() if effort > _LONG_SEARCH
        }
        # The walk calls back into the round, and that cycle would keep the planner until a collection.
        self._walk = None
        yield from planner.release()
        return None

    def _for_maxes(self) -> Steps[Plan | None]:
        if self._above_max is None:
            self._above_max = yield from _above_max(self._state)
        while self._above_max:
            group, most = self._above_max[-1], math.ceil(min(self._allowance, _MOST_OVER_MAX))
            if plan := (
                yield from self._planner.for_max(group, partial(self._is_due, group.name, -math.inf), most)
            ):
                return plan
            self._above_max.pop()
            yield
        return None

    def _for_workloads(self) -> Steps[Plan | None]:
        if self._walk is None:
            if self._state.options.queue:
                yield from self._queue.run(rounds=2)
            if groups := self._groups_with_claimants():
                yield from self._planner.projection.catch_up()
            self._walk = Walk(self._state, self._queue.waiting, self._may_claim, groups)
        while workload := (yield from self._walk.next()):
            if self._state.now < self._reclaimer.backoffs.get(workload.pod.uid, (-math.inf, 0))[0]:
                self._walk.follow_line()
                continue
            is_due = partial(self._is_due, workload.shape, self._reclaimer.not_before(workload))
            if plan := (yield from self._planner.for_workload(workload, is_due)):
                self._walk.follow_line()
                return plan
            yield
        return None

    def _groups_with_claimants(self) -> list[str]:
        """Those that may have any. The pass has already found which have quota, unless some is about to be freed."""
        waiting = self._queue.waiting.groups
        if self._state.pods.terminating or self._reclaimer.evicted or self._blocked:
            return list(waiting)
        with_quota, outranks_any = self._queue.may_have_quota(), self._planner.claimants.outranks_any
        return [
            name for name, index in waiting.items() if name in with_quota or outranks_any(index.least()[0])
        ]

    def _may_claim(self, request: Request) -> bool:
        state = self._state
        if state.needs_room(request) and not state.nodes.usable_by(request):
            return False
        if state.options.gates and isinstance(request, Workload) and _may_never_bind(state, request):
            return False
        return self._planner.claimants.may_claim(request)

    def _is_due(self, key: Shape | str, not_before: float) -> bool:
        reclaimer, now = self._reclaimer, self._state.now
        since = reclaimer.blocked.get(key, (now, 0))[0]
        due = max(since + reclaimer.after, not_before)
        self._blocked[key] = reclaimer.blocked[key] = since, due
        return now >= due and self._allowance > 0


def _may_never_bind(state: QuotaState, workload: Workload) -> bool:
    """No scheduler has seen a gated pod, so nothing is evicted for one that is likely to be a mistake.

    It asks for a resource that no node lists and no bound pod has. Or it counts on a new node, but is larger than
    those that there are for it.
    """
    nodes, pod = state.nodes, workload.pod
    if state.needs_room(workload):
        return not all(map(nodes.capacity.is_known, pod.requests))
    alike, large_enough = (
        nodes.suiting(it, pod.placement)
        for it in (ResourceList(dict.fromkeys(pod.requests, 1)), pod.requests)
    )
    of_flavors = map(nodes.of_flavor, workload.info.flavors or [None])
    return all(alike & each and not large_enough & each for each in of_flavors)


def _above_max(state: QuotaState) -> Steps[list[QuotaInfo]]:
    """The deepest last, to be taken first, since what they give up may be all that an ancestor has to."""
    depths: dict[QuotaInfo, int] = {}
    for groups in in_slices(list(state.tree), 256):
        depths |= {
            group: len(account.path)
            for group in groups
            for account in group.accounts.values()
            if account.used > account.max and account in excess_over_max(group)
        }
        yield
    return sorted(depths, key=lambda group: (-depths[group], group.name), reverse=True)
