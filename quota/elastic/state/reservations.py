"""Room that was freed for a waiting pod, and is kept for it until it binds, goes or times out."""

from __future__ import annotations

from collections import Counter
from collections.abc import Container, Mapping
from dataclasses import dataclass, replace

from quota.elastic.model.pod import PodInfo, PodState, QuotaPod
from quota.elastic.nodes.table import NodeTable, footprint
from quota.elastic.sharing.account import Account
from quota.elastic.sharing.tree import QuotaTree
from quota.elastic.sharing.usage_delta import UsageDelta
from quota.elastic.state.pods import PodCache


@dataclass(frozen=True, slots=True)
class Nomination:
    info: PodInfo
    node: str
    """Empty where nodes are not known."""
    awaited: tuple[str, ...]
    """The UIDs of the pods that are leaving to make the room. What they still hold need not be kept twice."""
    expires: float
    leftover_at: float = 0.0
    extended: bool = False


@dataclass(frozen=True, slots=True)
class _Claim:
    """A nomination's part of the running totals."""

    growth: dict[Account, int]
    """For each account of the nominee: what it asks for, less what the awaited pods still use."""
    kept: UsageDelta
    pods: dict[PodInfo, str]
    """The nominee and the awaited pods that have not gone, with their groups."""


class Nominations:
    def __init__(self, tree: QuotaTree, nodes: NodeTable, pods: PodCache) -> None:
        self._groups, self._nodes, self._pods = tree.groups, nodes, pods
        self.by_uid: dict[str, Nomination] = {}
        self.growth: dict[Account, int] = {}
        """For each account with a waiting nominee, how its use changes once all its nominees have started."""
        self._waiting_in = Counter[Account]()
        self._kept = UsageDelta()
        self._claims: dict[str, _Claim] = {}
        self._awaited_by: dict[str, str] = {}
        self._rooms: dict[str, dict[str, Mapping[str, int]]] = {}
        """What is kept on each node, by nominee, the earliest first."""

    def add(self, nomination: Nomination) -> None:
        uid = nomination.info.pod.uid
        self.drop(uid)
        self.by_uid[uid] = nomination
        self._awaited_by |= dict.fromkeys(nomination.awaited, uid)
        self._count(uid)

    def extend(self, uid: str, expires: float) -> None:
        self.by_uid[uid] = replace(self.by_uid[uid], expires=expires, extended=True)

    def drop(self, uid: str) -> None:
        if nomination := self.by_uid.pop(uid, None):
            for awaited in nomination.awaited:
                self._awaited_by.pop(awaited, None)
            self._total(self._claims.pop(uid), -1)
            del self._rooms[nomination.node][uid]
            if not self._rooms[nomination.node]:
                del self._rooms[nomination.node]
            self._pods.moves.note(nomination.info.pod)

    def follow_pod(self, uid: str) -> None:
        """Call it when a pod has changed or gone."""
        if uid in self.by_uid:
            info = self._pods.infos.get(uid)
            if info and info.is_demand and info.state is not PodState.BOUND:
                self._count(uid)
            else:
                self.drop(uid)
        elif uid in self._awaited_by:
            self._count(self._awaited_by[uid])

    def follow_groups(self, edited: Container[str]) -> None:
        """Call it when groups have been placed anew, and pods may have changed group."""
        for uid, claim in list(self._claims.items()):
            if any(name in edited or name != info.group for info, name in claim.pods.items()):
                self.follow_pod(uid)

    def is_awaited(self, uid: str) -> bool:
        return uid in self._awaited_by

    def kept_from(self, uid: str) -> UsageDelta:
        """The quota that is kept from this pod. Do not change it.

        A nominee whose own room is free gives way only to earlier ones, so that two never block each other.
        """
        own = self._claims.get(uid)
        if own is None:
            return self._kept
        ahead = []
        for claim in self._claims.values():
            if claim is not own:
                ahead.append(claim.kept)
            elif len(own.pods) == 1:
                break
        return UsageDelta.within(own.growth, ahead)

    def nodes_kept_from(self, pod: QuotaPod) -> list[str]:
        """The nodes on which this pod would take a nominee's room.

        The scheduler may see a victim go first. A node that has no room here is kept too, as any room that the
        scheduler sees on it is the victim's.
        """
        needs, kept_nodes = footprint(pod), []
        for node, rooms in self._rooms.items():
            if node not in self._nodes.nodes:
                continue
            kept: dict[str, int] = {}
            for uid, room in rooms.items():
                if uid != pod.uid:
                    kept |= {name: kept.get(name, 0) + amount for name, amount in room.items()}
                elif len(self._claims[uid].pods) == 1:
                    break
            free = self._nodes.free(node)
            for name, amount in kept.items():
                if needs.get(name) and needs[name] + amount > free.get(name, 0):
                    kept_nodes.append(node)
                    break
        return sorted(kept_nodes)

    def _count(self, uid: str) -> None:
        nomination, infos = self.by_uid[uid], self._pods.infos
        nominee, awaited = nomination.info, [infos[each] for each in nomination.awaited if each in infos]
        kept, room = UsageDelta(), Counter(footprint(nominee.pod))
        # A nominee with a hold counts as used already.
        if nominee.state is PodState.PENDING:
            kept.add(self._groups[nominee.group], nominee.pod)
        accounts = list(kept.used)
        for info in awaited:
            kept.add(self._groups[info.group], info.pod, -1)
            if info.pod.node_name == nomination.node:
                room.subtract(footprint(info.pod))
        growth = {account: kept.used[account] for account in accounts}
        kept.used, kept.non_preemptible = +kept.used, +kept.non_preemptible
        if uid in self._claims:
            self._total(self._claims[uid], -1)
        self._claims[uid] = _Claim(growth, kept, {info: info.group for info in (nominee, *awaited)})
        self._total(self._claims[uid], 1)
        self._rooms.setdefault(nomination.node, {})[uid] = {
            name: max(0, room[name]) for name, amount in footprint(nominee.pod).items() if amount
        }
        self._pods.moves.note(nominee.pod)

    def _total(self, claim: _Claim, sign: int) -> None:
        for account, amount in claim.growth.items():
            self._waiting_in[account] += sign
            self.growth[account] = self.growth.get(account, 0) + sign * amount
            self._kept.used[account] += sign * claim.kept.used[account]
            self._kept.non_preemptible[account] += sign * claim.kept.non_preemptible[account]
            if not self._waiting_in[account]:
                del self._waiting_in[account], self.growth[account]
                del self._kept.used[account], self._kept.non_preemptible[account]
