"""Would quota admit the pod or gang after these steps? Each remedy is tried on the real rules."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from quota.elastic.admission.admit import admit
from quota.elastic.admission.trial import Trial
from quota.elastic.explain.findings import Action, Step
from quota.elastic.model.charge import Charge
from quota.elastic.model.pod import PodInfo
from quota.elastic.model.spec import QuotaSpec
from quota.elastic.model.workload import Workload
from quota.elastic.nodes.packing import EVERY_NODE
from quota.elastic.state.quota_state import QuotaState
from quota.resources import ResourceList

_MOST_RECOUNTED = 128
"""The most groups, and the most pods, that a trial of a new max may count anew, since it cannot pause."""


def fits_after(
    state: QuotaState, workload: Workload, steps: Sequence[Step], no_demand: Sequence[PodInfo] = ()
) -> bool:
    """False too if it cannot be tried. `no_demand` are waiting pods that a higher max may turn into demand."""
    groups, info = state.groups, workload.as_one_pod()
    if (
        info.membership_refusal
        or info.group != workload.group
        or not all(name in groups for name in (info.group, *(s.group for s in steps if s.group)))
    ):
        return False
    reshaped = {step.group for step in steps if step.action is Action.RAISE_MAX}
    if max([len(no_demand), *(len(state.tree.descendants(name)) for name in reshaped)]) > _MOST_RECOUNTED:
        return False
    specs: dict[str, QuotaSpec] = {}
    with Trial(state) as trial:
        for step in steps:
            group, amounts = groups[step.group or info.group], {step.resource: step.amount}
            if step.action is Action.ADD_CAPACITY:
                trial.add_capacity(group.root, step.resource, step.amount)
            elif step.action in (Action.FREE, Action.FREE_NON_PREEMPTIBLE):
                # A pod that goes takes its demand along, which may lower a runtime.
                gone = Charge(amounts, step.action is Action.FREE_NON_PREEMPTIBLE)
                trial.add_demand(group, gone, -1)
                trial.add_use(group, gone, -1)
            elif not group.shares:
                trial.raise_max(group, step.resource, step.amount)
            else:
                specs[group.name] = _raised(specs.get(group.name, group.spec), step)
        waiting = [each for each in no_demand if state.pods.pending.get(each.pod.uid) is each]
        trial.put_specs(list(specs.values()), waiting)
        for gang in dict.fromkeys(filter(None, (state.gangs.unless_whole(each.pod) for each in waiting))):
            for uid in (
                list(gang.startable) if gang.refusal and state.gang_review.workloads.preview(gang) else ()
            ):
                trial.add_demand(groups[gang.group], gang.waiting[uid].charge)
        trial.count_as_demand(info)
        return admit(state, workload, backfill=False, avoid=EVERY_NODE).decision.fits


def _raised(spec: QuotaSpec, step: Step) -> QuotaSpec:
    amount = ResourceList.from_amounts({step.resource: step.amount})
    if step.action is Action.RAISE_MAX:
        return replace(spec, max=spec.max.max(amount))
    return replace(spec, min=spec.min.max(amount))
