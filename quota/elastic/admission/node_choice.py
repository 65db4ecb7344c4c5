"""Where a request can start, and which nodes it must keep off, given what is reserved on them."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import chain, islice

from quota.elastic.admission.ahead import Ahead
from quota.elastic.model.order import Rank
from quota.elastic.model.ties import NO_TIES
from quota.elastic.model.workload import LeastRequest, Request, Workload
from quota.elastic.nodes.amount_index import NodeSet
from quota.elastic.sharing.account import Account
from quota.elastic.sharing.limits import over_capacity
from quota.elastic.sharing.usage_delta import UsageDelta
from quota.elastic.state.quota_state import QuotaState
from quota.elastic.state.reservation import Kind, Reservation

_TURNS_KEPT = 32
"""More turns than this are a burst, in which the scheduler brings pods about in order anyway."""


def find_node(state: QuotaState, request: Request, ahead: Ahead, avoid: NodeSet = 0) -> str | None:
    """Its own node if that will do; else one with room to spare; else the room of the last reservation behind it.

    The empty name stands for the pool where nodes are not known, and for a node that only the scheduler can see.
    """
    if not state.needs_room(request):
        return None if pool_lacks(state, request, ahead.quota) else ""
    nodes, table, footprint, own = state.nodes, state.reservations, request.footprint, ahead.own
    usable = nodes.usable_by(request)
    if _has_unknown_node(request, usable):
        return ""
    draining = table.draining_nodes() | table.nodes_of(ahead.head)
    if own and nodes.only(own.node) & usable:
        is_certain = own.kind is Kind.TURN and not nodes.only(own.node) & draining
        if is_certain and footprint.ties is NO_TIES and not table.room.is_overcommitted(own.node):
            return own.node
        if not state.room.lack(own.node, footprint, ahead.room_on(own.node)):
            return own.node
    roomy = state.room.nodes_for(footprint, usable & ~avoid)
    if not roomy:
        return None
    unreserved = table.room.nodes_for(footprint, roomy)
    if spare := unreserved & ~draining:
        return next(nodes.names(spare))
    behind = (node for each in reversed(ahead.behind()) for node in each.nodes if nodes.only(node) & roomy)
    tried = set()
    for node in chain(nodes.names(unreserved), behind):
        if node not in tried and not state.room.lack(node, footprint, ahead.room_on(node)):
            return node
        tried.add(node)
    return None


def might_find_node(state: QuotaState, request: Request, rank: Rank) -> bool:
    """A quick test that is False only if `find_node` would find none, for any request that ranks no better."""
    if not state.needs_room(request):
        return not pool_lacks(state, request)
    table, usable = state.reservations, state.nodes.usable_by(request)
    if _has_unknown_node(request, usable):
        return True
    roomy = state.room.nodes_for(request.footprint, usable)
    if not roomy or table.room.nodes_for(request.footprint, roomy):
        return bool(roomy)
    behind = (each.kind for each in table.ranked_from(rank))
    return request.group in table.turns or any(kind in (Kind.TURN, Kind.VACANCY) for kind in behind)


def lacks_room(state: QuotaState, request: Request) -> bool:
    """Whether it has no room even with nothing reserved."""
    if not state.needs_room(request):
        return bool(pool_lacks(state, request))
    usable = state.nodes.usable_by(request)
    return not (_has_unknown_node(request, usable) or state.room.nodes_for(request.footprint, usable))


def pool_lacks(state: QuotaState, request: Request, reserved: UsageDelta | None = None) -> list[str]:
    """The resources of which less is free, over all nodes, than the request needs."""
    lacking = over_capacity(state.groups[request.group], request.charge, reserved)
    return [pool.resource for pool, _ in lacking if pool.capacity]


def pool_binds(state: QuotaState, request: Request, pool: Account, nominated: UsageDelta) -> bool:
    """Where nodes are known it is they that fill up, and the pool is a limit only to keep nominees' room."""
    return not state.needs_room(request) or pool in nominated.used


def kept_nodes(state: QuotaState, workload: Workload, ahead: Ahead, passed: bool) -> NodeSet:
    """The nodes on which the workload would take room that is reserved for one ahead of it.

    A turn keeps its node only if it has few others, so that the scheduler's scoring mostly has a free hand. A reserved
    node that has no room here is kept too: any room that the scheduler sees on it is that of a pod which has just left.
    A pod that has `passed` the filter may have that on its own node. One that is yet to preempt may not.
    """
    nodes, table, footprint = state.nodes, state.reservations, workload.footprint
    reserved = table.draining_nodes() | table.nodes_of(ahead.head)
    for each in (*table.all_nominees(), *table.vacancies.values()):
        if not each.is_held and ahead.blocks_on_node(each):
            reserved |= nodes.only(each.node)
    for each in table.all_nominees() if footprint.ties.shuns else ():
        for mark in footprint.ties.shuns & each.room.ties.gives:
            reserved |= nodes.domain_of(each.node, mark.topology_key) if ahead.blocks_on_node(each) else 0
    reserved |= _needed_by_turns(state, workload, ahead)
    if not reserved:
        return 0
    if ahead.own and (
        ahead.own.kind in (Kind.TURN, Kind.HOLD) or (ahead.own.is_held and ahead.own.can_start)
    ):
        reserved &= ~nodes.only(ahead.own.node)
    roomy = state.room.nodes_for(footprint, reserved)
    kept = reserved & ~roomy
    if ahead.own and ahead.own.victims_gone and passed:
        kept &= ~nodes.only(ahead.own.node)
    for node in nodes.names(roomy):
        if state.room.lack(node, footprint, ahead.room_on(node, holds=False)):
            kept |= nodes.only(node)
    return kept


def _needed_by_turns(state: QuotaState, workload: Workload, ahead: Ahead) -> NodeSet:
    """The nodes of the first turns ahead, where those have fewer other nodes than there are reservations to move."""
    nodes, table, needed = state.nodes, state.reservations, 0
    before: Iterable[Reservation] = islice(table.ranked, table.place_of(ahead.rank))
    if ahead.own and ahead.own.leads_group:
        before = chain(before, table.of_group(workload.group))
    spare: dict[tuple[int, int], NodeSet] = {}
    node, room, placement, has_few, kind = "", None, None, False, Kind.TURN
    for each in islice((each for each in before if each.kind is kind and not each.gang), _TURNS_KEPT):
        # Replicas share these objects, so their identity is a cheap way to ask once for all of them.
        if each.node != node or each.room is not room or each.workload.shape.placement is not placement:
            node, room, placement = each.node, each.room, each.workload.shape.placement
            if (same := (id(room), id(placement))) not in spare:
                usable = nodes.usable_by(each.workload) & ~table.draining_nodes()
                spare[same] = table.room.nodes_for(room, usable)
            has_few = (spare[same] & ~nodes.only(node)).bit_count() < len(table.on_node.get(node, ()))
        if has_few and ahead.blocks(each):
            needed |= nodes.only(node)
    return needed


def _has_unknown_node(request: Request, usable: NodeSet) -> bool:
    if isinstance(request, Workload):
        return request.shape.has_unknown_node and not usable
    return isinstance(request, LeastRequest) and request.has_unknown_node
