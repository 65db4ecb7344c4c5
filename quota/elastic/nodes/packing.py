"""Finds a node for each of a gang's members, all at once."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from functools import reduce
from itertools import islice
from operator import or_

from quota.elastic.model.charge import Amounts, Footprint, joint_footprint
from quota.elastic.model.ties import ONE_NODE, Ties
from quota.elastic.model.workload import GangWorkload, Workload
from quota.elastic.nodes.amount_index import NodeSet
from quota.elastic.nodes.room import Room
from quota.elastic.nodes.table import HOST_NAME, NodeTable

Places = dict[Workload, str]
"""Each member's node. The empty name is a node that only the scheduler knows."""

EVERY_NODE: NodeSet = -1
_MOST_ON_A_NODE = 128
_TIGHTEST = 4
_MOST_COUNTED, _MOST_FILLS = 16_384, 128
"""For one gang with a topology key: domains times levels that are counted, and domains times kinds that are tried."""


class Packer(ABC):
    """The members with the fewest nodes to choose from go first, then the largest. Each kind fills node after node.

    Say two nodes have 8 GPUs free, and the members ask for 4, 4 and 8. The 8 takes the first node, and both 4s the
    second. It does not search further, so it can miss a way to fit members of many different sizes.

    A subclass says which room it packs into.
    """

    def __init__(self, table: NodeTable, gang: GangWorkload) -> None:
        self.table, self.gang = table, gang

    def new_room(self) -> Room:
        return Room(self.table)

    @abstractmethod
    def roomy(self, member: Workload, footprint: Footprint) -> NodeSet:
        """The nodes that accept the member and may have room for so much."""

    def preferred(self, member: Workload) -> Iterable[NodeSet]:
        """Sets of nodes to fill before the rest, the best first."""
        return ()

    def beside(self, node: str, member: Workload) -> Amounts:
        """What the member must leave free on the node."""
        return {}

    def footprint(self, member: Workload) -> Footprint:
        return member.footprint

    def pack(self, among: NodeSet = EVERY_NODE) -> Places | None:
        orders = self.orders() if among else []
        for domain in self._roomy_domains(among, orders[0]) if orders else ():
            for kinds in orders:
                room, places = self.new_room(), Places()
                if not any(self.fill(room, alike, domain, places) for alike in kinds):
                    return places
        return None

    def orders(self) -> list[list[Sequence[Workload]]]:
        """The orders in which to try the sets of alike members."""
        kinds = list(self.gang.kinds)
        if len(kinds) == 1:
            return [kinds]
        total = self.gang.charge.amounts
        by_size = sorted(
            kinds,
            key=lambda alike: -max(n / total.get(name, n * 1e9) for name, n in alike[0].footprint.items()),
        )
        by_choice = sorted(by_size, key=lambda alike: self.table.usable_by(alike[0]).bit_count())
        return [by_choice] if by_choice == by_size else [by_choice, by_size]

    def fill(
        self, room: Room, alike: Sequence[Workload], among: NodeSet, places: Places
    ) -> Sequence[Workload]:
        """Place as many of these as there is room for. Returns the rest."""
        table, member, placed = self.table, alike[0], 0
        if member.shape.has_unknown_node and not table.usable_by(member):
            places.update(dict.fromkeys(alike, ""))
            return ()
        size = self.footprint(member)
        open_, repelled = self.roomy(member, size) & among, size.ties.gives & size.ties.shuns
        for some in (*self.preferred(member), EVERY_NODE) if open_ else ():
            while node := next(table.names(open_ & some), ""):
                open_ ^= table.only(node)
                if count := min(len(alike) - placed, room.count(node, size, self.beside(node, member))):
                    room.take(node, size, count)
                    places.update(dict.fromkeys(alike[placed : placed + count], node))
                    if (placed := placed + count) == len(alike):
                        return ()
                    for mark in repelled:
                        open_ &= ~table.domain_of(node, mark.topology_key)
        return alike[placed:]

    def domains(self, among: NodeSet) -> list[NodeSet]:
        """The sets of these nodes of which the gang must keep to one, the smallest first."""
        table, gang = self.table, self.gang
        if not gang.topology:
            return [among]
        all_ = [table.having(*gang.domain)] if gang.domain else table.domains(gang.topology)
        return sorted(filter(None, map(among.__and__, all_)), key=int.bit_count)

    def _roomy_domains(self, among: NodeSet, kinds: list[Sequence[Workload]]) -> Iterator[NodeSet]:
        """Those that may hold the gang, told without visiting a node.

        A few of the tightest come first, which leaves the large ones for large gangs. Then come the roomiest, as many
        as keep the work within bounds.
        """
        if not self.gang.topology:
            yield among
            return
        member, wanted = kinds[0][0], len(kinds[0])
        levels = self._levels(member, wanted)
        sizes = [joint_footprint(each.footprint for each in alike) for alike in kinds]
        alone = self.roomy(member, Footprint(joint_footprint(sizes) | {"pods": 1}))
        anywhere = among & reduce(or_, (self.roomy(each[0], Footprint({})) for each in kinds))
        hopeful = [
            domain
            for domain in (self.domains(anywhere) if levels else ())
            if (domain & levels[0]).bit_count() * len(levels) >= wanted
            and (domain & alone or domain & domain - 1)
        ]
        hopeful.sort(key=lambda domain: (domain & levels[0]).bit_count())

        def has_places(domain: NodeSet) -> bool:
            return sum([(level & domain).bit_count() for level in levels]) >= wanted

        counted = _MOST_COUNTED // max(1, len(levels))
        tightest = list(islice(filter(has_places, hopeful[:counted]), _TIGHTEST))
        roomiest = filter(has_places, (each for each in hopeful[: -counted - 1 : -1] if each not in tightest))
        yield from tightest[: 1 if len(kinds) > _MOST_FILLS // _TIGHTEST else None]
        yield from islice(roomiest, max(1, _MOST_FILLS // len(kinds)))

    def _levels(self, member: Workload, most: int) -> list[NodeSet]:
        """The nodes that have room for one such member, for two, and so on."""
        size, levels = member.footprint, list[NodeSet]()
        one_each = any(
            mark.topology_key in (ONE_NODE, HOST_NAME) for mark in size.ties.gives & size.ties.shuns
        )
        for times in range(1, 1 + (1 if one_each else min(most, _MOST_ON_A_NODE))):
            amounts = {name: amount * times for name, amount in size.items()} | {"pods": 1}
            if not (level := self.roomy(member, Footprint(amounts))):
                break
            levels.append(level)
        return levels


class DrainedPacker(Packer):
    """Into the room that there will be once all pods have ended, but for DaemonSets', and perhaps services'."""

    def __init__(self, table: NodeTable, gang: GangWorkload, services_stay: bool = False) -> None:
        super().__init__(table, gang)
        self._drained = table.drained(services_stay)
        self._services_stay = services_stay

    def new_room(self) -> Room:
        room = Room(self.table, self._drained)
        for info in self.gang.running:
            if info.pod.evictable and (info.pod.ends_by_itself or not self._services_stay):
                room.take(info.pod.node_name, info.footprint)
        return room

    def roomy(self, member: Workload, footprint: Footprint) -> NodeSet:
        table = self.table
        among = table.could_take(member.info) & table.of_flavor(member.flavor)
        return self._drained.nodes_for(table.capacity.checked_part(footprint), among)

    def footprint(self, member: Workload) -> Footprint:
        """`could_take` has seen to its pod affinity."""
        ties = member.footprint.ties
        return Footprint(member.footprint, Ties(ties.gives, ties.shuns)) if ties.needs else member.footprint


def by_node(places: Places) -> dict[str, list[Workload]]:
    members: dict[str, list[Workload]] = {}
    for member, node in places.items():
        members.setdefault(node, []).append(member)
    return members


def rooms_of(places: Places) -> dict[str, Footprint]:
    """What the members take up on each node, together."""
    return {
        node: joint_footprint(each.footprint for each in members) if members[1:] else members[0].footprint
        for node, members in by_node(places).items()
        if node
    }
