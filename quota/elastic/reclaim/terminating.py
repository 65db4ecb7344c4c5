"""Which claimant waits for which leaving pod. Each leaving pod is promised to one."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from quota.elastic.model.charge import add_amounts
from quota.elastic.model.pod import PodInfo
from quota.elastic.sharing.account import Account
from quota.elastic.sharing.quota_info import QuotaInfo
from quota.elastic.sharing.usage_delta import UsageDelta
from quota.steps import Steps, drain

Place = Account | tuple[str, str]
"""Where a pod takes up room: in an account, in a node's resource, or as a mark on a node."""


def resource_of(place: Place) -> str:
    return place[1] if isinstance(place, tuple) else place.resource


def places(group: QuotaInfo, info: PodInfo, node: str) -> dict[Place, int]:
    """All that a pod takes up by running on a node, and gives back by leaving."""
    taken: dict[Place, int] = {(node, name): amount for name, amount in info.footprint.items()}
    taken.update(((node, mark), 1) for mark in info.ties.gives)
    taken.update(UsageDelta.of(group, info.charge).used.items())
    return taken


class Allotment(NamedTuple):
    awaited: tuple[str, ...]
    leftover_at: float
    """Where the claimant needs what other claimants' pods leave over: when those are due to have gone."""
    free_at: float


class TerminatingPods:
    def __init__(self) -> None:
        self._pods: dict[str, tuple[Mapping[Place, int], float]] = {}
        self._open: dict[Place, dict[str, None]] = {}
        """The UIDs of the pods that nobody waits for yet."""
        self._awaited: set[str] = set()
        self._promised = defaultdict[Place, int](int)
        self._last_promised: dict[Place, float] = {}
        self._wanted = defaultdict[Place, int](int)
        """What the nominees ask for."""
        self._last_leftover: dict[Place, float] = {}

    def add(self, uid: str, frees: Mapping[Place, int], ends: float, is_awaited: bool) -> None:
        self._pods[uid] = frees, ends
        if is_awaited or uid in self._awaited:
            self._promise(uid)
        else:
            for place in frees:
                self._open.setdefault(place, {})[uid] = None

    def remove(self, uid: str) -> None:
        for place, amount in self._pods.pop(uid)[0].items():
            if uid in self._awaited:
                self._promised[place] -= amount
            else:
                del self._open[place][uid]

    def add_nominee(self, needs: Mapping[Place, int], leftover_at: float, sign: int) -> None:
        for place, amount in needs.items():
            self._wanted[place] += sign * amount
            self._last_leftover[place] = max(leftover_at, self._last_leftover.get(place, 0.0))

    def allot(
        self, victims: Iterable[str], lack: Mapping[Place, int], needs: Mapping[Place, int]
    ) -> Steps[Allotment]:
        """Promise a claimant its victims, then other pods until what it lacks today is covered.

        Say an 8-GPU pod is leaving a full node, and is promised to a nominee of 4. A second claimant of 4 lacks 8
        today, counting the first. The 8 that are promised cover that, so it is given no pod of its own: it lives on
        the leftover, which is due when the 8-GPU pod is.
        """
        own: dict[str, float] = {}
        given: dict[Place, int] = {}
        last_promised = {place: self._last_promised.get(place, 0.0) for place in lack}
        owed = {
            place: max(
                min(short, needs.get(place, 0)), short - min(self._promised[place], self._wanted[place])
            )
            for place, short in lack.items()
        }

        def take(uid: str) -> None:
            frees, own[uid] = self._pods[uid]
            self.remove(uid)
            self.add(uid, frees, own[uid], True)
            add_amounts(given, frees)

        for count, uid in enumerate(victims, 1):
            if uid in self._pods:
                take(uid)
            if not count % 128:
                yield
        # The node first, then upwards from the group, since a pod that helps there often helps above too.
        for place in sorted(lack, key=lambda at: -len(at.path) if isinstance(at, Account) else -math.inf):
            while self._promised[place] < lack[place] and self._open.get(place):
                take(next(iter(self._open[place])))
        leftover_at = max((last_promised[at] for at in lack if given.get(at, 0) < owed[at]), default=0.0)
        # An earlier nominee that lives on leftovers may start in this one's room, and leave it to wait instead.
        earlier = [self._last_leftover.get(place, 0.0) for place in lack]
        return Allotment(tuple(own), leftover_at, max([leftover_at, *own.values(), *earlier]))

    def release(self) -> Steps[None]:
        return drain(self._pods, self._open, self._promised, self._last_promised)

    def _promise(self, uid: str) -> None:
        frees, ends = self._pods[uid]
        self._awaited.add(uid)
        for place, amount in frees.items():
            self._promised[place] += amount
            self._last_promised[place] = max(ends, self._last_promised.get(place, ends))
