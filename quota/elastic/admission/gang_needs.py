"""What a gang needs of the nodes and what they have free, as figures and as a sentence. It decides nothing."""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import dataclass

from quota.elastic.model.charge import Amounts, Footprint, add_amounts
from quota.elastic.model.flavor import flavored
from quota.elastic.model.pod import Domain
from quota.elastic.model.workload import GangWorkload, Workload
from quota.elastic.nodes.amount_index import NodeSet, positive
from quota.elastic.nodes.packing import DrainedPacker, Packer, Places
from quota.elastic.sharing.guarantee import ALWAYS_REQUESTED
from quota.elastic.state.figures import capacity_of
from quota.elastic.state.flavor_choices import choices
from quota.elastic.state.quota_state import QuotaState
from quota.resources import amount_text, counts_bytes
from quota.steps import Steps, in_slices


@dataclass(frozen=True, kw_only=True, slots=True)
class GangNeeds:
    """Of the members that have yet to start. Room that is reserved for others counts as free."""

    pods: int
    requests: Amounts
    free: Amounts
    """Of each requested resource that is limited: on the nodes that accept a member, or else in the pool."""
    nodes: int = 0
    """How many the members would fill if those were empty. 0 where no nodes are known, or they are too few."""
    pods_with_room: int | None = None
    """None where no nodes are known."""
    topology: str = ""
    domain: Domain | None = None
    """The one that the figures are of: where its started members are, or else the one with the most room."""
    has_started_there: bool = False
    flavors: tuple[str, ...] = ()
    """Those that the figures are of."""

    @property
    def scarcest(self) -> str:
        """The resource of which the least part is free. Among equals, a device goes before cpu and memory."""
        return min(
            self.free,
            key=lambda name: (self.free[name] / self.requests[name], name in ALWAYS_REQUESTED, name),
            default="",
        )

    @property
    def sentence(self) -> str:
        """Such as `needs 32 nvidia.com/gpu on 4 nodes; 16 are free`. Its figures are live."""
        name, pods = self.scarcest, f"{self.pods} pod{'s' * (self.pods != 1)}"
        text = f"needs {amount_text(name, self.requests[name])} {name}" if name else "needs room"
        text += f" on {self.nodes} node{'s' * (self.nodes != 1)}" if self.nodes else f" for {pods}"
        if any(self.flavors):
            text += f" {'of flavor' if self.nodes else 'on'} {' and '.join(filter(None, self.flavors))}"
        if self.topology:
            text += f" with one value of {self.topology}"
            if self.domain is None:
                return f"{text}; no node that accepts its pods has that label"
        found = []
        if name:
            free = amount_text(name, self.free[name])
            verb = "is" if free == "1" or counts_bytes(name) else "are"
            found.append(f"{free} {verb} free" if self.free[name] else "none is free")
        is_enough = not name or self.free[name] >= self.requests[name]
        if is_enough and self.pods_with_room is not None and self.pods_with_room < self.pods:
            found.append(f"there is room for {self.pods_with_room or 'none'} of its {pods}")
        if not found:
            return text
        where = ""
        if self.domain:
            which = "where it has started" if self.has_started_there else "which has the most room"
            where = f"in {'='.join(self.domain)}, {which}, "
        return f"{text}; {where}{', but '.join(found)}"


class _Unreserved(Packer):
    def __init__(self, state: QuotaState, gang: GangWorkload) -> None:
        super().__init__(state.nodes, gang)
        self._room = state.room

    def roomy(self, member: Workload, footprint: Footprint) -> NodeSet:
        return self._room.nodes_for(footprint, self.table.usable_by(member))


def gang_needs(state: QuotaState, gang: GangWorkload) -> Steps[GangNeeds]:
    """A gang that accepts several flavors is taken on the first that it would try."""
    gang = next(choices(state, gang))
    requests, usable, table = dict[str, int](), 0, state.nodes
    for alike in gang.kinds:
        add_amounts(requests, alike[0].pod.requests.amounts, len(alike))
        usable |= table.usable_by(alike[0])
        yield
    if not state.needs_room(gang):
        pooled = _in_pool(state, gang, requests)
        return GangNeeds(pods=len(gang.members), requests=requests, free=pooled, flavors=gang.flavors)
    packer = _Unreserved(state, gang)
    domain, free = yield from _best_domain(state, packer, usable, table.capacity.checked_part(requests))
    among = table.having(*domain) if domain else 0 if gang.topology else usable
    most = 0
    for kinds in packer.orders():
        room, places = packer.new_room(), Places()
        for alike in kinds:
            packer.fill(room, alike, among, places)
            yield
        most = max(most, len(places))
    when_empty = DrainedPacker(table, gang).pack() or {}
    return GangNeeds(
        pods=len(gang.members),
        requests=requests,
        free=free,
        nodes=len(set(when_empty.values()) - {""}),
        pods_with_room=most,
        topology=gang.topology,
        domain=domain,
        has_started_there=gang.domain is not None,
        flavors=gang.flavors,
    )


def _in_pool(state: QuotaState, gang: GangWorkload, requests: Amounts) -> Amounts:
    pools = group.root.accounts if (group := state.groups.get(gang.group)) else {}
    free = {
        name: max(0, capacity - pool.used)
        for name in (*requests, *gang.charge.amounts)
        if (pool := pools.get(name)) and (capacity := capacity_of(pool))
    }
    by_flavor = {name: [free.get(flavored(name, each)) for each in gang.flavors] for name in requests}
    return {
        name: min(free[name], sum(filter(None, parts))) if parts and None not in parts else free[name]
        for name, parts in by_flavor.items()
        if name in free
    }


def _best_domain(
    state: QuotaState, packer: Packer, usable: NodeSet, requests: Amounts
) -> Steps[tuple[Domain | None, Amounts]]:
    """The one with room for the most of the members that are the hardest to place, and what is free in it."""
    table, gang, hardest = state.nodes, packer.gang, packer.orders()[0][0]
    if gang.topology:
        usable &= table.having(*gang.domain) if gang.domain else table.having(gang.topology)
    roomy = packer.roomy(hardest[0], hardest[0].footprint) if gang.topology else 0
    free, places = defaultdict[str, Counter[str]](Counter), Counter[str]()
    for names in in_slices(list(table.names(usable)), 128):
        for node in filter(None, map(table.nodes.get, names)):
            value = node.labels.get(gang.topology, "")
            free[value].update(positive(table.free(node.name)))
            if roomy & table.only(node.name):
                places[value] += state.room.count(node.name, hardest[0].footprint)
        yield

    def merit(value: str) -> tuple[int, float]:
        return places[value], min((free[value][name] / n for name, n in requests.items()), default=0)

    best = max(sorted(free), key=merit, default=None)
    domain = gang.domain or ((gang.topology, best) if gang.topology and best is not None else None)
    return domain, {name: free[best or ""][name] for name in requests}
