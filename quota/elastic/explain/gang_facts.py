"""Where a pod's gang stands: who is in it, who is missing or disagrees, and when it is taken back."""

from __future__ import annotations

import heapq
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from quota.elastic.admission.admit import check_alone
from quota.elastic.admission.gang_needs import gang_needs
from quota.elastic.explain.findings import (
    MOST_NAMED,
    Difference,
    GangFacts,
    Statement,
    TakeBack,
    Topic,
    Unable,
)
from quota.elastic.explain.obstacles import unsuited_nodes
from quota.elastic.model.decision import Reason
from quota.elastic.model.gang import Minimum
from quota.elastic.model.pod import PodInfo, PodState, role_of
from quota.elastic.model.views import GangPhase, phase_of
from quota.elastic.reclaim.disruption_budgets import DisruptionBudgets
from quota.elastic.reclaim.take_back import budgets_against, is_spared, to_take_back
from quota.elastic.state.later_pods import later_requests
from quota.elastic.state.quota_state import QuotaState
from quota.steps import Steps, in_slices


def gang_facts(state: QuotaState, info: PodInfo, budgets: DisruptionBudgets) -> Steps[GangFacts | None]:
    """None for a pod that is in no gang, or no longer."""
    gang, uid = state.gangs.of(info.pod), info.pod.uid
    if gang is None or not (uid in gang.started or uid in gang.waiting):
        return None
    minimum, members = gang.minimum or Minimum(0, {}), [*gang.started.values(), *gang.waiting.values()]
    backoff, workload = (
        state.gang_review.clocks.backoff(gang.key),
        state.gang_review.workloads.even_if_too_large(gang),
    )
    charged, asked = (
        Counter(state.flavors.plain_part(it.amounts)) for it in (info.charge, info.pod.requests)
    )
    bound = [each.pod.node_name for each in gang.started.values() if each.state is PodState.BOUND]
    found = GangFacts(
        key=gang.key,
        phase=phase_of(gang),
        is_whole=gang.is_whole,
        minimum=minimum.size,
        existing=len(members),
        bound=len(bound),
        on_dead_nodes=sum(bool(state.nodes.only(node) & state.nodes.not_ready) for node in bound),
        topology=gang.topology,
        domain=gang.domain,
        is_beyond_minimum=uid in gang.waiting and gang.is_whole,
        backs_off_for=max(0.0, backoff.until - state.now) if backoff and backoff.until is not None else None,
        later_requests=later_requests(info).amounts,
        set_aside=charged - asked,
        covered=asked - charged,
    )
    if found.phase is GangPhase.PARTLY_BOUND:
        against = budgets_against(to_take_back(gang), budgets)
        due_in = max(0.0, gang.take_back_at - state.now)
        found = replace(found, take_back=TakeBack(due_in, tuple(against), is_spared(state, gang)))
    yield
    if workload:
        beyond = uid in gang.waiting and all(each.uid != uid for each in workload.members)
        return replace(found, needs=(yield from gang_needs(state, workload)), is_beyond_minimum=beyond)
    if gang.refusal and gang.refusal.reason is Reason.INVALID_GANG:
        return replace(found, differences=(yield from _differences(members)))
    if gang.refusal and gang.waiting:
        lacking = Counter(minimum.roles) - Counter(map(role_of, members))
        unable = [each for each in gang.waiting.values() if each.pod.uid not in gang.startable]
        first = heapq.nsmallest(MOST_NAMED, unable, key=lambda each: (each is not info, each.pod.key))
        return replace(
            found,
            missing=max(minimum.size - len(members), lacking.total()),
            missing_roles=dict(sorted(lacking.items())),
            unable=tuple(_unable(state, each) for each in first),
            other_unable=len(unable) - len(first),
        )
    return found


def _unable(state: QuotaState, info: PodInfo) -> Unable:
    until, decision = info.tries.backoff.until if info.tries.backoff else None, check_alone(state, info)
    is_accepted = not state.knows_nodes or state.nodes.accepting(info.pod)
    return Unable(
        pod=info.pod,
        refusal=decision if decision.reason.never or info.membership_refusal else None,
        unsuited=None if is_accepted else unsuited_nodes(state, info),
        backs_off_for=None if until is None else max(0.0, until - state.now),
    )


def _differences(members: list[PodInfo]) -> Steps[tuple[Difference, ...]]:
    """Each topic on which the members say different things, with the commonest first; and any that has a problem."""
    said: dict[tuple[Topic, str], dict[str, list[str]]] = {}
    for some in in_slices(members, 256):
        for info in some:
            for topic, role, value in _statements(info):
                said.setdefault((topic, role), {}).setdefault(value, []).append(info.pod.key)
        yield
    found: list[Difference] = []
    for (topic, role), pods in said.items():
        if len(found) < MOST_NAMED and (len(pods) > 1 or topic is Topic.PROBLEM):
            values = heapq.nsmallest(MOST_NAMED, pods.items(), key=lambda each: (-len(each[1]), each[0]))
            statements = (Statement(value, len(keys), min(keys)) for value, keys in values)
            found.append(Difference(topic, role, tuple(statements), len(pods) - len(values)))
    return tuple(found)


def _statements(info: PodInfo) -> Iterator[tuple[Topic, str, str]]:
    yield Topic.GROUP, "", info.group
    if gang := info.pod.gang:
        for topic, role, value in (
            (Topic.PROBLEM, "", gang.problem),
            (Topic.SIZE, "", gang.size),
            (Topic.SIZE, gang.role, gang.role_size),
            (Topic.TOPOLOGY, "", gang.topology),
        ):
            if value:
                yield topic, role, str(value)
