"""Why a pod is over its runtime although there is room for it."""

from __future__ import annotations

import heapq
from collections.abc import Sequence

from quota.elastic.admission.admit import admit
from quota.elastic.admission.backfill import may_backfill
from quota.elastic.admission.trial import Trial
from quota.elastic.explain.findings import MOST_NAMED, IdleShare
from quota.elastic.model.decision import Decision, is_for_unlent
from quota.elastic.model.workload import Workload
from quota.elastic.sharing.quota_info import QuotaInfo
from quota.elastic.state.quota_state import QuotaState
from quota.steps import Steps, in_slices


def idle_shares(state: QuotaState, group: QuotaInfo, refusal: Decision) -> Steps[Sequence[IdleShare]]:
    """The other groups that have the most runtime which they do not use, of the first resource that the pod lacks."""
    short = next(
        (each for each in refusal.shortfalls if each.limit_kind == "runtime" or is_for_unlent(refusal)), None
    )
    own, found = {each.name for each in group.lineage()}, list[IdleShare]()
    for groups in in_slices(list(state.tree), 64) if short else ():
        for other in groups:
            account = other.accounts.get(short.resource) if short and other.name not in own else None
            if not (account and account.path and other.root is group.root and account.request > account.used):
                continue
            is_kept = account.child_request < account.unlent
            idle = account.runtime() - account.used
            if is_for_unlent(refusal):
                is_kept = any(each.name == refusal.limited_by for each in (account.root, *account.path))
                idle = (account.scaled_unlent(state.options.scale_min) - account.used) * is_kept
            if (is_kept or not other.is_parent) and idle > 0:
                is_limited = is_kept and other.spec.allow_lent_resource and not state.options.guarantee_usage
                limit = account.min - account.unlent if is_limited else None
                found.append(IdleShare(other.name, account.resource, idle, not is_kept, limit))
        found = heapq.nlargest(MOST_NAMED, found, key=lambda each: each.amount)
        yield
    return found


def would_backfill(state: QuotaState, workload: Workload, refusal: Decision) -> bool:
    """Whether it would start now with backfill, which is off."""
    if state.options.backfill or workload.group not in state.groups:
        return False
    with Trial(state) as trial:
        trial.switch_backfill_on()
        trial.count_as_demand(workload.as_one_pod())
        return may_backfill(state, workload.charge, refusal) and admit(state, workload).node is not None
