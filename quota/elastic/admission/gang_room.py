"""Where all of a gang's members can start at once, and whether the places that they were given still stand."""

from __future__ import annotations

from collections.abc import Iterable

from quota.elastic.admission.ahead import Ahead
from quota.elastic.admission.node_choice import pool_lacks
from quota.elastic.model.charge import Amounts, Footprint
from quota.elastic.model.workload import GangWorkload, Workload
from quota.elastic.nodes.amount_index import NodeSet
from quota.elastic.nodes.packing import Packer, Places
from quota.elastic.nodes.room import Room
from quota.elastic.sharing.limits import over_max
from quota.elastic.state.quota_state import QuotaState
from quota.elastic.state.reservation import Reservation


class _FreeRoom(Packer):
    """What is free now, beside the reservations that are ahead. Room that nobody has reserved is filled first."""

    def __init__(self, state: QuotaState, gang: GangWorkload, ahead: Ahead, left: Room | None = None) -> None:
        super().__init__(state.nodes, gang)
        self._state, self._ahead, self._reserved = state, ahead, state.reservations
        self._left = left

    def new_room(self) -> Room:
        return self._left.copy() if self._left else super().new_room()

    def roomy(self, member: Workload, footprint: Footprint) -> NodeSet:
        return (self._left or self._state.room).nodes_for(footprint, self.table.usable_by(member))

    def preferred(self, member: Workload) -> Iterable[NodeSet]:
        reserved = self._reserved
        return [reserved.room.nodes_for(member.footprint, self.table.in_service & ~reserved.draining_nodes())]

    def beside(self, node: str, member: Workload) -> Amounts:
        if node in self._reserved.on_node or member.footprint.ties.shuns:
            return self._ahead.room_on(node, footprint=member.footprint)
        return {}

    def as_nominated(self) -> Places | None:
        """The nodes that reclaim has freed for the members, if all have room now."""
        room, places = self.new_room(), Places()
        for member in self.gang.members:
            own = self._reserved.by_uid.get(member.uid)
            if own is None or self.fill(room, [member], self.table.only(own.node), places):
                return None
        return places


def place_gang(
    state: QuotaState, gang: GangWorkload, ahead: Ahead, avoid: NodeSet, left: Room | None = None
) -> Places | None:
    """`left` is for a prediction: the room that its other pods leave."""
    if not state.needs_room(gang):
        return None if pool_lacks(state, gang, ahead.quota) else dict.fromkeys(gang.members, "")
    packer = _FreeRoom(state, gang, ahead, left)
    return (packer.as_nominated() if ~avoid else None) or packer.pack(~avoid)


def still_stands(state: QuotaState, turn: Reservation) -> bool:
    """Of a member's turn. Its gang has been admitted, so like a hold it gives way only to a max and to its node.

    The pods that have passed the filter are left out: their nodes are a guess, and those that may not be are kept off.
    """
    member, table, nodes = turn.workload, state.reservations, state.nodes
    group, own_only = state.groups[member.group], not state.options.check_parent
    if over_max(group, member.charge, table.for_gangs.get(turn.gang), is_used=True, own_only=own_only):
        return False
    if not turn.node:
        return True
    if not nodes.only(turn.node) & nodes.usable_by(member):
        return False
    beside = Ahead(state, member, turn.tier).room_on(turn.node, holds=False)
    return not state.room.lack(turn.node, member.footprint, beside)
