"""Use and room as they will be once the terminating pods have gone, and those with a reservation have started."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Collection
from functools import cached_property
from typing import NamedTuple

from msgspec.structs import replace

from quota.elastic.model.charge import Amounts, Charge, add_amounts, footprint
from quota.elastic.model.pod import PodInfo, PodState, QuotaPod
from quota.elastic.model.ties import Mark, Ties
from quota.elastic.model.workload import Workload
from quota.elastic.nodes.marks import Marks
from quota.elastic.nodes.room import Room
from quota.elastic.reclaim.approvals import Approvals
from quota.elastic.reclaim.terminating import Place, TerminatingPods, places
from quota.elastic.reclaim.victim_order import job_of
from quota.elastic.sharing.account import Account
from quota.elastic.sharing.quota_info import QuotaInfo
from quota.elastic.sharing.unlent import IdleMins, UnlentMins
from quota.elastic.sharing.usage_delta import UsageDelta
from quota.elastic.state.quota_state import QuotaState
from quota.elastic.state.reservation import Kind
from quota.steps import Steps, drain

STUCK_AFTER = 60.0
"""Seconds past its grace period after which a terminating pod is no longer expected to leave."""
_BOUND, _HELD = PodState.BOUND, PodState.HELD


def is_staying(state: QuotaState, pod: QuotaPod) -> bool:
    """Whether it is not being deleted, or has so long a grace period that an eviction would cut it short."""
    return pod.terminates_at is None or pod.terminates_at > state.now + state.options.max_grace + STUCK_AFTER


def is_expected_to_leave(state: QuotaState, pod: QuotaPod) -> bool:
    if pod.terminates_at is None or is_staying(state, pod):
        return False
    return state.now < pod.terminates_at + STUCK_AFTER and state.nodes.is_ready(pod.node_name)


def grace_of(state: QuotaState, pod: QuotaPod) -> float:
    """What the pod gets if it is evicted."""
    most = state.options.max_grace
    return min(pod.grace_period, most) if pod.terminates_at is None else most


class _Move(NamedTuple):
    group: QuotaInfo
    revision: int
    pod: QuotaPod
    node: str
    state: PodState
    ties: Ties
    charge: Charge
    capacity: Amounts | None = None
    """What the pool loses when it has left. None for a pod that is arriving."""
    leftover_at: float | None = None
    """None unless it is a nominee."""


class _Counted(NamedTuple):
    """A move and what was counted for it, which is taken off exactly even if its group has been edited since."""

    move: _Move
    use: UsageDelta
    places: dict[Place, int]


class ProjectedUsage:
    """Each leaving pod is taken off once and each arriving one added once, so no room is promised twice."""

    def __init__(
        self,
        state: QuotaState,
        evicted: Collection[str],
        approvals: Approvals | None = None,
        unbound: Collection[str] = (),
    ) -> None:
        """`unbound` are held pods that may be evicted as if they ran on the nodes that are kept for them."""
        self._state, self._evicted, self._approvals, self._unbound = state, evicted, approvals, unbound
        self.hurt: dict[str, int] = {}
        """How many pods of each workload are leaving."""
        self.needed: dict[Mark, int] = {}
        """The marks that arriving pods need."""
        self.leaving: set[str] = set()
        self.leaving_marks = Marks(state.nodes.domain_of)
        self.terminating = TerminatingPods()
        self.freed = UsageDelta()
        """What the leaving pods use."""
        self.lost = Counter[str]()
        """The capacity that they take with them."""
        self.off_the_pool = Counter[str]()
        """That, and what the arriving pods outside the sharing need: by so much less will the groups divide."""
        self.arriving, self.nominated = UsageDelta(), UsageDelta()
        """What all the arriving pods need, and what the nominees among them do."""
        self.planned_claimants: dict[str, tuple[Workload, str, float]] = {}
        self._planned_victims: set[str] = set()
        self._counted: dict[str, _Counted] = {}
        self._unseen: list[str] = []
        self._idle: dict[tuple[UnlentMins, bool], tuple[int, IdleMins]] = {}
        self._position, self._spec_version = -1, state.spec_version

    @cached_property
    def room(self) -> Room:
        return self._state.room.copy()

    @cached_property
    def room_now(self) -> Room:
        """With the arriving pods, but before anyone has left."""
        return self._state.room.copy()

    @cached_property
    def out_of_work(self) -> UsageDelta:
        """What pods use that do no work and yet are not about to leave, as when their node is not ready."""
        state, nodes, use = self._state, self._state.nodes, UsageDelta()
        infos = [info for name in nodes.names(nodes.not_ready) for info in nodes.pods_on(name)]
        for info in {*infos, *state.pods.terminating.values()}:
            if info.pod.uid not in self.leaving:
                use.add(UsageDelta.of(state.groups[info.group], info.charge))
        return use

    def doubtful(self) -> UsageDelta:
        """That, and what the scheduler may be about to preempt."""
        at_risk = self._approvals.at_risk(counted=self.leaving) if self._approvals else None
        if not (at_risk and at_risk.used):
            return self.out_of_work
        at_risk.add(self.out_of_work)
        return at_risk

    @cached_property
    def _least_unbound(self) -> dict[str, int]:
        infos = filter(None, map(self._state.pods.infos.get, self._unbound))
        return {it.group: it.pod.priority for it in sorted(infos, key=lambda it: -it.pod.priority)}

    def least_priority(self, group: QuotaInfo) -> float:
        """Of its pods that could be evicted."""
        return min((*group.preemptible_priorities, self._least_unbound.get(group.name, math.inf)))

    def has_started(self, info: PodInfo) -> bool:
        return info.state is _BOUND or (info.state is _HELD and info.pod.uid in self._unbound)

    def node_of(self, info: PodInfo) -> str:
        """Of a pod that has started. It is empty for one that awaits a new node."""
        hold = None if info.pod.node_name else self._state.reservations.by_uid.get(info.pod.uid)
        return hold.node if hold else info.pod.node_name

    def can_leave(self, info: PodInfo) -> bool:
        """Of a pod that has started. A node that is not ready would never confirm it."""
        return info.state is _HELD or self._state.nodes.is_ready(info.pod.node_name)

    def is_arriving(self, uid: str) -> bool:
        return uid in self._counted and uid not in self.leaving

    def used(self, account: Account) -> int:
        """What the pods that are staying use."""
        return account.used - self.freed.used.get(account, 0)

    def idle_mins(self, pool: Account, mins: UnlentMins, now: bool = False) -> IdleMins:
        """Beside the arriving pods: once the leaving ones have gone, or `now`."""
        in_use, known = mins.idle(self._state.options.scale_min), self._idle.get((mins, now))
        if known is None or known[0] != mins.revision:
            idle = in_use.after(self.arriving.used, pool)
            gone = {} if now else {account: -amount for account, amount in self.freed.used.items()}
            known = self._idle[mins, now] = mins.revision, idle.after(gone, pool)
        return known[1]

    def taken(self, account: Account) -> int:
        """What the pods that are staying use, and what the groups below keep idle and do not lend."""
        mins = account.root.unlent_mins if account.children else None
        return self.used(account) + (self.idle_mins(account.root, mins).below(account) if mins else 0)

    def change_for(self, group: QuotaInfo, charge: Charge) -> UsageDelta:
        """How the use on a charge's path will have changed."""
        change = self.arriving.on_path(group, charge)
        if self.leaving:
            change.add(self.freed.on_path(group, charge), -1)
        return change

    def expect_victim(self, uid: str, goes: bool = True) -> None:
        """Count on an eviction, whether or not it is carried out."""
        (self._planned_victims.add if goes else self._planned_victims.discard)(uid)
        if uid in self._state.pods.terminating:
            vars(self).pop("out_of_work", None)
        self._unseen.append(uid)

    def expect_claimant(self, claimant: Workload, node: str, leftover_at: float) -> None:
        self.planned_claimants[claimant.uid] = claimant, node, leftover_at
        self._unseen.append(claimant.uid)

    def catch_up(self) -> Steps[None]:
        """Follow the state. It pauses only over many changes, and is current when it returns."""
        state = self._state
        while self._unseen or (self._position, self._spec_version) != (
            state.pods.moves.position,
            state.spec_version,
        ):
            moved = state.pods.moves.since(self._position)
            if moved is None:
                moved = [*self._counted, *state.pods.terminating, *self._evicted, *state.reservations.by_uid]
            elif self._spec_version != state.spec_version:
                moved += [
                    uid for uid, (move, *_) in self._counted.items() if move.revision != move.group.revision
                ]
            uids, self._unseen = dict.fromkeys(moved + self._unseen), []
            self._position, self._spec_version = state.pods.moves.position, state.spec_version
            for count, uid in enumerate(uids, 1):
                self._follow(uid)
                if not count % 64:
                    yield

    def release(self) -> Steps[None]:
        yield from self.terminating.release()
        yield from drain(self._counted)

    def _follow(self, uid: str) -> None:
        info, old = self._state.pods.infos.get(uid), self._counted.get(uid)
        move = self._move(info) if info else None
        if old and old.move != move:
            self._apply(self._counted.pop(uid), -1)
        if info and move and uid not in self._counted:
            use, charged = UsageDelta.of(move.group, move.charge), replace(info, charge=move.charge)
            self._counted[uid] = _Counted(move, use, places(move.group, charged, move.node))
            self._apply(self._counted[uid], 1)

    def _move(self, info: PodInfo) -> _Move | None:
        state, pod = self._state, info.pod
        group = state.groups[info.group]
        is_victim = is_staying(state, pod) and (pod.uid in self._planned_victims or pod.uid in self._evicted)
        if info.state is _BOUND or (is_victim and info.state is _HELD):
            if not ((is_victim and self.can_leave(info)) or is_expected_to_leave(state, pod)):
                return None
            return _Move(
                group,
                group.revision,
                pod,
                self.node_of(info),
                info.state,
                info.ties,
                info.charge,
                state.capacity_leaving_with(info),
            )
        own = state.reservations.by_uid.get(pod.uid)
        claim: tuple[Workload, str, float | None] | None = self.planned_claimants.get(pod.uid)
        if own and own.kind is not Kind.HEAD:
            claim = own.workload, own.node, own.leftover_at if own.kind.is_nomination else None
        if claim is None:
            return None
        charge = claim[0].charge if info.charge.is_open else info.charge
        return _Move(group, group.revision, pod, claim[1], info.state, info.ties, charge, None, claim[2])

    def _apply(self, counted: _Counted, sign: int) -> None:
        (_, _, pod, node, state, ties, charge, capacity, leftover_at), use, its_places = counted
        size = footprint(pod.requests, ties)
        self._idle.clear()
        if capacity is None:
            add_amounts(self.needed, dict.fromkeys(ties.needs, 1), sign)
            if node:
                self.room.take(node, size, sign)
                self.room_now.take(node, size, sign)
            if state is PodState.PENDING:
                self.arriving.add(use, sign)
                if not counted.move.group.shares:
                    self.off_the_pool.update({name: sign * n for name, n in charge.amounts.items()})
            if leftover_at is not None:
                self.terminating.add_nominee(its_places, leftover_at, sign)
                self.nominated.add(use, sign if state is PodState.PENDING else 0)
            return
        self.freed.add(use, sign)
        if state is _BOUND:
            self.room.take(node, size, -sign)
            self.leaving_marks.add(node, ties.gives, sign)
        elif node:
            self.room_now.take(node, size, sign)
        add_amounts(self.hurt, {job_of(pod): 1}, sign)
        if capacity:
            # What a group outside the sharing uses was no part of the pool.
            for total in (self.lost, self.off_the_pool) if counted.move.group.shares else (self.lost,):
                total.update({name: sign * n for name, n in capacity.items()})
        if sign < 0:
            self.leaving.remove(pod.uid)
            self.terminating.remove(pod.uid)
        else:
            self.leaving.add(pod.uid)
            ends = pod.terminates_at
            if ends is None or is_staying(self._state, pod):
                ends = self._state.now + grace_of(self._state, pod)
            self.terminating.add(pod.uid, its_places, ends, self._state.reservations.is_awaited(pod.uid))
