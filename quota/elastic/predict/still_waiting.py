"""Why pods still wait at the end of a forecast, when every pod that states its end has gone."""

from __future__ import annotations

from collections.abc import Iterable, Set

from quota.elastic.admission.admit import admit
from quota.elastic.model.decision import Reason
from quota.elastic.model.expected_start import StartReason
from quota.elastic.model.workload import Shape, Workload
from quota.elastic.queue.heads import has_nodes_once_drained
from quota.elastic.sharing.limits import over_capacity
from quota.elastic.state.quota_state import QuotaState
from quota.steps import Steps, in_slices


def why_still_waiting(state: QuotaState, uids: Iterable[str]) -> Steps[dict[str, StartReason]]:
    held = set[str]()
    for infos in in_slices(list(state.pods.infos.values())):
        held.update(*(info.charge.amounts for info in infos if info.is_assigned and info.pod.evictable))
        yield
    found, by_shape = dict[str, StartReason](), dict[Shape, bool]()
    for uid in uids:
        found[uid] = StartReason.NOT_BY_WAITING
        if held and (info := state.pods.infos[uid]).is_demand:
            workload = state.workload_for(info)
            if workload.shape not in by_shape:
                by_shape[workload.shape] = _waits_for_pods(state, workload, held)
            if by_shape[workload.shape]:
                found[uid] = StartReason.NO_DURATION
        yield
    return found


def _waits_for_pods(state: QuotaState, workload: Workload, held: Set[str]) -> bool:
    """Whether it could fit alone, and running pods hold something that it lacks, or that those ahead of it do."""
    over = () if state.needs_room(workload) else over_capacity(state.groups[workload.group], workload.charge)
    if any(0 < short.limit < short.requested for _, short in over):
        return False
    if not has_nodes_once_drained(state, workload, services_stay=False):
        return False
    decision = admit(state, workload).decision
    if decision.fits or decision.reason in (Reason.QUEUED, Reason.KEPT_FOR_ANOTHER, Reason.GANG_NO_ROOM):
        return True
    return not decision.reason.never and any(each.resource in held for each in decision.shortfalls)
