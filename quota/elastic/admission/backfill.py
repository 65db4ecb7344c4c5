"""Runtime is divisible and pods are not. Backfill lets a pod go past its runtime into what shares leave idle."""

from __future__ import annotations

from collections import Counter
from typing import cast

from quota.elastic.admission.ahead import Ahead
from quota.elastic.model.charge import Charge
from quota.elastic.model.decision import Decision, Reason
from quota.elastic.sharing.account import Account
from quota.elastic.sharing.by_budget import over_budget
from quota.elastic.sharing.limits import over_capacity, over_max, over_runtime
from quota.elastic.sharing.quota_info import QuotaInfo
from quota.elastic.sharing.usage_delta import UsageDelta
from quota.elastic.state.quota_state import QuotaState


def may_backfill(state: QuotaState, charge: Charge, refusal: Decision) -> bool:
    return state.options.backfill and refusal.reason is Reason.OVER_RUNTIME and not charge.non_preemptible


def is_idle(state: QuotaState, group: QuotaInfo, charge: Charge, ahead: Ahead) -> bool:
    """Whether the charge is within every max and the capacity, beside all that is reserved or is not lent."""
    taken, pooled = ahead.quota, ahead.in_pool()
    if group.is_over_budget and over_budget(group, charge, state.options, taken.used):
        return False
    if state.reservations.followed:
        taken = _with_followed_heads(state, group, charge, taken)
    if state.tree.non_lending:
        taken, pooled = (_with_unlent(state, group, charge, each) for each in (taken, pooled))
    if over_max(group, charge, taken) or over_capacity(group, charge, pooled):
        return False
    return not any(
        ahead.needs_runtime(level) for level, _ in over_runtime(group, charge, state.options, taken)
    )


def _with_followed_heads(
    state: QuotaState, group: QuotaInfo, charge: Charge, reserved: UsageDelta
) -> UsageDelta:
    """Say a parent has 3 GPUs left. A child's 2-GPU head waits for a node, and a 1-GPU pod behind it has its turn.

    A sibling that backfilled 1 GPU would end that turn, since the pod could no longer fit beside its head.
    """
    table = state.reservations
    taken = table.for_followed.on_path(group, charge)
    if own := table.followed.get(group.name):
        taken.add(own.quota.on_path(group, charge), -1)
    taken.add(reserved)
    return taken


def _with_unlent(state: QuotaState, group: QuotaInfo, charge: Charge, reserved: UsageDelta) -> UsageDelta:
    """Adds at each account on the path the mins below it that are neither used nor lent, once the charge is used too.

    Say parent p does not lend its min of 8, and uses 2. The root then counts 6 as taken. For a 4-GPU pod below p it
    counts only 2, because the pod is a part of p's min.
    """
    below, with_own = _idle_mins(state)
    unlent = UsageDelta()
    for account, amount in group.charges(charge):
        from_child = counted_for_child = 0
        for level in account.lineage():
            unlent.used[level] = idle = below[level] - counted_for_child + from_child
            wanted = level.used + reserved.used.get(level, 0) + amount + idle
            kept = level.scaled_unlent(state.options.scale_min)
            from_child, counted_for_child = idle + max(0, kept - wanted), with_own.get(level, below[level])
    unlent.add(reserved)
    return unlent


def _idle_mins(state: QuotaState) -> tuple[Counter[Account], dict[Account, int]]:
    """For each account, the unlent mins below it; and for those that do not lend, the same with their own."""
    table = state.reservations
    revision, *known = cast(
        "tuple[int, Counter[Account], dict[Account, int]]", state.memo.get(_idle_mins, (-1,))
    )
    if revision == table.revision:
        return cast("tuple[Counter[Account], dict[Account, int]]", tuple(known))
    below, with_own = Counter[Account](), dict[Account, int]()
    accounts = [
        each for group in state.tree.non_lending.values() for each in group.accounts.values() if each.unlent
    ]
    for account in sorted(accounts, key=lambda each: -len(each.path)):
        reserved = table.quota.used.get(account, 0) - table.backfilling.used.get(account, 0)
        idle = max(
            0, account.scaled_unlent(state.options.scale_min) - account.used - reserved - below[account]
        )
        with_own[account] = below[account] + idle
        for level in (account.root, *account.path[:-1]):
            below[level] += idle
    state.memo[_idle_mins] = table.revision, below, with_own
    return below, with_own
