"""A gang that stays partly bound holds GPUs that do no work. Its members are evicted, so that it waits whole.

In gate mode, so does a released pod that stays unbound. Nothing can gate it again, but its replacement will be gated.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable

from quota.elastic.model.pod import PodInfo, PodState
from quota.elastic.reclaim.disruption_budgets import DisruptionBudgets
from quota.elastic.reclaim.plan import Cause, Plan, Victim
from quota.elastic.reclaim.projection import grace_of
from quota.elastic.state.gangs import GangInfo
from quota.elastic.state.quota_state import QuotaState


def plan_take_back(state: QuotaState, budgets: DisruptionBudgets) -> Plan | None:
    """For the gang that is the longest overdue, of those whose disruption budgets let all their members go."""
    due = [
        it
        for it in state.gang_review.clocks.partial.values()
        if it.take_back_at <= state.now and not is_spared(state, it)
    ]
    for gang in sorted(due, key=lambda each: (each.take_back_at, each.key)):
        if plan := _for_gang(state, gang, budgets):
            return plan
    return None


def plan_for_unbound(
    state: QuotaState, overdue: Iterable[PodInfo], budgets: DisruptionBudgets
) -> Plan | None:
    """For the first of these released pods that a controller will replace, or that its gang cannot do without."""
    for info in overdue:
        gang, owner = state.gangs.of(info.pod), info.pod.owner
        if gang and gang.minimum and not gang.is_finishing and _is_short_without_unbound(gang):
            if plan := _for_gang(state, gang, budgets):
                return plan
        elif owner and owner.controller:
            return _plan(state, [info], Cause.NOT_BOUND)
    return None


def _is_short_without_unbound(gang: GangInfo) -> bool:
    """And some of it is bound. With none, only the pods that will be replaced go."""
    unbound = [each for each in gang.started.values() if each.state is PodState.HELD]
    return len(unbound) < len(gang.started) and not gang.can_spare(unbound)


def _for_gang(state: QuotaState, gang: GangInfo, budgets: DisruptionBudgets) -> Plan | None:
    bound = to_take_back(gang)
    if gang.key in state.gangs.stale or not bound or budgets_against(bound, budgets):
        return None
    released = [each for each in gang.started.values() if each.state is PodState.HELD and state.options.gates]
    return _plan(state, released + bound, Cause.PARTIAL_GANG, gang.key)


def _plan(state: QuotaState, pods: list[PodInfo], cause: Cause, gang: str = "") -> Plan:
    victims = tuple(Victim(info.pod, info.group, cause, grace_of(state, info.pod)) for info in pods)
    free_at = state.now + max(victim.grace_period for victim in victims)
    return Plan(pods[0].group, None, "", (), victims, (), free_at, gang=gang)


def is_spared(state: QuotaState, gang: GangInfo) -> bool:
    """While the rest of its members have turns or nominations, which end in time."""
    return gang.key in state.reservations.of_gang


def to_take_back(gang: GangInfo) -> list[PodInfo]:
    return [each for each in gang.started.values() if each.state is PodState.BOUND and each.pod.evictable]


def budgets_against(members: list[PodInfo], budgets: DisruptionBudgets) -> list[str]:
    """The disruption budgets that do not let all of these go."""
    drawn = Counter(pair for info in members for pair in budgets(info.pod).items())
    return sorted({name for (name, most), count in drawn.items() if count > most})
