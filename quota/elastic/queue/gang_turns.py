"""A gang stands in line as one workload. When it is admitted, each of its members gets a turn on a planned node."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

from quota.elastic.model.order import Tier
from quota.elastic.model.pod import PodInfo
from quota.elastic.model.workload import GangWorkload
from quota.elastic.nodes.packing import Places
from quota.elastic.queue.triggers import Triggers
from quota.elastic.queue.waiting import Waiting
from quota.elastic.state.gangs import GangInfo
from quota.elastic.state.quota_state import QuotaState
from quota.elastic.state.reservation import Kind, Reservation
from quota.steps import Steps

_WITHOUT_A_PAUSE = 32


class GangTurns:
    """The members have turns or nominations all together, or none has. Whatever ends one of them ends the rest.

    Say two of four members have bound, and a third one's node fails. The fourth loses its turn too, and the two stand
    in line as one workload again, now as replacements.
    """

    def __init__(self, state: QuotaState, waiting: Waiting, triggers: Triggers) -> None:
        self._state, self._table, self._waiting, self._triggers = state, state.reservations, waiting, triggers
        self._in_line: dict[str, GangWorkload] = {}

    def follow_review(self, gang: GangInfo) -> None:
        table, workload = self._table, gang.workload
        kept = table.of_gang.get(gang.key, {})
        is_kept = kept.keys() == gang.needed and len({each.kind for each in kept.values()}) == 1
        if not is_kept:
            for uid in [*kept, *(() if gang.is_whole else gang.waiting.keys() & table.by_uid.keys())]:
                table.drop(uid)
        if is_kept or self._in_line.get(gang.key) is not workload:
            self.leave_line(gang.key)
        if workload and not is_kept and gang.key not in self._in_line and self._is_waiting(workload):
            self._in_line[gang.key] = workload
            self._waiting.join_line(workload)
            self._triggers.groups[workload.group] = None

    def follow_pod(self, info: PodInfo) -> None:
        """Call it when a pod has changed or gone. A workload with such a member cannot wait for the next review."""
        gang = self._state.gangs.of(info.pod)
        workload = self._in_line.get(gang.key) if gang and info.pod.uid in gang.needed else None
        if workload and (info.group != workload.group or not self._state.is_waiting(info)):
            self.leave_line(workload.key)

    def follow_reservation(self, old: Reservation | None, new: Reservation | None) -> None:
        if new and new.gang:
            self.leave_line(new.gang)
        if (either := new or old) and either.gang and not (old and new):
            self._state.gangs.stale[either.gang] = None

    def leave_line(self, key: str) -> None:
        if workload := self._in_line.pop(key, None):
            self._waiting.leave_line(workload.uid)
            self._table.drop(workload.uid)
            self._triggers.alarms.times.pop(workload.uid, None)
            self._triggers.groups[workload.group] = None

    def give(self, gang: GangWorkload, places: Places) -> Steps[None]:
        """No member passes the filter until all have their turns. If one cannot have it, the review takes all back."""
        for count, (member, node) in enumerate(places.items(), 1):
            own = self._waiting.by_uid.get(member.uid)
            if own is None or own.shape != member.shape:
                self._state.gangs.stale[gang.key] = None
                return
            own = own.confined(member.flavor, self._state.flavors)
            self._table.put(Reservation(own, Kind.TURN, Tier.ADMITTED, node, gang=gang.key))
            if count > _WITHOUT_A_PAUSE:
                self._triggers.nodes.setdefault(node, False)
                yield

    def steer(self, uid: str, offered: Collection[str]) -> None:
        """In a large cluster the scheduler offers only some of the nodes that have room. Move the turn to one of those.

        It takes room that nobody has reserved, or else changes places with a member that is like it.
        """
        table, nodes, turn = self._table, self._state.nodes, self._table.by_uid.get(uid)
        gang = self._state.gangs.by_key.get(turn.gang) if turn and turn.kind is Kind.TURN else None
        if not (turn and gang and turn.node) or turn.node in offered:
            return
        topology = gang.workload.topology if gang.workload else gang.topology
        member, open_ = turn.workload, sum(map(nodes.only, set(offered)))
        open_ &= nodes.usable_by(member) & (nodes.domain_of(turn.node, topology) if topology else -1)
        taken = table.draining_nodes() | table.nodes_of(table.heads.get(member.group))
        if node := next(nodes.names(table.room.nodes_for(member.footprint, open_ & ~taken)), ""):
            table.put(replace(turn, node=node))
            return
        for other in table.of_gang.get(turn.gang, {}).values():
            if nodes.only(other.node) & open_ and other.workload.shape == member.shape:
                table.put(replace(other, node=turn.node))
                table.put(replace(turn, node=other.node))
                return

    def _is_waiting(self, gang: GangWorkload) -> bool:
        """A member may have gone while the review paused."""
        state = self._state
        return all(state.is_waiting(each.info) and each.info.group == gang.group for each in gang.members)
