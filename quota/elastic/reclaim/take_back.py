"""A gang that stays partly bound holds GPUs that do no work. Its bound members are evicted, so that it waits whole."""

from __future__ import annotations

from collections import Counter

from quota.elastic.model.pod import PodInfo, PodState
from quota.elastic.reclaim.budgets import Budgets
from quota.elastic.reclaim.plan import Cause, Plan, Victim
from quota.elastic.reclaim.projection import grace_of
from quota.elastic.state.gangs import GangInfo
from quota.elastic.state.quota_state import QuotaState


def plan_take_back(state: QuotaState, budgets: Budgets) -> Plan | None:
    """For the gang that is the longest overdue, of those whose disruption budgets let all their members go."""
    due = [
        it
        for it in state.gang_review.clocks.partial.values()
        if it.take_back_at <= state.now and not is_spared(state, it)
    ]
    for gang in sorted(due, key=lambda each: (each.take_back_at, each.key)):
        bound = to_take_back(gang)
        if gang.key in state.gangs.stale or not bound or budgets_against(bound, budgets):
            continue
        victims = tuple(
            Victim(info.pod, info.group, Cause.PARTIAL_GANG, grace_of(state, info.pod)) for info in bound
        )
        free_at = state.now + max(victim.grace_period for victim in victims)
        return Plan(gang.group, None, "", (), victims, (), free_at, gang=gang.key)
    return None


def is_spared(state: QuotaState, gang: GangInfo) -> bool:
    """While the rest of its members have turns or nominations, which end in time."""
    return gang.key in state.reservations.of_gang


def to_take_back(gang: GangInfo) -> list[PodInfo]:
    return [each for each in gang.started.values() if each.state is PodState.BOUND and each.pod.evictable]


def budgets_against(members: list[PodInfo], budgets: Budgets) -> list[str]:
    """The disruption budgets that do not let all of these go."""
    drawn = Counter(pair for info in members for pair in budgets(info.pod).items())
    return sorted({name for (name, most), count in drawn.items() if count > most})
