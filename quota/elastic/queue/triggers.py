"""Which groups a change can affect, so that the pass looks at those alone."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from quota.elastic.admission.admit import tier_of
from quota.elastic.model.charge import Charge
from quota.elastic.model.order import Rank, Tier, rank
from quota.elastic.model.pod import PodInfo, PodState
from quota.elastic.model.spec import DEFAULT
from quota.elastic.model.ties import NO_TIES, Ties
from quota.elastic.nodes.amount_index import NodeSet
from quota.elastic.queue.head_starts import HeadStarts
from quota.elastic.queue.waiting import Waiting
from quota.elastic.sharing.account import UNLIMITED, Account
from quota.elastic.sharing.guarantee import guaranteed_runtimes, set_back_on
from quota.elastic.sharing.limits import over_runtime
from quota.elastic.sharing.quota_info import QuotaInfo
from quota.elastic.state.deadlines import Deadlines
from quota.elastic.state.quota_state import QuotaState
from quota.elastic.state.reservation import Kind, Reservation
from quota.steps import Steps, in_slices


class RoomWait(NamedTuple):
    rank: Rank
    """The best that any of the group's workloads could have."""
    has_quota: bool
    """Whether one of them may fit its group's runtime, and not just backfill."""
    has_nominee: bool
    """Whether a nominee of the group cannot start yet. It is then looked at whenever anything is freed."""


class WaitConditions(NamedTuple):
    """What the groups of a settled queue wait for."""

    room: dict[str, RoomWait]
    runtimes: dict[str, list[tuple[Account, int, int]]]
    guarantees: dict[str, list[tuple[Charge, list[int]]]]
    alarms: Deadlines


class Triggers:
    """A group that the pass has looked at sleeps until its own pods change, or what it waits for does.

    A group at its max waits for nothing else. One that uses 6 of a runtime of 7, and whose smallest pod asks for 2,
    waits for its runtime to reach 8. One that has quota waits for room: it is looked at when something is freed, and
    then only if its least request has a node.
    """

    def __init__(self, state: QuotaState, waiting: Waiting) -> None:
        self._state, self._waiting = state, waiting
        self.groups: dict[str, None] = {}
        """Those to look at."""
        self.nodes: dict[str, bool] = {}
        """Those whose reservations may no longer fit; True if each must be checked, and not just their sum."""
        self.alarms = Deadlines()
        """By UID: when the workload's group is to be looked at."""
        self.waits_for_room: dict[str, RoomWait] = {}
        self.fresh_nodes: NodeSet = 0
        """Where room has come free that the waiting groups have not been offered yet."""
        self.freed = False
        self._runtimes: dict[str, list[tuple[Account, int, int]]] = {}
        """By group: the range that each runtime is in, from the least to just past the most."""
        self._guarantees: dict[str, list[tuple[Charge, list[int]]]] = {}
        """By group: what waits, and its `_guaranteed_runtimes`, which can move while the runtimes stay."""
        self._fuller: set[Account] = set()
        """With a half-life or a budget: the parents' accounts whose use has risen."""
        self._runtimes_moved = self._turns_doubtful = self._nodes_changed = False
        self._starts, self._starts_doubtful = HeadStarts(state), False
        self._capacity_seen = 0

    @property
    def any(self) -> bool:
        return bool(self.nodes or self.freed or self.affect_waiting_pods)

    @property
    def affect_waiting_pods(self) -> bool:
        is_room_wanted = self.waits_for_room and (self.freed or self.nodes)
        return bool(
            self.groups
            or self._fuller
            or self._runtimes_moved
            or self._turns_doubtful
            or self._nodes_changed
            or self._starts_doubtful
            or is_room_wanted
        )

    @property
    def breadth(self) -> int:
        """About how many groups the next round has to consider."""
        asleep = len(self._runtimes) + len(self._guarantees) if self._runtimes_moved else 0
        return len(self.groups) + max(asleep, len(self.waits_for_room) if self.freed else 0)

    def pod_changed(
        self, info: PodInfo, old_group: str, old: Charge | None, was: PodState | None, was_on: str
    ) -> None:
        """Most changes affect little:

        a pod comes                  its group; and runtimes may move
        it uses its turn, or binds   its group only if that has a head; its node, if others have reservations there
        it starts with no turn       its group; and every turn is checked again
        it ends                      its group; runtimes may move; and its node is offered to those that wait for room
        """
        state, table = self._state, self._state.reservations
        own = table.by_uid.get(info.pod.uid)
        now = info.state if info.is_demand else None
        is_on = info.pod.node_name if now is PodState.BOUND else ""
        if was is None and now is None:
            return
        is_same_demand = (
            was is not None and now is not None and old is info.charge and old_group == info.group
        )
        was_used, is_used = was not in (None, PodState.PENDING), now not in (None, PodState.PENDING)
        uses_turn = own is not None and own.is_ready and info.group not in self.groups
        takes_its_flavor = (
            own is not None and was is PodState.PENDING and is_used and _has_flavor_of(own, info)
        )
        uses_what_was_reserved = (is_same_demand or takes_its_flavor) and is_used and (was_used or uses_turn)
        if info.group in table.heads:
            self.groups[info.group] = None
        if not uses_what_was_reserved:
            self.groups |= dict.fromkeys(filter(None, (old_group, info.group)))
            # Demand for one flavor lowers what others may have of it, although their runtimes may not show that.
            self._turns_doubtful |= is_used or (now is not None and len(info.flavors) == 1)
        group = state.groups.get(info.group)
        if takes_its_flavor and group and _is_waited_for(group, info.charge):
            self._turns_doubtful = True
        if state.tree.non_lending and group and is_used and not was_used:
            self.freed |= _takes_the_last_unlent(group, info.charge, state.options.scale_min)
        if table.heads and group and is_used and not was_used and state.over_time.has_rules:
            self._fuller.update(it for own, _ in group.charges(info.charge) for it in own.path if it.children)
        use_moves_shares = state.options.guarantee_usage or not (group and group.shares)
        if not is_same_demand or (was_used != is_used and use_moves_shares):
            self._move_runtimes(can_rise=was is not None)
        if was_used and not (is_same_demand and is_used and was_on in ("", is_on)):
            self._free(was_on)
            if info.pod.lifetime or state.pods.endings.with_deadline:
                self._note_ending(was_on)
        elif is_used and (info.pod.lifetime or info.pod.terminates_at is not None):
            self._note_ending(is_on)
        if was_used or is_used:
            self._wake_ancestors(old_group or info.group)
        if is_on in state.reservations.on_node:
            self.nodes[is_on] = self.nodes.get(is_on, False) or (is_on != was_on and is_on in table.draining)
        if (was_on or is_on) and not info.pod.evictable:
            self._nodes_changed = True
        if info.ties is not NO_TIES:
            self.freed |= bool(was_on or is_on)
            self._check_tied(is_on, info.ties)
        if self._capacity_seen != state.nodes.capacity.revision:
            self._capacity_seen = state.nodes.capacity.revision
            if state.stated_capacity is None:
                self._move_runtimes(can_rise=True)

    def reservation_changed(self, old: Reservation | None, new: Reservation | None) -> None:
        """One that goes unused frees what it kept. A new one may displace turns that are behind it."""
        table, is_used = self._state.reservations, False
        if old:
            info = old.workload.info
            is_used = info.is_assigned and info.is_demand and old.kind is not Kind.HEAD
            went_to = new.node if new else info.pod.node_name
            if not old.is_own_group_only and (not is_used or old.node not in ("", went_to)):
                self._free("" if went_to == old.node else old.node)
                if old.rooms:
                    self.fresh_nodes |= table.nodes_of(old) & ~table.nodes_of(new)
            elif self._state.options.backfill and not old.is_held:
                # A backfill that would have used up this one's runtime, or an ancestor's, may go now.
                self.groups[old.workload.group] = None
                self.freed |= bool(self._state.tree.non_lending) or any(
                    each.path[1:] for each in old.needs.used
                )
        only_moved = (
            old
            and new
            and old.kind is new.kind is Kind.TURN
            and (old.rank, old.is_held) == (new.rank, new.is_held)
            and old.node != new.node
        )
        if not (is_used or only_moved) and (either := new or old):
            self.groups[either.workload.group] = None
        if new and not new.is_own_group_only:
            self._check_beside(new)
        if new and not new.is_held and not new.is_own_group_only:
            may_be_backfill = self._state.options.backfill and bool(table.backfilling.used or table.nominees)
            self._turns_doubtful |= (
                new.kind is not Kind.TURN
                or bool(new.gang)
                or may_be_backfill
                or new.workload.group == DEFAULT
            )
        self._wake_default_group()

    def node_changed(self, name: str) -> None:
        self._nodes_changed = True
        self._free(name)
        table = self._state.reservations
        self.nodes |= dict.fromkeys(table.on_node.keys() & {name} if name else table.on_node, True)
        self.nodes |= {each.node: True for each in table.tied.values()}

    def groups_changed(self, names: Collection[str]) -> None:
        for name in names:
            if name in self._state.groups:
                self.groups[name] = None
            else:
                for table in (self.groups, self._runtimes, self._guarantees, self.waits_for_room):
                    table.pop(name, None)
        self._move_runtimes(can_rise=True)
        self._turns_doubtful = True

    def clear(self) -> None:
        self.groups.clear()
        self.nodes.clear()
        self._fuller.clear()
        self.fresh_nodes = 0
        self.freed = self._runtimes_moved = self._turns_doubtful = self._nodes_changed = False
        self._starts_doubtful = False

    def wait_conditions(self) -> WaitConditions:
        return WaitConditions(
            dict(self.waits_for_room), dict(self._runtimes), dict(self._guarantees), self.alarms.copy()
        )

    def resume(self, waits: WaitConditions) -> Steps[None]:
        """For an exact copy of a state. One more look at a group could move a head that the original leaves."""
        self.clear()
        self.waits_for_room, self._capacity_seen = waits.room, self._state.nodes.capacity.revision
        self.alarms.times, self.alarms.earliest = waits.alarms.times, waits.alarms.earliest
        groups, self._guarantees = self._state.groups, waits.guarantees
        for name, ranges in waits.runtimes.items():
            self._runtimes[name] = [
                (own, least, past)
                for account, least, past in ranges
                if (group := groups.get(account.name)) and (own := group.accounts.get(account.resource))
            ]
            yield

    def doubt_turns(self) -> None:
        self._turns_doubtful = True

    @contextmanager
    def settling(self, group: str) -> Iterator[None]:
        """What the pass does to a group's reservations while it looks at it is no reason to look again."""
        was_due = group in self.groups
        yield
        if not was_due:
            self.groups.pop(group, None)

    def collect(self) -> Steps[None]:
        """Add to `groups` those that changes elsewhere have woken."""
        table = self._state.reservations
        if self._turns_doubtful:
            self.groups |= dict.fromkeys([*table.turns, *table.nominees])
        if self._nodes_changed:
            self.groups |= dict.fromkeys(self.waits_for_room)
        if self._fuller:
            self.groups |= {name: None for name, head in table.heads.items() if self._is_crowded_out(head)}
            self._fuller.clear()
        moved, timed = self._runtimes_moved, list(table.timed_heads) if self._starts_doubtful else ()
        self._runtimes_moved = self._turns_doubtful = self._nodes_changed = self._starts_doubtful = False
        for name in timed:
            head = table.heads.get(name)
            if head and name not in self.groups and self._starts.of(head) != head.starts_at:
                self.groups[name] = None
            yield
        for some in in_slices(list(self._runtimes.items()) if moved else [], 32):
            for name, ranges in some:
                for account, least, past in ranges:
                    if (least and not account.runtime_at_least(least)) or (
                        past <= account.max and account.runtime_at_least(past)
                    ):
                        self.groups[name] = None
                        break
            yield
        for names in in_slices(list(self._guarantees) if moved else [], 8):
            for group in filter(None, map(self._state.groups.get, names)):
                seen = self._guarantees.get(group.name, ())
                if any(self._guaranteed_runtimes(group, charge) != runtimes for charge, runtimes in seen):
                    self.groups[group.name] = None
            yield

    def put_to_sleep(self, name: str) -> None:
        """Note what the group waits for, now that nothing in it can start."""
        state, table = self._state, self._state.reservations
        self._runtimes.pop(name, None)
        self._guarantees.pop(name, None)
        self.waits_for_room.pop(name, None)
        group, index, head = state.groups.get(name), self._waiting.groups.get(name), table.heads.get(name)
        if group is None:
            return
        ranges: list[tuple[Account, int, int]] = []
        tiers: list[Tier] = []
        for least in index.least() if index else ():
            own = [each for each in over_runtime(group, least.charge, state.options) if each[0].name == name]
            if not own or (group.flavored_mins and least.charge.is_open):
                tiers.append(tier_of(state, least, group.fits))
                continue
            account, short = max(own, key=lambda each: each[1].used + each[1].requested > each[0].max)
            if short.used + short.requested <= account.max:
                ranges.append((account, 0, short.used + short.requested))
                tiers += [Tier.BACKFILL] if state.options.backfill else []
        nominees = table.nominees.get(name, {}).values()
        has_quota = any(not tier.backfills for tier in tiers)
        if name in table.turns or nominees or has_quota:
            levels = [level for account in group.accounts.values() for level in account.path]
            ranges = [(level, runtime := level.runtime(), runtime + 1) for level in levels]
        elif head and tiers:
            charges = group.charges(head.workload.charge)
            ranges += [
                (level, amount, UNLIMITED + 1) for account, amount in charges for level in account.path
            ]
        if ranges:
            self._runtimes[name] = ranges
        if (state.options.half_life or group.is_over_budget) and any(each.min for each in group.lineage()):
            waiting = [each.charge for each in index.least()] if index else []
            waiting += [alike[-1].workload.charge for alike in table.turns.get(name, {}).values()]
            if waiting:
                self._guarantees[name] = [(each, self._guaranteed_runtimes(group, each)) for each in waiting]
        ranks = [each.rank for each in nominees if not (each.can_start or each.is_held)]
        has_nominee = bool(ranks)
        if index and tiers:
            ranks.append(rank(min(tiers), index.first().order))
            if head and not head.is_own_group_only:
                ranks.append(rank(min(tiers), head.workload.order, head.since))
        if ranks:
            self.waits_for_room[name] = RoomWait(min(ranks), has_quota, has_nominee)

    def _is_crowded_out(self, head: Reservation) -> bool:
        """Whether the pods that have started under an ancestor may have cost the head its tier."""
        return not (head.is_own_group_only or head.tier.backfills) and any(
            head.tier is Tier.WITHIN_ANCESTORS_MIN or not level.runtime_at_least(level.used + amount)
            for level, amount in head.quota.used.items()
            if level in self._fuller
        )

    def _guaranteed_runtimes(self, group: QuotaInfo, charge: Charge) -> list[int]:
        """A turn's tier goes by them too, even where its group has not been set back."""
        options, has_turns = self._state.options, group.name in self._state.reservations.turns
        resources = None if has_turns else set_back_on(group, charge, options)
        return [*guaranteed_runtimes(group, charge, options, {}, resources=resources).values()]

    def _move_runtimes(self, can_rise: bool) -> None:
        state = self._state
        self._runtimes_moved = True
        # What may be backfilled depends on other groups' runtimes only in these cases.
        if state.options.backfill and (state.tree.non_lending or state.reservations.needing_runtime):
            self.freed = True
        if not state.reservations.quota.used.keys().isdisjoint(state.groups[DEFAULT].accounts.values()):
            # The runtimes that count are then those of a smaller pool, which no sleeping group follows.
            self.freed = self._turns_doubtful = True
        self.freed |= can_rise
        self._wake_default_group()

    def _wake_default_group(self) -> None:
        """Its use lowers every runtime, so what it may start depends on all of them, and on all that is reserved."""
        if DEFAULT in self._waiting.groups or DEFAULT in self._state.reservations.turns:
            self.groups[DEFAULT] = None

    def _note_ending(self, node: str) -> None:
        """A pod has ended, or has said when it will, so heads may start at another time."""
        table = self._state.reservations
        there = table.on_node.get(node, {}).values() if self._state.pods.endings.with_deadline else ()
        self.groups |= {each.workload.group: None for each in there if each.kind is Kind.HEAD}
        self._starts_doubtful |= bool(table.timed_heads)

    def _wake_ancestors(self, name: str) -> None:
        """A parent's own pods share its runtime with its children's."""
        group = self._state.groups.get(name)
        while group and (group := group.parent):
            if group.name in self._waiting.groups or group.name in self._state.reservations.turns:
                self.groups[group.name] = None

    def _check_beside(self, new: Reservation) -> None:
        """Have those reservations checked that a new one may leave no room for."""
        table = self._state.reservations
        for node in new.nodes:
            if len(table.on_node[node]) > 1 and new.kind is Kind.HEAD:
                self.nodes[node] = True
            elif len(table.on_node[node]) > 1 and table.room.is_overcommitted(node):
                self.nodes.setdefault(node, False)
            self._check_tied(node, new.room_on(node).ties, new)

    def _check_tied(self, node: str, ties: Ties, own: Reservation | None = None) -> None:
        """A pod that leaves its marks on a node may rule out the nodes that others have reserved."""
        nodes, table = self._state.nodes, self._state.reservations
        for mark in ties.gives:
            domain = nodes.domain_of(node, mark.topology_key)
            near = table.on_node.get(node, {}) if domain == nodes.only(node) else table.tied
            for each in near.values():
                if each is not own and mark in each.room.ties.shuns and nodes.only(each.node) & domain:
                    self.nodes[each.node] = True
        if own is None:
            self.nodes |= {
                each.node: True for each in table.tied.values() if each.room.ties.needs & ties.gives
            }

    def _free(self, node: str) -> None:
        self.freed = True
        self.fresh_nodes |= self._state.nodes.only(node)


def _is_waited_for(group: QuotaInfo, charge: Charge) -> bool:
    """Whether other pods wait for just this flavor. Shares of it then bind, and one more pod on it may lower them."""
    flavored = [account for account, _ in group.charges(charge) if account.plain]
    return any(level.child_request > level.used for account in flavored for level in account.lineage())


def _takes_the_last_unlent(group: QuotaInfo, charge: Charge, scale: bool) -> bool:
    """Whether a pod that has just started leaves no idle min in the pool, which then holds back nobody."""
    return any(
        (mins := account.root.unlent_mins)
        and any(level.used - amount < level.unlent for level in account.path)
        and not mins.idle(scale).below(account.root)
        for account, amount in group.charges(charge)
    )


def _has_flavor_of(own: Reservation, info: PodInfo) -> bool:
    mine = own.workload
    return mine.open_form is not None and mine.group == info.group and mine.charge == info.charge
