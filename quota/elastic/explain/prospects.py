"""What reclaim can do for one waiting pod."""

from __future__ import annotations

import itertools

from quota.elastic.explain.findings import Prospect, Stage
from quota.elastic.model.pod import PodInfo
from quota.elastic.model.workload import Workload
from quota.elastic.reclaim.budgets import Budgets
from quota.elastic.reclaim.plan import Plan
from quota.elastic.reclaim.reclaimer import Reclaimer
from quota.elastic.state.reservation import Kind
from quota.steps import Steps


def reclaim_prospects(
    reclaimer: Reclaimer, info: PodInfo, budgets: Budgets, patience: float
) -> Steps[Prospect | None]:
    """None if the pod has no claim. The search for victims is given up after `patience` steps."""
    state = reclaimer.state
    if (own := state.reservations.by_uid.get(info.pod.uid)) and own.kind is Kind.RECLAIM:
        staying = tuple(state.pods.infos[each].pod for each in own.awaited if each in state.pods.infos)
        return Prospect(stage=Stage.NOMINATED, node=own.node, victims=staying)
    due_at, entitled = reclaimer.due_at(info), False
    due_in = None if due_at is None else max(0.0, due_at - state.now)

    def may_evict() -> bool:
        nonlocal entitled
        entitled = True
        return True

    search = reclaimer.planner(budgets).for_workload(Workload.of(info), may_evict)
    searched = itertools.count()
    while not entitled or next(searched) < patience:
        try:
            next(search)
        except StopIteration as stop:
            plan: Plan | None = stop.value
            if plan is None:
                return Prospect(stage=Stage.NO_VICTIMS) if entitled else None
            if not plan.victims:
                return Prospect(stage=Stage.LEAVING, node=plan.node)
            victims = tuple(victim.pod for victim in plan.victims)
            is_paused = reclaimer.cycles.paused_until(Workload.of(info).shape) > state.now
            return Prospect(
                stage=Stage.POSSIBLE, node=plan.node, victims=victims, due_in=due_in, is_paused=is_paused
            )
        yield
    return Prospect(stage=Stage.ENTITLED, due_in=due_in)
