"""Room that was freed for a waiting pod, and is kept for it until it binds, goes or times out."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

from quota.elastic.nodes import NodeTable, footprint
from quota.elastic.pod import PodInfo, PodState, QuotaPod
from quota.elastic.tally import Tally
from quota.elastic.tree import QuotaTree


@dataclass(frozen=True, slots=True)
class Nomination:
    info: PodInfo
    node: str
    """Empty where nodes are not known."""
    awaited: tuple[str, ...]
    """The UIDs of the pods that are leaving to make the room. What they still hold need not be kept twice."""
    expires: float


class Nominations:
    def __init__(self, tree: QuotaTree, nodes: NodeTable, pods: Mapping[str, PodInfo]) -> None:
        self._groups, self._nodes, self._pods = tree.groups, nodes, pods
        self.by_uid: dict[str, Nomination] = {}
        self._awaited: set[str] = set()
        self._kept_for: dict[str, Tally] = {}
        self._kept_for_all: Tally | None = None

    def add(self, nomination: Nomination) -> None:
        self.by_uid[nomination.info.pod.uid] = nomination
        self._awaited.update(nomination.awaited)
        self._kept_for_all = None

    def drop(self, uid: str) -> None:
        if nomination := self.by_uid.pop(uid, None):
            self._awaited.difference_update(nomination.awaited)
            self.recount()

    def note_gone(self, uid: str) -> None:
        self.drop(uid)
        if uid in self._awaited:
            self.recount()

    def recount(self) -> None:
        """Call it when a nominee or a spec has changed."""
        self._kept_for.clear()
        self._kept_for_all = None

    def is_awaited(self, uid: str) -> bool:
        return uid in self._awaited

    def ahead_of(self, uid: str) -> list[Nomination]:
        """The nominees that a pod gives way to: all, until it is one itself and its own room is free.

        From then on the earlier goes first, so that two nominees never block each other.
        """
        own = self.by_uid.get(uid)
        nominations = list(self.by_uid.values())
        if own is None or self._still_awaited(own):
            return [each for each in nominations if each is not own]
        return nominations[: list(self.by_uid).index(uid)]

    def kept_from(self, uid: str) -> Tally:
        """The quota that is kept from this pod."""
        if uid in self.by_uid:
            return Tally(*map(self._kept, self.ahead_of(uid)))
        if self._kept_for_all is None:
            self._kept_for_all = Tally(*map(self._kept, self.by_uid.values()))
        return self._kept_for_all

    def nodes_kept_from(self, pod: QuotaPod) -> list[str]:
        """The nodes on which this pod would take a nominee's room."""
        kept: dict[str, Counter[str]] = {}
        for nomination in self.ahead_of(pod.uid):
            if nomination.node in self._nodes.nodes:
                room = Counter(footprint(nomination.info.pod))
                for info in self._still_awaited(nomination):
                    if info.pod.node_name == nomination.node:
                        room -= Counter(footprint(info.pod))
                kept[nomination.node] = kept.get(nomination.node, Counter()) + room
        needs = footprint(pod)
        return sorted(
            node
            for node, room in kept.items()
            if any(
                needs.get(name, 0) > max(0, self._nodes.free(node).get(name, 0) - room[name]) for name in room
            )
        )

    def _still_awaited(self, nomination: Nomination) -> list[PodInfo]:
        return [self._pods[uid] for uid in nomination.awaited if uid in self._pods]

    def _kept(self, nomination: Nomination) -> Tally:
        nominee = nomination.info
        if nominee.pod.uid not in self._kept_for:
            kept = self._kept_for[nominee.pod.uid] = Tally()
            # A nominee with a hold counts as used already.
            if nominee.state is PodState.PENDING:
                kept.add(self._groups[nominee.group], nominee.pod)
                for info in self._still_awaited(nomination):
                    kept.add(self._groups[info.group], info.pod, -1)
                kept.used, kept.non_preemptible = +kept.used, +kept.non_preemptible
        return self._kept_for[nominee.pod.uid]
