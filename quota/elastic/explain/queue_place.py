"""A pod's place in the queue, and what is reserved for it and against it."""

from __future__ import annotations

import heapq
from collections.abc import Iterator, Sequence
from itertools import chain, islice

from quota.elastic.admission.admit import Verdict
from quota.elastic.admission.ahead import Ahead
from quota.elastic.explain.findings import QueuePlace, Reserved
from quota.elastic.model.order import Order, order_of
from quota.elastic.model.pod import PodInfo
from quota.elastic.model.spec import DEFAULT
from quota.elastic.model.workload import Workload
from quota.elastic.state.quota_state import QuotaState
from quota.elastic.state.reservation import Kind, Reservation

_NAMED = 3


def queue_place(state: QuotaState, info: PodInfo, verdict: Verdict, waiting: Sequence[Order]) -> QueuePlace:
    """`waiting` has the order of each of the group's pods in the queue, and may be a little out of date."""
    order, infos = order_of(info.pod), state.pods.infos
    ahead = [each for each in waiting if each < order]
    own = state.reservations.by_uid.get(info.pod.uid)
    is_early = own is not None and own.kind is Kind.HEAD and not own.is_overdue
    until = info.backoff.until if info.backoff else None
    return QueuePlace(
        is_enforced=state.options.queue,
        waiting=max(len(waiting), len(ahead) + 1),
        ahead=len(ahead),
        first_ahead=tuple(infos[uid].pod for *_, uid in heapq.nsmallest(_NAMED, ahead) if uid in infos),
        own=_reserved(own) if own else None,
        against=tuple(map(_reserved, islice(_against(state, Workload.of(info), verdict), _NAMED))),
        overdue_in=max(0.0, info.pod.created + state.options.reserve_after - state.now) if is_early else None,
        yields_to_services=info.yields_to_services and own is None,
        backs_off_for=None if until is None else max(0.0, until - state.now),
    )


def _against(state: QuotaState, workload: Workload, verdict: Verdict) -> Iterator[Reservation]:
    """Those that block it, on a resource that it lacks or on a node that has room for it."""
    if verdict.node is not None:
        return iter(())
    table, nodes, decision = state.reservations, state.nodes, verdict.decision
    ahead, group = Ahead(state, workload, verdict.tier), state.groups[workload.group]
    roomy = state.room.nodes_for(workload.footprint, nodes.usable_by(workload)) if verdict.rank else 0
    limits = [state.groups.get(decision.limited_by, group.root)]
    if verdict.rank and verdict.tier.backfills:
        limits += [*group.lineage(), group.root]
    if ahead.default_group_use():
        limits.append(state.groups[DEFAULT])
    lacking = {limit.accounts.get(resource) for limit in limits for resource in decision.exceeded}
    held = (each for node in islice(nodes.names(roomy), 64) for each in table.on_node.get(node, {}).values())
    candidates = chain([ahead.head] if ahead.head else (), table.ranked, held)
    return (
        each
        for each in dict.fromkeys(candidates)
        if (nodes.only(each.node) & roomy or not lacking.isdisjoint(each.needs.used) or each is ahead.head)
        and ahead.blocks_on_node(each)
    )


def _reserved(each: Reservation) -> Reserved:
    return Reserved(
        pod=each.workload.pod,
        group=each.workload.group,
        kind=Kind.HOLD if each.is_held else each.kind,
        node=each.node,
        awaits_victims=not each.victims_gone,
        blocks_other_groups=not each.is_own_group_only,
    )
