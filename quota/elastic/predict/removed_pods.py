"""Real pods that a prediction treats as gone, because their workload is scaled down or rolled out."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence

from quota.elastic.admission.trial import Trial
from quota.elastic.model.charge import Footprint
from quota.elastic.model.pod import PodInfo
from quota.elastic.nodes.room import Room
from quota.elastic.state.quota_state import QuotaState
from quota.elastic.state.reservation import Kind
from quota.steps import Steps, in_slices

_PODS_IN_A_STEP = 256


class RemovedPods:
    """A pod may really go, or bind, at any pause. What it frees is never counted twice."""

    def __init__(self, state: QuotaState, room: Room) -> None:
        self._state, self._room = state, room
        self._freed: dict[str, tuple[str, Footprint] | None] = {}
        """By UID: the node and the room that has been given back on it."""
        self._samples: dict[object, PodInfo] = {}
        self._counts: Counter[object] = Counter()
        """Alike pods are taken off their group together."""
        self._version = state.version

    def add(self, uids: Sequence[str]) -> Steps[None]:
        for part in in_slices(uids, _PODS_IN_A_STEP):
            for uid in part:
                if uid not in self._freed:
                    self._count(uid)
            yield

    def catch_up(self) -> None:
        """Call it after the last pause before a trial."""
        if self._version != self._state.version:
            self._version = self._state.version
            self._samples.clear()
            self._counts.clear()
            for uid in self._freed:
                self._count(uid)

    def apply_to(self, trial: Trial) -> None:
        for key, count in self._counts.items():
            info = self._samples[key]
            group = self._state.groups[info.group]
            trial.add_use(group, info.charge, -count * info.is_assigned)
            trial.add_demand(group, info.charge, -count * info.is_demand)

    def drop_reservations(self) -> bool:
        """Inside a trial that the queue has seen, which puts them back. Returns whether any was dropped.

        Those of a group in which other real pods wait are kept, and stand for those pods, which would inherit them.
        """
        state, table = self._state, self._state.reservations
        held = {uid: table.by_uid[uid].workload.group for uid in table.by_uid.keys() & self._freed.keys()}
        inherited = {
            group
            for group in set(held.values())
            for uid, info in state.groups[group].pods.items()
            if state.is_waiting(info) and uid not in self._freed and info.pod.created < math.inf
            if uid not in table.by_uid or table.by_uid[uid].kind is Kind.HEAD
        }
        dropped = [uid for uid, group in held.items() if group not in inherited]
        for uid in dropped:
            table.drop(uid)
        return bool(dropped)

    def _count(self, uid: str) -> None:
        info = self._state.pods.infos.get(uid)
        if info and info.is_lost:
            info = None
        before = self._freed.get(uid)
        room = (info.pod.node_name, info.footprint) if info and info.pod.node_name else None
        if room != before:
            if before:
                self._room.take(*before)
            if room:
                self._room.take(*room, -1)
        self._freed[uid] = room
        if info:
            pod = info.pod
            key = (
                info.group,
                pod.requests,
                pod.non_preemptible,
                info.flavors,
                info.is_assigned,
                info.is_demand,
            )
            self._samples[key] = info
            self._counts[key] += 1
