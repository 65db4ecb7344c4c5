"""The books as they will be once the terminating pods have gone and the nominees have started."""

from __future__ import annotations

from collections.abc import Collection
from typing import NamedTuple

from quota.elastic.account import Account
from quota.elastic.books import Books
from quota.elastic.pod import PodInfo, PodState, QuotaPod
from quota.elastic.quota_info import QuotaInfo
from quota.elastic.room import NodeRoom
from quota.elastic.steps import Steps
from quota.elastic.tally import Tally

STUCK_AFTER = 60.0
"""Seconds past its grace period after which a terminating pod is no longer expected to leave."""


class _Move(NamedTuple):
    group: QuotaInfo
    pod: QuotaPod
    node: str
    leaves: bool
    held: bool = False


class Outlook:
    """Each leaving pod is taken off once and each nominee added once, so no room is promised twice."""

    def __init__(self, books: Books, now: float, evicted: Collection[str]) -> None:
        self._books, self._now, self._evicted = books, now, evicted
        self.leaving: dict[str, PodInfo] = {}
        self.freed = Tally()
        """What the leaving pods use."""
        self.arriving = Tally()
        self.room = NodeRoom(books)
        self.room_now = NodeRoom(books)
        """With the nominees, but before anyone has left."""
        self._planned_victims: set[str] = set()
        self._planned_claimants: dict[str, tuple[PodInfo, str]] = {}
        self._moves: dict[str, _Move] = {}
        self._version: int | None = None

    def used(self, account: Account) -> int:
        """What the pods that are staying use."""
        return account.used - self.freed.used[account]

    def expect(self, claimant: PodInfo | None, node: str, victims: list[PodInfo]) -> None:
        """Count on a plan, whether or not it is carried out."""
        self._planned_victims.update(info.pod.uid for info in victims)
        if claimant:
            self._planned_claimants[claimant.pod.uid] = claimant, node
        self._version = None

    def catch_up(self) -> Steps[None]:
        """Follow the books. It pauses only over many changes, and then they may be ahead again."""
        books = self._books
        if self._version == books.version:
            return
        self._version = books.version
        self.leaving = {
            uid: info
            for uid, info in books.pods.terminating.items()
            if self._now < (info.pod.terminates_at or 0) + STUCK_AFTER
        }
        for uid in (*self._evicted, *self._planned_victims):
            if (info := books.pods.infos.get(uid)) and info.pod.terminates_at is None:
                self.leaving[uid] = info
        nominees = {uid: (each.info, each.node) for uid, each in books.nominations.by_uid.items()}
        moves = {
            uid: self._moves.get(uid) or _Move(books.groups[info.group], info.pod, info.pod.node_name, True)
            for uid, info in self.leaving.items()
        }
        for uid, (info, node) in (self._planned_claimants | nominees).items():
            if info.state is not PodState.BOUND and books.pods.infos.get(uid) is info:
                moves[uid] = _Move(books.groups[info.group], info.pod, node, False, info.is_assigned)
        old, self._moves = self._moves, moves
        changes = [(move, -1) for uid, move in old.items() if moves.get(uid) != move]
        changes += [(move, 1) for uid, move in moves.items() if old.get(uid) != move]
        for count, (move, sign) in enumerate(changes, 1):
            self._apply(move, sign)
            if not count % 128:
                yield

    def _apply(self, move: _Move, sign: int) -> None:
        if move.leaves:
            self.freed.add(move.group, move.pod, sign)
            self.room.add(move.node, move.pod, -sign)
            return
        if not move.held:
            self.arriving.add(move.group, move.pod, sign)
        self.room.add(move.node, move.pod, sign)
        self.room_now.add(move.node, move.pod, sign)
