"""The gangs, and which pods are in each. A pod's change costs the same however large its gang is."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from quota.elastic.model.charge import add_amounts
from quota.elastic.model.decision import Decision, Reason
from quota.elastic.model.gang import Gang, Minimum
from quota.elastic.model.pod import Domain, PodInfo, QuotaPod, role_of
from quota.elastic.model.workload import GangWorkload
from quota.resources import ResourceList


@dataclass(eq=False, slots=True)
class GangInfo:
    """A pod that is terminating, or that reclaim has chosen, is no member any more."""

    key: str
    started: dict[str, PodInfo] = field(default_factory=dict)
    """The members that are held or bound, by UID."""
    started_roles: dict[str, int] = field(default_factory=dict)
    started_flavors: dict[tuple[tuple[str, ResourceList], str], int] = field(default_factory=dict)
    """How many started members there are of each `PodInfo.gang_kind` and flavor."""
    waiting: dict[str, PodInfo] = field(default_factory=dict)
    startable: set[str] = field(default_factory=set)
    """The waiting members that would be demand if they were in no gang."""
    stated: dict[Gang, int] = field(default_factory=dict)
    """How many members say each thing about the gang."""
    groups: dict[str, int] = field(default_factory=dict)
    """How many members are in each group."""

    # The rest is as of the last review.
    is_new: bool = True
    """No review has been able to tell its size yet."""
    minimum: Minimum | None = None
    leaving: int = 0
    """How many of its pods are terminating on their nodes. One on a dead node may do so for ever."""
    has_run: bool = False
    """It has been whole since its first member started."""
    is_whole: bool = False
    """Its minimum has started, so that its waiting members are ordinary pods."""
    needed: frozenset[str] = frozenset()
    """The waiting members that make up its minimum."""
    target: int = 0
    """How many members will have started once those have."""
    workload: GangWorkload | None = None
    refusal: Decision | None = None
    """Why it has no workload, if it is not whole either."""
    topology: str = ""
    domain: Domain | None = None
    """Where its started members are."""
    take_back_at: float = math.inf
    """Finite from when it is partly bound until its minimum is bound."""
    later_used: dict[str, int] = field(default_factory=dict)
    """The most that its later members have used at once."""
    later_until: float = math.inf
    """Until when quota is set aside for later members although none waits. See `later_pods.py`."""

    @property
    def group(self) -> str:
        return min(self.groups, default="")

    @property
    def could_run(self) -> bool:
        """Whether it is whole, or has the members to become so. Its waiting members are then demand.

        Those beyond the minimum are too, so that its start moves no share.
        """
        return self.is_whole or bool(self.needed)

    @property
    def is_finishing(self) -> bool:
        """It has run, and now has fewer pods than its minimum. Those that are not replaced have finished."""
        return (
            self.has_run
            and self.minimum is not None
            and len(self.started) + max(len(self.waiting), self.leaving) < self.minimum.size
        )

    def can_spare(self, members: Iterable[PodInfo]) -> bool:
        """Whether it would still be whole without these."""
        left = Counter(self.started_roles) - Counter(map(role_of, members))
        return self.minimum is not None and self.minimum.is_met(left)

    def refused(self, reason: Reason, detail: str = "") -> Decision:
        return Decision(False, reason, self.group, detail=detail, gang=self.key)


class Gangs:
    def __init__(self) -> None:
        self.by_key: dict[str, GangInfo] = {}
        self.stale: dict[str, None] = {}
        """Those that have changed since their last review."""
        self.evicted: set[str] = set()
        """The UIDs of the members that have been chosen as victims."""
        self.leaving: dict[str, int] = {}
        """By key: how many pods are terminating on their nodes. An entry can outlast the gang's members."""

    def of(self, pod: QuotaPod) -> GangInfo | None:
        return self.by_key.get(pod.gang.key(pod.namespace)) if pod.gang else None

    def unless_whole(self, pod: QuotaPod) -> GangInfo | None:
        """The pod's gang, unless that is whole."""
        gang = self.of(pod)
        return None if gang is None or gang.is_whole else gang

    def count(self, info: PodInfo, sign: int) -> None:
        """Add a pod to its gang or, with -1, take it out."""
        pod, uid = info.pod, info.pod.uid
        if pod.gang is None:
            return
        key = pod.gang.key(pod.namespace)
        if pod.terminates_at is not None and pod.node_name:
            add_amounts(self.leaving, {key: sign})
            self.stale[key] = None
        if pod.terminates_at is not None or uid in self.evicted:
            return
        gang = self.by_key.get(key) or self.by_key.setdefault(key, GangInfo(key))
        members = gang.started if info.is_assigned else gang.waiting
        if sign > 0:
            members[uid] = info
        else:
            del members[uid]
            gang.startable.discard(uid)
        if info.is_assigned:
            add_amounts(gang.started_roles, {pod.gang.role: sign})
            add_amounts(gang.started_flavors, {(info.gang_kind, each): sign for each in info.flavors})
        add_amounts(gang.stated, {pod.gang: sign})
        add_amounts(gang.groups, {info.group: sign})
        self.stale[key] = None

    def is_demand(self, info: PodInfo, is_startable: bool) -> bool:
        """Of a waiting member. `is_startable` is whether it would be demand as a lone pod, which is noted here."""
        gang, uid = self.of(info.pod), info.pod.uid
        if gang is None or uid not in gang.waiting:
            return False
        if is_startable != (uid in gang.startable):
            gang.startable ^= {uid}
            self.stale[gang.key] = None
        return is_startable and gang.could_run

    def note_evicted(self, info: PodInfo, is_evicted: bool) -> None:
        """Victims go one by one. The first one's replacement must not take the others for a running gang."""
        if info.pod.gang:
            self.count(info, -1)
            (self.evicted.add if is_evicted else self.evicted.discard)(info.pod.uid)
            self.count(info, 1)
