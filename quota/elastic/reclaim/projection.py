"""The books as they will be once the terminating pods have gone and the nominees have started."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

from quota.elastic.model.pod import PodInfo, PodState, QuotaPod
from quota.elastic.nodes.room import NodeRoom
from quota.elastic.reclaim.terminating import TerminatingPods, places
from quota.elastic.sharing.account import Account
from quota.elastic.sharing.quota_info import QuotaInfo
from quota.elastic.sharing.usage_delta import UsageDelta
from quota.elastic.state.quota_state import QuotaState
from quota.steps import Steps, drain

STUCK_AFTER = 60.0
"""Seconds past its grace period after which a terminating pod is no longer expected to leave."""


class _Move(NamedTuple):
    group: QuotaInfo
    pod: QuotaPod
    node: str
    state: PodState
    """A bound pod is leaving; any other is arriving."""
    takes_capacity: bool = False
    leftover_at: float = 0.0


class ProjectedUsage:
    """Each leaving pod is taken off once and each nominee added once, so no room is promised twice."""

    def __init__(self, books: QuotaState, now: float, evicted: Collection[str]) -> None:
        self._books, self._now, self._evicted = books, now, evicted
        self.leaving: set[str] = set()
        self.departures = TerminatingPods()
        self.freed = UsageDelta()
        """What the leaving pods use."""
        self.lost = Counter[str]()
        """The capacity that they take with them."""
        self.arriving = UsageDelta()
        self.room = NodeRoom(books)
        self.room_now = NodeRoom(books)
        """With the nominees, but before anyone has left."""
        self._planned_victims: set[str] = set()
        self._planned_claimants: dict[str, tuple[str, float]] = {}
        self._moves: dict[str, _Move] = {}
        self._unseen: list[str] = []
        self._position = -1

    def used(self, account: Account) -> int:
        """What the pods that are staying use."""
        return account.used - self.freed.used.get(account, 0)

    def expect_victim(self, uid: str) -> None:
        """Count on an eviction, whether or not it is carried out."""
        self._planned_victims.add(uid)
        self._unseen.append(uid)

    def expect_claimant(self, uid: str, node: str, leftover_at: float) -> None:
        self._planned_claimants[uid] = node, leftover_at
        self._unseen.append(uid)

    def catch_up(self) -> Steps[None]:
        """Follow the books. It pauses only over many changes, and then they may be ahead again."""
        books = self._books
        changes = books.pods.moves.since(self._position)
        uids, self._unseen, self._position = self._unseen, [], books.pods.moves.position
        if changes is None:
            uids += [*self._moves, *books.pods.terminating, *self._evicted, *books.nominations.by_uid]
        for count, (uid, node) in enumerate([*(changes or ()), *((uid, "") for uid in uids)], 1):
            if node:
                self.room.reopen(node)
                self.room_now.reopen(node)
            old, new = self._moves.pop(uid, None), self._move(uid)
            if old != new:
                self._apply(old, -1)
                self._apply(new, 1)
            if new:
                self._moves[uid] = new
            if not count % 64:
                yield

    def release(self) -> Steps[None]:
        yield from self.departures.release()
        yield from drain(self._moves)

    def _move(self, uid: str) -> _Move | None:
        books = self._books
        info = books.pods.infos.get(uid)
        if info is None:
            return None
        group, pod = books.groups[info.group], info.pod
        if info.state is PodState.BOUND:
            move = _Move(group, pod, pod.node_name, info.state, books.takes_capacity_along(pod))
            return move if self._is_leaving(info) else None
        nomination = books.nominations.by_uid.get(uid)
        claim = (nomination.node, nomination.leftover_at) if nomination else self._planned_claimants.get(uid)
        return _Move(group, pod, claim[0], info.state, leftover_at=claim[1]) if claim else None

    def _is_leaving(self, info: PodInfo) -> bool:
        pod = info.pod
        if pod.terminates_at is None:
            return pod.uid in self._planned_victims or pod.uid in self._evicted
        return self._now < pod.terminates_at + STUCK_AFTER and self._books.nodes.is_ready(pod.node_name)

    def _apply(self, move: _Move | None, sign: int) -> None:
        if move is None:
            return
        group, pod, node, state, takes_capacity, leftover_at = move
        if state is not PodState.BOUND:
            if state is PodState.PENDING:
                self.arriving.add(group, pod, sign)
            self.room.add(node, pod, sign)
            self.room_now.add(node, pod, sign)
            self.departures.add_nominee(places(group, pod, node), leftover_at, sign)
            return
        self.freed.add(group, pod, sign)
        self.room.add(node, pod, -sign)
        if takes_capacity and group.shares:
            self.lost.update({name: sign * amount for name, amount in pod.requests.amounts.items()})
        if sign < 0:
            self.leaving.remove(pod.uid)
            self.departures.remove(pod.uid)
        else:
            self.leaving.add(pod.uid)
            ends = self._now + pod.grace_period if pod.terminates_at is None else pod.terminates_at
            is_awaited = self._books.nominations.is_awaited(pod.uid)
            self.departures.add(pod.uid, places(group, pod, node), ends, is_awaited)
