"""Where a group's past is why its pod waits: a spent budget, or a share that history has lowered."""

from __future__ import annotations

from collections.abc import Iterator

from quota.durations import duration_text
from quota.elastic.explain.findings import Findings, SpentBudget
from quota.elastic.model.budget import allowance
from quota.elastic.model.decision import Decision, Reason
from quota.elastic.state.quota_state import QuotaState
from quota.resources import amount_text, counts_bytes, counts_millis, hours_text


def spent_budgets(state: QuotaState, decision: Decision) -> tuple[SpentBudget, ...]:
    group, spending = state.groups.get(decision.limited_by), state.over_time.spending
    if decision.reason is not Reason.OVER_BUDGET or group is None or (budget := group.spec.budget) is None:
        return ()
    return tuple(
        SpentBudget(
            resource=resource,
            period=budget.period,
            hours=allowance(budget, resource) / 3600,
            used_hours=spending.used(group, resource) / 3600,
            renews_in=max(0.0, spending.renews_at(group) - state.over_time.ledger.now),
        )
        for resource in decision.exceeded
        if resource in budget.hours
    )


def time_lines(found: Findings) -> Iterator[str]:
    for each in found.spent_budgets:
        unit = 1000 if counts_millis(each.resource) else 1
        used, hours = (hours_text(each.resource, it / unit) for it in (each.used_hours, each.hours))
        yield (
            f"Budget: {found.decision.limited_by} has used {used} of the {hours} "
            f"{'GiB-' * counts_bytes(each.resource)}hours of {each.resource} that it has for each "
            f"{each.period.lower()}. The next begins in {duration_text(-(-each.renews_in // 60) * 60)}."
        )
    lowered = [each for each in found.shares if each.runtime < each.stated_runtime]
    for share in lowered[:1] if found.decision.reason in (Reason.OVER_RUNTIME, Reason.OVER_MAX) else ():
        gets, stated = (amount_text(share.resource, it) for it in (share.runtime, share.stated_runtime))
        yield (
            f"History: {share.group} has borrowed more {share.resource} lately than the groups beside it, "
            f"so it gets {gets}. Without --half-life it would get {stated}."
        )
