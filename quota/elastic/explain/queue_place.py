"""A pod's or a gang's place in the queue, and what is reserved for it and against it."""

from __future__ import annotations

import heapq
from collections.abc import Iterator, Sequence
from itertools import chain, islice

from quota.elastic.admission.admit import Verdict
from quota.elastic.admission.ahead import Ahead
from quota.elastic.explain.findings import MOST_NAMED, QueuePlace
from quota.elastic.explain.holders import order_in_queue
from quota.elastic.explain.reserved import as_reserved
from quota.elastic.model.gang import gang_uid
from quota.elastic.model.order import Order
from quota.elastic.model.spec import DEFAULT
from quota.elastic.model.workload import GangWorkload, Workload
from quota.elastic.state.quota_state import QuotaState
from quota.elastic.state.reservation import Kind, Reservation

_KINDS = 16


def queue_place(
    state: QuotaState, workload: Workload, verdict: Verdict, waiting: Sequence[Order]
) -> QueuePlace:
    """`waiting` has the order of all that the group has in the queue, and may be a little out of date."""
    info, table = workload.info, state.reservations
    order = order_in_queue(state, info)
    ahead = [each for each in waiting if each < order]
    own = table.by_uid.get(workload.uid) or table.by_uid.get(info.pod.uid)
    is_early = own is not None and own.kind is Kind.HEAD and not own.is_overdue
    until = info.tries.backoff.until if info.tries.backoff else None
    return QueuePlace(
        is_enforced=state.options.queue,
        waiting=max(len(waiting), len(ahead) + 1),
        ahead=len(ahead),
        first_ahead=tuple(
            filter(None, (_name(state, uid) for *_, uid in heapq.nsmallest(MOST_NAMED, ahead)))
        ),
        own=next(as_reserved(state, [own])) if own else None,
        against=tuple(islice(as_reserved(state, _against(state, workload, verdict)), MOST_NAMED)),
        overdue_in=max(0.0, order[1] + state.groups[workload.group].reserve_after - state.now)
        if is_early
        else None,
        yields_to_services=info.tries.yields_to_services and own is None,
        backs_off_for=None if until is None else max(0.0, until - state.now),
    )


def _name(state: QuotaState, uid: str) -> str:
    """Empty for a pod that has gone. A gang's UID is its name."""
    if info := state.pods.infos.get(uid):
        return info.pod.key
    return uid if uid.removeprefix(gang_uid("")) in state.gangs.by_key else ""


def _against(state: QuotaState, workload: Workload, verdict: Verdict) -> Iterator[Reservation]:
    """Those that block it, on a resource that it lacks or on a node that has room for it."""
    if verdict.node is not None:
        return iter(())
    table, nodes, decision = state.reservations, state.nodes, verdict.decision
    ahead, group = Ahead(state, workload, verdict.tier), state.groups[workload.group]
    kinds = (
        [alike[0] for alike in workload.kinds[:_KINDS]] if isinstance(workload, GangWorkload) else [workload]
    )
    roomy = 0
    for each in kinds if verdict.rank else ():
        roomy |= state.room.nodes_for(each.footprint, nodes.usable_by(each))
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
        if (table.nodes_of(each) & roomy or not lacking.isdisjoint(each.needs.used) or each is ahead.head)
        and ahead.blocks_on_node(each)
    )
