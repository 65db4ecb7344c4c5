"""The one table of all that is set aside: holds, turns, the heads of queues, and nominations."""

from __future__ import annotations

import math
from bisect import bisect_left, insort
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from operator import attrgetter

from quota.elastic.model.charge import Footprint, add_amounts, joint_footprint, remainder
from quota.elastic.model.order import Order, Rank, Tier
from quota.elastic.model.pod import PodInfo, PodState, QuotaPod
from quota.elastic.model.ties import NO_TIES
from quota.elastic.model.workload import Workload
from quota.elastic.nodes.amount_index import NodeSet
from quota.elastic.nodes.room import Room
from quota.elastic.nodes.table import NodeTable
from quota.elastic.sharing.account import Account
from quota.elastic.sharing.tree import QuotaTree
from quota.elastic.sharing.unlent import left_idle
from quota.elastic.sharing.usage_delta import UsageDelta
from quota.elastic.state.deadlines import Deadlines
from quota.elastic.state.pods import PodCache
from quota.elastic.state.reservation import NOT_KNOWN, Kind, Reservation

CLAIMS_HOLD_TIME = 660.0
"""kube-scheduler waits up to ten minutes for a pod's volumes and devices before it binds."""

_by_rank = attrgetter("rank")
_by_order = attrgetter("workload.order")


class Reservations:
    """It keeps running totals, so that a check costs the same however many there are, and follows the pods."""

    def __init__(self, tree: QuotaTree, nodes: NodeTable, pods: PodCache, hold_time: float) -> None:
        self._groups, self._nodes, self._pods, self._hold_time = tree.groups, nodes, pods, hold_time
        self._tree = tree
        self.by_uid: dict[str, Reservation] = {}
        self.holds = Deadlines()
        """When each hold ends. Where no node is known, a hold needs no other entry."""
        self.on_change: Callable[[Reservation | None, Reservation | None], None] = lambda old, new: None
        self.revision = 0
        """Goes up with every change."""

        self.ranked: list[Reservation] = []
        """Those that keep quota from other groups, by rank."""
        self.quota = UsageDelta()
        """What all of `ranked` keep."""
        self.nominated, self.for_heads, self.backfilling = UsageDelta(), UsageDelta(), UsageDelta()
        """The parts of `quota` that nominees keep, that heads keep, and that those which will backfill keep."""
        self.needing_runtime = Counter[Account]()
        """How many of `ranked` could not start if this account's runtime were used up."""
        self.nominees: dict[str, dict[str, Reservation]] = {}
        """By group, and then by UID."""
        self.heads: dict[str, Reservation] = {}
        """By group."""
        self.turns: dict[str, dict[object, list[Reservation]]] = {}
        """By group. Turns that ask for the same resources, and rank by order alone, are in one list."""
        self.timed_heads: dict[str, None] = {}
        """The groups whose heads have a `starts_at`."""
        self.leading_turns: dict[str, dict[str, Reservation]] = {}
        """By group: the turns of those that were its head."""
        self.followed: dict[str, Reservation] = {}
        """By group: a head that keeps nothing from other groups, but that a turn has to fit beside."""
        self.for_followed = UsageDelta()
        """What those heads need."""
        self.on_node: dict[str, dict[str, Reservation]] = {}
        """By node, and then by UID."""
        self.vacancies: dict[str, Reservation] = {}
        self.tied: dict[str, Reservation] = {}
        """By UID: those on a node that have ties."""
        self.of_gang: dict[str, dict[str, Reservation]] = {}
        """By gang: its members' turns or nominations, until each is used."""
        self.for_gangs: dict[str, UsageDelta] = {}
        """What those need."""
        self._planned: dict[str, int] = {}
        """By node: how many members of gangs have a turn there that is not used yet."""
        self._planned_nodes: tuple[int, NodeSet] = (-1, 0)
        self.room = Room(nodes)
        """What is free on the nodes, less all reservations but the heads', which wait for more than is free."""
        self.draining: dict[str, Reservation] = {}
        """By node: the head that keeps it from other groups."""
        self._draining_nodes: tuple[int, NodeSet] = (-1, 0)
        self._awaited_by: dict[str, str] = {}
        self._last_nominated = -math.inf
        self._replaced: list[dict[str, Reservation | None]] = []
        """For each checkpoint: what those that have changed since had then."""

    def start_hold(self, pod: QuotaPod, now: float | None) -> None:
        duration = max(self._hold_time, CLAIMS_HOLD_TIME) if pod.has_claims else self._hold_time
        self.holds.set(pod.uid, math.inf if now is None else now + duration)

    def time_of_nomination(self, now: float) -> float:
        """A nomination counts on the earlier ones, so it must rank behind them even if the clock has not moved."""
        self._last_nominated = max(now, math.nextafter(self._last_nominated, math.inf))
        return self._last_nominated

    def put(self, reservation: Reservation) -> None:
        """Add it, in place of any that its workload has."""
        old = self.by_uid.get(uid := reservation.workload.uid)
        for replaced in self._replaced:
            replaced.setdefault(uid, old)
        if old:
            self._index(old, -1)
        self.by_uid[uid] = reservation
        self._measure(reservation)
        self._index(reservation, 1)
        self.on_change(old, reservation)

    def drop(self, uid: str) -> None:
        if old := self.by_uid.pop(uid, None):
            for replaced in self._replaced:
                replaced.setdefault(uid, old)
            self._index(old, -1)
            self.on_change(old, None)

    @property
    def is_tentative(self) -> bool:
        """Whether what changes now will be rolled back."""
        return bool(self._replaced)

    def checkpoint(self) -> None:
        self._replaced.append({})

    def roll_back(self) -> None:
        """Put the table back as it was at the last checkpoint."""
        replaced = self._replaced.pop()
        for uid in replaced:
            self.drop(uid)
        for each in filter(None, replaced.values()):
            self.put(replace(each))

    def follow_pod(self, info: PodInfo) -> None:
        """Call it when a pod has changed or gone."""
        uid = info.pod.uid
        if (own := self.by_uid.get(uid)) is None:
            if uid in self._awaited_by:
                self.put(replace(self.by_uid[self._awaited_by[uid]]))
            return
        if self._pods.infos.get(uid) is not info or info.state is PodState.BOUND or not info.is_demand:
            self.drop(uid)
            return
        is_same = own.workload.is_current()
        # Of the pods that wait, only a lone nominee keeps what it has when its shape or order changes.
        still_holds = own.kind is not Kind.HOLD if is_same else own.kind.is_nomination and not own.gang
        if not (info.is_assigned or still_holds):
            self.drop(uid)
        elif not is_same or own.is_held != info.is_assigned:
            workload = own.workload if is_same else Workload.of(info, own.workload.joined)
            # A nominee may have been held on another flavor than its node's, and then given back.
            node = self._nodes.nodes.get(own.node)
            flavor = node.flavor if node else own.workload.flavor
            self.put(replace(own, workload=workload.confined(flavor, self._tree.flavors)))

    def follow_groups(self, names: Iterable[str]) -> None:
        """Call it when groups have been placed anew, since their accounts may have other parents now."""
        moved, infos = set(names), self._pods.infos
        stale = [each for name in moved for each in self.of_group(name) if not each.kind.is_nomination]
        for each in self.all_nominees():
            if each.workload.group in moved or any(
                infos[uid].group in moved for uid in each.awaited if uid in infos
            ):
                stale.append(each)
        for each in [*stale, *(each for each in self.vacancies.values() if each.workload.group in moved)]:
            if each.workload.info.group in self._groups:
                self.put(replace(each))
            else:
                self.drop(each.workload.uid)

    def follow_node(self, name: str) -> None:
        """Call it when a node has changed. A nominee that it no longer accepts is free to claim another at once."""
        nodes = self._nodes
        for uid, each in list(self.on_node.get(name, {}).items()):
            is_waiting = each.kind.is_nomination and not each.is_held
            if is_waiting and not nodes.usable_by(each.workload) & nodes.only(name):
                self.drop(uid)

    def is_awaited(self, uid: str) -> bool:
        return uid in self._awaited_by

    def all_nominees(self) -> list[Reservation]:
        return [each for in_group in self.nominees.values() for each in in_group.values()]

    def of_group(self, name: str) -> list[Reservation]:
        """Its nominees, turns and head."""
        turns = [each for alike in self.turns.get(name, {}).values() for each in alike]
        return [*self.nominees.get(name, {}).values(), *turns, *filter(None, [self.heads.get(name)])]

    def turns_from(self, group: str, order: Order, tier: Tier = Tier.BACKING_OFF) -> Iterator[Reservation]:
        """The group's turns that are at this order or behind it, or are in a later tier than this."""
        for alike in self.turns.get(group, {}).values():
            yield from alike if alike[0].tier > tier else alike[bisect_left(alike, order, key=_by_order) :]

    def ranked_from(self, rank: Rank) -> list[Reservation]:
        return self.ranked[self.place_of(rank) :]

    def place_of(self, rank: Rank) -> int:
        """How many of `ranked` are ahead of this rank."""
        return bisect_left(self.ranked, rank, key=_by_rank)

    def draining_nodes(self) -> NodeSet:
        if self._draining_nodes[0] != self._nodes.revision:
            self._draining_nodes = self._nodes.revision, sum(map(self._nodes.only, self.draining))
        return self._draining_nodes[1]

    def planned_nodes(self) -> NodeSet:
        """Where members of admitted gangs are about to start."""
        if self._planned_nodes[0] != self._nodes.revision:
            self._planned_nodes = self._nodes.revision, sum(map(self._nodes.only, self._planned))
        return self._planned_nodes[1]

    def nodes_of(self, each: Reservation | None) -> NodeSet:
        if each and each.node_set[0] != self._nodes.revision:
            each.node_set = self._nodes.revision, sum(map(self._nodes.only, each.nodes))
        return each.node_set[1] if each else 0

    def _measure(self, each: Reservation) -> None:
        workload, infos = each.workload, self._pods.infos
        awaited = [infos[uid] for uid in each.awaited if uid in infos]
        each.is_held, each.victims_gone = workload.info.is_assigned, not awaited
        members = (workload,) if each.stands_for is None else each.stands_for
        group, is_used = self._groups[workload.info.group], each.is_held and each.stands_for is None
        if len(members) == 1:
            each.needs = UsageDelta() if is_used else UsageDelta.of(group, members[0].charge)
            each.room = members[0].footprint
        else:
            each.needs, each.room = UsageDelta(), joint_footprint(member.footprint for member in members)
            for member in members:
                each.needs.add(UsageDelta.of(group, member.charge))
        if each.awaits_min:
            each.needs.used.clear()
        each.quota = each.needs
        if awaited and not each.is_held:
            each.quota = each.needs.less(self._freed_by(awaited, each.needs))
            # kube-scheduler keeps all of its own nominee's room, beside the victims that are still there.
            if each.kind is not Kind.PREEMPTION:
                there = [info.footprint for info in awaited if info.pod.node_name == each.node]
                each.room = Footprint(remainder(each.room, there), each.room.ties)

    def _freed_by(self, leaving: list[PodInfo], needs: UsageDelta) -> UsageDelta:
        """Less what their groups do not lend, and the nominee does not use of that."""
        freed, change = UsageDelta(), UsageDelta()
        for info in leaving:
            freed.add(UsageDelta.of(self._groups[info.group], info.charge))
        if self._tree.non_lending:
            change.add(needs)
            change.add(freed, -1)
            add_amounts(freed.used, left_idle(change.used, freed.used, self._tree.options.scale_min), -1)
        return freed

    def _index(self, each: Reservation, sign: int) -> None:
        """Add it to every total and index or, with -1, take it out."""
        uid, group = each.workload.uid, each.workload.group
        self.revision += 1
        self._pods.moves.note(each.workload.pod)
        for awaited in each.awaited:
            if sign > 0:
                self._awaited_by[awaited] = uid
            elif self._awaited_by.get(awaited) == uid:
                del self._awaited_by[awaited]
        for node in each.nodes:
            self._index_node(each, node, sign)
        if each.kind.is_nomination:
            _toggle(self.nominees, group, each, sign)
        if each.is_held:
            return
        if each.gang:
            self._index_member(each, sign)
        if each.kind is Kind.HEAD:
            if sign > 0:
                self.heads[group] = each
            else:
                del self.heads[group]
            if sign > 0 and each.starts_at != NOT_KNOWN:
                self.timed_heads[group] = None
            else:
                self.timed_heads.pop(group, None)
        elif each.kind is Kind.TURN:
            self._index_turn(each, sign)
        elif each.kind is Kind.VACANCY and sign > 0:
            self.vacancies[uid] = each
        elif each.kind is Kind.VACANCY:
            del self.vacancies[uid]
        if not each.is_own_group_only:
            self._index_quota(each, sign)
        if group in self.heads or group in self.followed:
            self._index_followed(group)

    def _index_followed(self, group: str) -> None:
        if old := self.followed.pop(group, None):
            self.for_followed.add(old.quota, -1)
        head, turns = self.heads.get(group), self.turns.get(group, {}).values()
        lasts = [alike[-1].workload for alike in turns if not alike[-1].tier.backfills]
        if head and head.is_own_group_only and any(map(head.holds_back, lasts)):
            self.followed[group] = head
            self.for_followed.add(head.quota)

    def _index_node(self, each: Reservation, node: str, sign: int) -> None:
        _toggle(self.on_node, node, each, sign)
        if sign < 0:
            self.tied.pop(each.workload.uid, None)
        elif each.room.ties is not NO_TIES:
            self.tied[each.workload.uid] = each
        if each.kind is not Kind.HEAD or each.is_held:
            self.room.take(node, each.room_on(node), sign)
        elif not each.is_own_group_only:
            self._draining_nodes = self._nodes.revision, self.draining_nodes() ^ self._nodes.only(node)
            if sign > 0:
                self.draining[node] = each
            else:
                del self.draining[node]

    def _index_member(self, each: Reservation, sign: int) -> None:
        _toggle(self.of_gang, each.gang, each, sign)
        if each.gang in self.of_gang:
            self.for_gangs.setdefault(each.gang, UsageDelta()).add(each.needs, sign)
        else:
            del self.for_gangs[each.gang]
        if each.node and each.kind is Kind.TURN:
            others = self.planned_nodes() & ~(node := self._nodes.only(each.node))
            add_amounts(self._planned, {each.node: sign})
            self._planned_nodes = (
                self._nodes.revision,
                others | node if each.node in self._planned else others,
            )

    def _index_turn(self, each: Reservation, sign: int) -> None:
        workload = each.workload
        if each.leads_group:
            _toggle(self.leading_turns, workload.group, each, sign)
        key = (each.tier, each.since, workload.charge.non_preemptible, workload.flavor, *workload.footprint)
        of_group = self.turns.setdefault(workload.group, {})
        alike = of_group.setdefault(key, [])
        if sign > 0:
            insort(alike, each, key=_by_order)
            return
        del alike[bisect_left(alike, workload.order, key=_by_order)]
        if not alike:
            del of_group[key]
        if not of_group:
            del self.turns[workload.group]

    def _index_quota(self, each: Reservation, sign: int) -> None:
        if sign > 0:
            insort(self.ranked, each, key=_by_rank)
        else:
            del self.ranked[bisect_left(self.ranked, each.rank, key=_by_rank)]
        self.quota.add(each.quota, sign)
        for account in each.quota.used if self._tree.non_lending else ():
            if mins := account.root.unlent_mins:
                mins.changed.add(account)
        if each.kind.is_nomination:
            self.nominated.add(each.quota, sign)
        elif each.kind is Kind.HEAD:
            self.for_heads.add(each.quota, sign)
        if each.tier.backfills:
            self.backfilling.add(each.quota, sign)
            return
        for account in each.needs.used:
            if count := self.needing_runtime.get(account, 0) + sign:
                self.needing_runtime[account] = count
            else:
                del self.needing_runtime[account]


def _toggle(index: dict[str, dict[str, Reservation]], key: str, each: Reservation, sign: int) -> None:
    if sign > 0:
        index.setdefault(key, {})[each.workload.uid] = each
        return
    del index[key][each.workload.uid]
    if not index[key]:
        del index[key]
