"""Which groups a change can affect, so that the pass looks at those alone."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import contextmanager

from quota.elastic.model.charge import Charge
from quota.elastic.model.order import Tier
from quota.elastic.model.pod import PodInfo, PodState
from quota.elastic.model.spec import DEFAULT
from quota.elastic.model.ties import NO_TIES, Ties
from quota.elastic.nodes.amount_index import NodeSet
from quota.elastic.queue.head_starts import HeadStarts
from quota.elastic.queue.sleepers import Sleepers, WaitConditions
from quota.elastic.queue.waiting import Waiting
from quota.elastic.sharing.account import Account
from quota.elastic.sharing.quota_info import QuotaInfo
from quota.elastic.state.deadlines import Deadlines
from quota.elastic.state.quota_state import QuotaState
from quota.elastic.state.reservation import Kind, Reservation
from quota.steps import Steps


class Triggers:
    """It follows the state's changes and marks what they may affect. The pass clears the marks as it works."""

    def __init__(self, state: QuotaState, waiting: Waiting) -> None:
        self._state, self._waiting = state, waiting
        self.groups: dict[str, None] = {}
        """Those to look at."""
        self.nodes: dict[str, bool] = {}
        """Those whose reservations may no longer fit; True if each must be checked, and not just their sum."""
        self.alarms = Deadlines()
        """By UID: when the workload's group is to be looked at."""
        self.sleepers = Sleepers(state, waiting)
        self.fresh_nodes: NodeSet = 0
        """Where room has come free that the waiting groups have not been offered yet."""
        self.freed = False
        self._fuller: set[Account] = set()
        """The parents' accounts whose use has risen, of those in which a head reserves quota."""
        self._runtimes_moved = self._turns_doubtful = self._nodes_changed = False
        self._starts, self._starts_doubtful = HeadStarts(state), False
        self._capacity_seen = 0

    @property
    def any(self) -> bool:
        return bool(self.nodes or self.freed or self.affect_waiting_pods)

    @property
    def affect_waiting_pods(self) -> bool:
        is_room_wanted = self.sleepers.for_room and (self.freed or self.nodes)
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
        asleep = self.sleepers.following_runtimes if self._runtimes_moved else 0
        return len(self.groups) + max(asleep, len(self.sleepers.for_room) if self.freed else 0)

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
        if (awaited := table.for_heads.used) and group and is_used and not was_used:
            levels = (level for own, _ in group.charges(info.charge) for level in own.path)
            self._fuller.update(level for level in levels if level.children and level in awaited)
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
                self.groups.pop(name, None)
                self.sleepers.remove(name)
        self._move_runtimes(can_rise=True)
        self._turns_doubtful = True

    def clear(self) -> None:
        self.groups.clear()
        self.nodes.clear()
        self._fuller.clear()
        self.fresh_nodes = 0
        self.freed = self._runtimes_moved = self._turns_doubtful = self._nodes_changed = False
        self._starts_doubtful = False

    def resume(self, waits: WaitConditions) -> Steps[None]:
        """For an exact copy of a state. One more look at a group could move a head that the original leaves."""
        self.clear()
        self._capacity_seen = self._state.nodes.capacity.revision
        self.alarms.times, self.alarms.earliest = waits.alarms.times, waits.alarms.earliest
        yield from self.sleepers.resume(waits)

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
            self.groups |= dict.fromkeys(self.sleepers.for_room)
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
        if moved:
            yield from self.sleepers.check_runtimes(self.groups.setdefault)

    def _is_crowded_out(self, head: Reservation) -> bool:
        """Whether the pods that have started under an ancestor may have cost the head its tier."""
        return not (head.is_own_group_only or head.tier.backfills) and any(
            head.tier is Tier.WITHIN_ANCESTORS_MIN or not level.runtime_at_least(level.used + amount)
            for level, amount in head.quota.used.items()
            if level in self._fuller
        )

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
            if (ties := new.room_on(node).ties).gives:
                self._check_tied(node, ties, new)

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
