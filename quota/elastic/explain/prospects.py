"""What reclaim can do for one waiting pod."""

from __future__ import annotations

import itertools

from quota.elastic.explain.findings import Reclaim, Stage
from quota.elastic.model.pod import PodInfo
from quota.elastic.reclaim.planner import Plan, Planner
from quota.elastic.reclaim.reclaimer import Reclaimer
from quota.elastic.reclaim.victims import Budgets
from quota.elastic.state.quota_state import QuotaState
from quota.steps import Steps


def reclaim_prospects(
    books: QuotaState, reclaimer: Reclaimer, info: PodInfo, now: float, budgets: Budgets, patience: float
) -> Steps[Reclaim | None]:
    """None if the pod has no claim. The search for victims is given up after `patience` steps."""
    uid, infos = info.pod.uid, books.pods.infos
    if nomination := books.nominations.by_uid.get(uid):
        staying = tuple(infos[each].pod for each in nomination.awaited if each in infos)
        return Reclaim(stage=Stage.NOMINATED, node=nomination.node, victims=staying)
    due_at, entitled = reclaimer.due_at(uid), False
    due_in = None if due_at is None else max(0.0, due_at - now)

    def may_evict() -> bool:
        nonlocal entitled
        entitled = True
        return True

    search = Planner(books, now, budgets, reclaimer.evicted).for_pod(info, may_evict)
    searched = itertools.count()
    while not entitled or next(searched) < patience:
        try:
            next(search)
        except StopIteration as stop:
            plan: Plan | None = stop.value
            if plan is None:
                return Reclaim(stage=Stage.NO_VICTIMS) if entitled else None
            if not plan.victims:
                return Reclaim(stage=Stage.LEAVING, node=plan.node)
            victims = tuple(victim.pod for victim in plan.victims)
            return Reclaim(stage=Stage.POSSIBLE, node=plan.node, victims=victims, due_in=due_in)
        yield
    return Reclaim(stage=Stage.ENTITLED, due_in=due_in)
