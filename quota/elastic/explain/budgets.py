"""How much of their budgets a pod's group and its ancestors have used."""

from __future__ import annotations

from collections.abc import Iterator

from quota.elastic.explain.findings import BudgetUse, Findings
from quota.elastic.state.quota_state import QuotaState


def budget_uses(state: QuotaState, found: Findings) -> Iterator[BudgetUse]:
    """Spent or not, for each resource that the pod or its gang asks for, in any flavor."""
    over_time, plain = state.over_time, state.flavors.plain
    of_gang = found.gang.needs.requests if found.gang and found.gang.needs else ()
    asked = set(map(plain, (*found.pod.requests.without_zeros(), *of_gang, *found.decision.exceeded)))
    for group in filter(None, map(state.groups.get, reversed(found.path))):
        if not (group.shares and (budget := group.spec.budget)):
            continue
        for resource, used in sorted(over_time.spending.used_hours(group).items()):
            if plain(resource) in asked:
                yield BudgetUse(
                    group=group.name,
                    resource=resource,
                    period=budget.period,
                    hours=budget.hours[resource].milli_value / 1000,
                    used_hours=used,
                    renews_in=max(0.0, over_time.spending.renews_at(group) - over_time.ledger.now),
                )
