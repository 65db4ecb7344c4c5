"""Runtime is divisible and pods are not. Backfill lets a pod go past its runtime into what shares leave idle."""

from __future__ import annotations

from quota.elastic.admission.ahead import Ahead
from quota.elastic.admission.unlent import beside_reserved, over_unlent, unreserved
from quota.elastic.model.charge import Charge
from quota.elastic.model.decision import Decision, Reason, is_for_unlent
from quota.elastic.sharing.by_budget import over_budget
from quota.elastic.sharing.limits import over_capacity, over_max, over_runtime
from quota.elastic.sharing.quota_info import QuotaInfo
from quota.elastic.sharing.usage_delta import UsageDelta
from quota.elastic.state.quota_state import QuotaState


def may_backfill(state: QuotaState, charge: Charge, refusal: Decision) -> bool:
    is_over = state.options.backfill and refusal.reason is Reason.OVER_RUNTIME
    return is_over and not (charge.non_preemptible or is_for_unlent(refusal))


def is_idle(state: QuotaState, group: QuotaInfo, charge: Charge, ahead: Ahead) -> bool:
    """Whether the charge is within every max and the capacity, beside all that is reserved or is not lent."""
    if group.is_over_budget and over_budget(group, charge, state.options, ahead.quota.used):
        return False
    taken, followed = ahead.quota, None
    if state.reservations.followed:
        taken, followed = UsageDelta(), _followed_heads(state, group, charge)
        for each in (ahead.quota, followed):
            taken.add(each)
    if over_max(group, charge, taken) or over_capacity(group, charge, ahead.in_pool()):
        return False
    # A keeper's head counts as using its min, but is no part of `in_pool`. So both with reservations and without.
    if state.tree.non_lending and any(
        over_unlent(group, charge, state.options, idle_in, in_share=False)
        for idle_in in (beside_reserved(state, ahead, followed), unreserved(state))
    ):
        return False
    return not any(
        ahead.needs_runtime(level) for level, _ in over_runtime(group, charge, state.options, taken)
    )


def _followed_heads(state: QuotaState, group: QuotaInfo, charge: Charge) -> UsageDelta:
    """Say a parent has 3 GPUs left. A child's 2-GPU head waits for a node, and a 1-GPU pod behind it has its turn.

    A sibling that backfilled 1 GPU would end that turn, since the pod could no longer fit beside its head.
    """
    table = state.reservations
    taken = table.for_followed.on_path(group, charge)
    if own := table.followed.get(group.name):
        taken.add(own.quota.on_path(group, charge), -1)
    return taken
