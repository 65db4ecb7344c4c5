"""What reclaim can do for one waiting pod or gang."""

from __future__ import annotations

import itertools

from quota.elastic.explain.findings import Prospect, ReclaimStage
from quota.elastic.explain.reserved import nodes_of, with_its_gang
from quota.elastic.model.workload import Workload
from quota.elastic.reclaim.disruption_budgets import DisruptionBudgets
from quota.elastic.reclaim.plan import Plan
from quota.elastic.reclaim.reclaimer import Reclaimer
from quota.elastic.state.reservation import Kind
from quota.steps import Steps


def reclaim_prospects(
    reclaimer: Reclaimer, workload: Workload, budgets: DisruptionBudgets, patience: float
) -> Steps[Prospect | None]:
    """None if the pod has no claim. The search for victims is given up after `patience` steps."""
    state, infos = reclaimer.state, reclaimer.state.pods.infos
    if (own := state.reservations.by_uid.get(workload.pod.uid)) and own.kind is Kind.RECLAIM:
        nominees = with_its_gang(state, own)
        staying = tuple(infos[uid].pod for each in nominees for uid in each.awaited if uid in infos)
        flavors = tuple(dict.fromkeys(name for each in nominees for name in each.workload.flavors))
        return Prospect(
            stage=ReclaimStage.NOMINATED, nodes=nodes_of(nominees), victims=staying, flavors=flavors
        )
    due_at, entitled = reclaimer.due_at(workload.info), False
    due_in = None if due_at is None else max(0.0, due_at - state.now)

    def may_evict() -> bool:
        nonlocal entitled
        entitled = True
        return True

    search = reclaimer.planner(budgets).for_workload(workload, may_evict)
    searched = itertools.count()
    while not entitled or next(searched) < patience:
        try:
            next(search)
        except StopIteration as stop:
            plan: Plan | None = stop.value
            if plan is None:
                return Prospect(stage=ReclaimStage.NO_VICTIMS) if entitled else None
            nodes = tuple(sorted({plan.node, *plan.members.values()} - {""}))
            flavors = tuple(dict.fromkeys(plan.flavors.values()))
            if not plan.victims:
                return Prospect(stage=ReclaimStage.LEAVING, nodes=nodes, flavors=flavors)
            return Prospect(
                stage=ReclaimStage.POSSIBLE,
                nodes=nodes,
                victims=tuple(victim.pod for victim in plan.victims),
                broken_gangs={each.pod.uid: each.gang for each in plan.victims if each.gang},
                due_in=due_in,
                is_paused=reclaimer.cycles.paused_until(workload.shape) > state.now,
                flavors=flavors,
            )
        yield
    return Prospect(stage=ReclaimStage.ENTITLED, due_in=due_in)
