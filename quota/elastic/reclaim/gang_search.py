"""The search for the nodes, and the victims, that let all of a gang's members run."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from functools import reduce
from itertools import chain, combinations_with_replacement, islice, product
from operator import or_
from typing import NamedTuple

from quota.elastic.model.charge import Amounts, Footprint
from quota.elastic.model.pod import PodInfo
from quota.elastic.model.workload import GangWorkload, Workload
from quota.elastic.nodes.amount_index import NodeSet
from quota.elastic.nodes.packing import EVERY_NODE, Packer, Places, rooms_of
from quota.elastic.nodes.room import Room
from quota.elastic.reclaim.claimant_room import ClaimantRoom
from quota.elastic.reclaim.search import Search
from quota.elastic.reclaim.selection import Selection
from quota.elastic.reclaim.victim_order import breaks_its_gang
from quota.elastic.reclaim.victim_set import Round
from quota.elastic.sharing.account import Account
from quota.elastic.sharing.quota_info import QuotaInfo
from quota.steps import Steps

_DOMAINS_COMPARED = 4
_DOMAINS_TRIED = 64
_FEW = 8
_WAYS_SEEN, _WAYS_TRIED = 512, 32

_Node = tuple[str, list[PodInfo]]
"""A node, and the pods on it that might be taken, the least important first."""


class Proposal(NamedTuple):
    selection: Selection
    places: Places


class _Projected(Packer):
    """Into the room as a claimant may count on it."""

    def __init__(self, round_: Round, gang: GangWorkload, room: ClaimantRoom, now: bool = False) -> None:
        super().__init__(round_.state.nodes, gang)
        self._claimant_room, self._now = room, now

    def new_room(self) -> Room:
        return self._claimant_room.room(self._now).copy()

    def roomy(self, member: Workload, footprint: Footprint) -> NodeSet:
        return self._claimant_room.room(self._now).nodes_for(footprint, self.table.usable_by(member))

    def beside(self, node: str, member: Workload) -> Amounts:
        return self._claimant_room.collected(node, self._now)


class _Freed(_Projected):
    """The same with some victims gone, on nodes that the caller names."""

    def roomy(self, member: Workload, footprint: Footprint) -> NodeSet:
        return self.table.usable_by(member)


def free_places(round_: Round, gang: GangWorkload, room: ClaimantRoom, now: bool = False) -> Places | None:
    """Where the members fit with no further victim: once the leaving pods have gone, or `now`."""
    if not round_.state.needs_room(gang):
        return dict.fromkeys(gang.members, "")
    return _Projected(round_, gang, room, now).pack()


class GangSearch(Search):
    """One set of victims serves the whole gang, which claims as one large pod would.

    The members take the room that is free, and then node after node, in the order of each node's least important pod.
    Say a gang needs four nodes. Lone pods may be evicted from two, and another gang runs on four more. Sparing gangs,
    the search finds only two nodes. Taking gangs last, it evicts the lone pods and the other gang. Taking them first,
    it evicts the other gang alone, which is the least harm.
    """

    def __init__(
        self,
        round_: Round,
        group: QuotaInfo,
        claimant: GangWorkload,
        lack: Mapping[Account, int],
        room: ClaimantRoom,
    ) -> None:
        super().__init__(round_, group, claimant, lack, room)
        self._free, self._freed = _Projected(round_, claimant, room), _Freed(round_, claimant, room)

    def propose(self, free: Places | None) -> Steps[Proposal | None]:
        """With places that have room already, only quota has to be freed."""
        if free is not None:
            selection = yield from self.run("")
            return Proposal(selection, free) if selection else None
        for _ in self._rights():
            found: list[Proposal] = []
            for domain in self._domains():
                found += yield from self._in_domain(domain)
                if len(found) >= _DOMAINS_COMPARED:
                    break
            if found:
                return min(found, key=lambda each: each.selection.harm)
        return None

    def _domains(self) -> list[NodeSet]:
        """Those with the most room first."""
        packer, [member, *_] = self._free, self._free.orders()[0][0]
        if not packer.gang.topology:
            return [EVERY_NODE]
        roomy, table = packer.roomy(member, member.footprint), packer.table
        usable = reduce(or_, (table.usable_by(alike[0]) for alike in packer.gang.kinds))
        by_room = sorted(packer.domains(usable), key=lambda domain: (domain & roomy).bit_count())
        return by_room[: -_DOMAINS_TRIED - 1 : -1]

    def _in_domain(self, domain: NodeSet) -> Steps[list[Proposal]]:
        state, table = self._round.state, self._free.table
        nodes: list[_Node] = []
        for count, (name, pods) in enumerate((yield from self._ranked(self._group.root)).by_node.items()):
            if table.only(name) & domain and (there := self._plausible(pods)):
                nodes.append((name, there))
            if not count % 32:
                yield
        self._may_break = 0
        if found := (yield from self._first_of(nodes, domain)):
            return [found]
        self._may_break, gangs = math.inf, list[_Node]()
        for name, there in nodes if state.gangs.by_key else ():
            if members := [info for info in there if breaks_its_gang(state, info.pod)]:
                gangs.append((name, members))
            yield
        proposals = []
        for order in (gangs + nodes, nodes) if gangs else ():
            proposals.append((yield from self._first_of(order, domain)))
        if not any(proposals) and nodes:
            proposals.append((yield from self._try_each_way(nodes, domain)))
        return [each for each in proposals if each]

    def _first_of(self, nodes: list[_Node], domain: NodeSet) -> Steps[Proposal | None]:
        for kinds in self._free.orders():
            if found := (yield from self._attempt(kinds, nodes, domain)):
                return found
        return None

    def _try_each_way(self, nodes: list[_Node], domain: NodeSet) -> Steps[Proposal | None]:
        """A group loses pods only while it borrows, so the first nodes may use up what a later one needed.

        For a small gang that has few nodes, each way to place it is tried, with the victims in every order.
        """
        table, gang, cleared = self._free.table, self._free.gang, self._free.new_room()
        usable = [table.usable_by(alike[0]) & domain for alike in gang.kinds]
        if len(gang.members) > _FEW or any(each.bit_count() > _FEW for each in usable):
            return None
        for node, there in nodes:
            for info in there:
                cleared.take(node, info.footprint, -1)
        ways = product(
            *(
                combinations_with_replacement(list(table.names(among)), len(alike))
                for among, alike in zip(usable, gang.kinds, strict=True)
            )
        )
        victims, elsewhere, tried = dict(nodes), (yield from self._elsewhere()), 0
        for way in islice(ways, _WAYS_SEEN):
            yield
            room, places = cleared.copy(), Places()
            pairs = zip(chain.from_iterable(gang.kinds), chain.from_iterable(way), strict=True)
            if any(self._freed.fill(room, [member], table.only(node), places) for member, node in pairs):
                continue
            selection = self._start("", rooms := rooms_of(places))
            if (
                yield from self._explore(
                    selection, [*chain(*(victims.get(node, ()) for node in rooms)), *elsewhere]
                )
            ):
                return Proposal(selection, places)
            if (tried := tried + 1) == _WAYS_TRIED:
                break
        return None

    def _attempt(
        self, kinds: Sequence[Sequence[Workload]], nodes: list[_Node], domain: NodeSet
    ) -> Steps[Proposal | None]:
        table = self._free.table
        selection, room, places, vacated = self._start(""), self._free.new_room(), Places(), 0
        for alike in kinds:
            usable = table.usable_by(alike[0]) & domain
            left = self._free.fill(room, alike, domain, places)
            left = left and self._freed.fill(room, left, vacated & usable, places)
            for node, there in nodes:
                yield
                while left and table.only(node) & usable:
                    if not (gone := (yield from self._clear(selection, room, node, left[0], there))):
                        break
                    vacated |= (now := sum(map(table.only, set(map(self._round.projection.node_of, gone)))))
                    left = self._freed.fill(room, left, now & usable, places)
                if not left:
                    break
            if left:
                return None
        if not (yield from self._free_quota(selection, by_workload=False, spare=False)):
            return None
        # A victim was judged by what was lacking until then, and may be guaranteed something that lacked later.
        whole = self._start("", rooms_of(places))
        yield from whole.take(selection.victims)
        if whole.unmet():
            return None
        yield from whole.spare()
        yield
        return Proposal(whole, places)

    def _clear(
        self, selection: Selection, room: Room, node: str, member: Workload, there: list[PodInfo]
    ) -> Steps[list[PodInfo]]:
        """Take enough of these pods for one more member to fit on the node, or none. Returns all that go."""
        lack = room.lack(node, member.footprint, self._room.collected(node))
        self.effort += len(there)
        for order in (there, *self._by_size(there)) if lack else ():
            if gone := (yield from selection.make_room(node, lack, order)):
                for info in gone:
                    room.take(self._round.projection.node_of(info), info.footprint, -1)
                return gone
        return []
