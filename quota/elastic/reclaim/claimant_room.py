"""The room on nodes as one claimant may count on it."""

from __future__ import annotations

from collections.abc import Mapping

from quota.elastic.admission.admit import tier_of
from quota.elastic.admission.ahead import Ahead
from quota.elastic.model.charge import Amounts, Footprint
from quota.elastic.model.workload import Workload
from quota.elastic.nodes.room import Room
from quota.elastic.reclaim.projection import ProjectedUsage
from quota.elastic.reclaim.terminating import Place
from quota.elastic.state.quota_state import QuotaState
from quota.elastic.state.reservation import Reservation


class ClaimantRoom:
    """What a head that is ahead has collected on its node is not the claimant's.

    Say a node drains for a 4-GPU head and has 3 free. A 1-GPU claimant has no room there, but may evict 1 GPU there.
    """

    def __init__(self, state: QuotaState, projection: ProjectedUsage, claimant: Workload) -> None:
        self._state, self._projection, self._claimant = state, projection, claimant

    def accepts(self, node: str) -> bool:
        nodes = self._state.nodes
        return bool(nodes.only(node) & nodes.usable_by(self._claimant))

    def find(self, now: bool = False) -> str | None:
        """A node with room once the leaving pods have gone, or `now`. The empty name where no nodes are known."""
        nodes, claimant = self._state.nodes, self._claimant
        if not self._state.needs_room(claimant):
            return ""
        roomy = self.room(now).nodes_for(claimant.footprint, nodes.usable_by(claimant))
        return next((node for node in nodes.names(roomy) if not self.lack(node, now)), None)

    def lack(self, node: str, now: bool = False) -> dict[str, int]:
        return self.room(now).lack(node, self._claimant.footprint, self.collected(node, now))

    def lacks(self, rooms: Mapping[str, Footprint], now: bool = False) -> dict[Place, int]:
        """For what the pod, or a gang's members, would take up on each of some nodes."""
        return {
            (node, resource): short
            for node, size in rooms.items()
            for resource, short in self.room(now).lack(node, size, self.collected(node, now)).items()
        }

    def collected(self, node: str, now: bool = False) -> Amounts:
        if not (head := self._head_ahead(node)):
            return {}
        short = self.room(now).lack(node, needs := head.room_on(node))
        return {resource: max(0, amount - short.get(resource, 0)) for resource, amount in needs.items()}

    def room(self, now: bool) -> Room:
        return self._projection.room_now if now else self._projection.room

    def _head_ahead(self, node: str) -> Reservation | None:
        state, claimant = self._state, self._claimant
        head, group = state.reservations.draining.get(node), state.groups.get(claimant.group)
        if head is None or group is None or head.workload.uid in self._projection.planned_claimants:
            return None
        ahead = Ahead(state, claimant, tier_of(state, claimant, group.fits), is_claimant=True)
        return head if ahead.blocks(head) else None
