"""The reservations that one request must leave alone."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator

from quota.elastic.model.charge import Amounts, Footprint
from quota.elastic.model.order import NOT_RESERVING, PastBorrowing, Tier, rank
from quota.elastic.model.spec import DEFAULT
from quota.elastic.model.workload import Request
from quota.elastic.sharing.account import Account
from quota.elastic.sharing.guarantee import within_guarantee
from quota.elastic.sharing.usage_delta import UsageDelta
from quota.elastic.state.quota_state import QuotaState
from quota.elastic.state.reservation import Kind, Reservation


class Ahead:
    """It starts from the table's totals, as if every other reservation were ahead, which takes no search.

    Only if the request does not fit beside those does the caller `exempt` the ones that are behind it.
    """

    __slots__ = (
        "_enforced",
        "_exempt",
        "_is_claimant",
        "_led_by",
        "_request",
        "_state",
        "_table",
        "head",
        "own",
        "quota",
        "rank",
        "tier",
    )

    def __init__(self, state: QuotaState, request: Request, tier: Tier, is_claimant: bool = False) -> None:
        """A short pod may use what is kept for a head only while that is idle, and so not as a claimant."""
        self._is_claimant = is_claimant
        self._table, self._request, self._enforced = state.reservations, request, state.options.queue
        self.own = self._table.by_uid.get(request.uid)
        self.tier, self._state = tier, state
        past_borrowing = self._past_borrowing() if state.options.half_life and tier.backfills else ()
        self.rank = rank(tier, request.order, self.own.since if self.own else NOT_RESERVING, past_borrowing)
        self.quota = self._table.quota.on_path(state.groups[request.group], request.charge)
        self._exempt: set[Reservation] = set()
        self.head: Reservation | None = None
        """The head of its own group, if that blocks it."""
        leading = self._table.leading_turns.get(request.group)
        self._led_by = (
            max((each.workload.order for each in leading.values() if each.holds_back(request)), default=None)
            if leading
            else None
        )
        """The order of the last head, or former head with a turn, that holds it back."""
        if self.own and not self.own.is_own_group_only:
            self.exempt([self.own])
            if self.own.gang and self.own.kind.is_nomination:
                self.exempt(self._table.of_gang.get(self.own.gang, {}).values())
        if head := self._table.heads.get(request.group):
            if self.blocks(head):
                self.head = head
                self._led_by = max(self._led_by or head.workload.order, head.workload.order)
                if head.is_own_group_only:
                    self.quota.add(head.quota)
            elif not head.is_own_group_only:
                self.exempt([head])

    def _past_borrowing(self) -> PastBorrowing:
        """A turn keeps the one that it was given with. Any other request counts its group's earlier turns."""
        own, request, fairness = self.own, self._request, self._state.over_time.fairness
        if fairness is None or (own and own.kind is Kind.TURN and own.tier.backfills):
            return own.past_borrowing if own else ()
        group, earlier = self._state.groups[request.group], reserved_earlier(self._state, request)
        if within_guarantee(group, request.charge, self._state.options, earlier.used):
            return ()
        return fairness.past_borrowing(group, request.charge, earlier.used)

    def blocks(self, each: Reservation) -> bool:
        if each.kind is Kind.HEAD and not self._enforced:
            # Where no order is enforced, a head only keeps its share from being backfilled.
            return self.tier.backfills and each is not self.own and each.tier < self.tier
        if each.starts_at > self._state.now and self._end() <= each.starts_at:
            return False
        # Whoever is behind its group's head is behind the turns that came before that, whatever their tiers.
        led_by = self._led_by if each.kind is Kind.TURN and each is not self.own else None
        if led_by and each.workload.group == self._request.group and each.workload.order < led_by:
            return True
        return each.blocks(self._request, self.rank, self.own)

    def blocks_on_node(self, each: Reservation) -> bool:
        """A nominee has a node of its own, and keeps off every other nominee's. A gang leaves all others their room.

        That is not so for a later one that waits for what is left over, since the room that is free now is not its own.
        """
        own = self.own
        has_only_leftovers = each.leftover_at > self._state.now and not (each.gang or each.awaited)
        if own and own.gang and own.rank < each.rank and has_only_leftovers:
            return False
        if own and own.kind.is_nomination and each.kind.is_nomination and (own.gang or each.node != own.node):
            return not own.gang or own.gang != each.gang
        return self.blocks(each)

    def exempt(self, candidates: Iterable[Reservation]) -> bool:
        """Take off the quota of those that do not block. Returns whether there were any."""
        before = len(self._exempt)
        for each in candidates:
            if each not in self._exempt and not self.blocks(each):
                self._exempt.add(each)
                self.quota.add(each.quota, -1)
        return len(self._exempt) > before

    def behind_in_group(self) -> Iterator[Reservation]:
        return self._table.turns_from(self._request.group, self._request.order, self.tier)

    def behind(self) -> list[Reservation]:
        """Every reservation that may not block, and some that do."""
        table, heads = self._table, list[Reservation]()
        if not self._enforced:
            heads = [each for each in table.heads.values() if not each.is_own_group_only]
        elif table.timed_heads and (end := self._end()) < math.inf:
            timed = map(table.heads.__getitem__, table.timed_heads)
            heads = [each for each in timed if end <= each.starts_at and not each.is_own_group_only]
        return [*self.behind_in_group(), *heads, *self._table.ranked_from(self.rank)]

    def less_than_all(self) -> UsageDelta:
        """How what they keep differs from the table's total, off the request's path too."""
        change = UsageDelta()
        for each in self._exempt:
            change.add(each.quota, -1)
        if self.head and self.head.is_own_group_only:
            change.add(self.head.quota)
        return change

    def needs_runtime(self, account: Account) -> bool:
        """Whether one of those ahead could not start if this account's runtime were used up."""
        count = self._table.needing_runtime.get(account, 0)
        count -= sum(account in each.needs.used for each in self._exempt if not each.tier.backfills)
        head = self.head
        return count > 0 or bool(head and not head.tier.backfills and account in head.needs.used)

    def in_pool(self) -> UsageDelta:
        """What they keep of the pool. Where that is just the nodes, a head keeps its own node and no more.

        A GPU that comes free on a node which the head cannot use would otherwise stand idle for it.
        """
        state, request = self._state, self._request
        if not (self._enforced and state.knows_nodes and state.stated_capacity is None and self._table.heads):
            return self.quota
        kept = UsageDelta()
        kept.add(self.quota)
        kept.add(self._table.for_heads.on_path(state.groups[request.group], request.charge), -1)
        for each in self._exempt:
            if each.kind is Kind.HEAD:
                kept.add(each.quota)
        if self.head and self.head.is_own_group_only:
            kept.add(self.head.quota, -1)
        return kept

    def reserved_in(self, account: Account) -> int:
        """What they keep of any account, where the request is outside the sharing and so has a path of one."""
        if account.name in (self._request.group, account.root.name):
            return self.quota.used.get(account, 0)
        return self._table.quota.used.get(account, 0) + self.quota.used.get(account, 0)

    def default_group_use(self) -> Amounts:
        """What those of the default group will take from the pool that the other groups share.

        With backfill that is of no account, since a smaller runtime stops no pod that has room.
        """
        reserved, request = self._table.quota.used, self._request
        backfills = self._state.options.backfill and not request.charge.non_preemptible
        if not reserved or backfills or request.group == DEFAULT:
            return {}
        return {
            resource: amount
            for resource, account in self._state.groups[DEFAULT].accounts.items()
            if account in reserved and (amount := reserved[account] + self.quota.used.get(account, 0))
        }

    def room_on(self, node: str, holds: bool = True, footprint: Footprint | None = None) -> Amounts:
        """What they keep on a node, and how many of them give there each mark that the request shuns.

        For a gang, `footprint` is that of the member in question.
        """
        kept: dict[str, int] = {}
        nodes, here = self._state.nodes, self._table.on_node.get(node, {})
        for each in here.values():
            if (holds or not each.is_held) and self.blocks_on_node(each):
                for resource, amount in each.room_on(node).items():
                    kept[resource] = kept.get(resource, 0) + amount
        for mark in (footprint or self._request.footprint).ties.shuns:
            domain = nodes.domain_of(node, mark.topology_key)
            kept[mark] = sum(
                (holds or not each.is_held) and self.blocks_on_node(each)
                for each in (here if domain == nodes.only(node) else self._table.tied).values()
                if mark in each.room.ties.gives and self._table.nodes_of(each) & domain
            )
        return kept

    def _end(self) -> float:
        """By when the request has gone again if it starts now."""
        return math.inf if self._is_claimant else round(self._state.now + self._request.time_limit, 3)


def reserved_earlier(state: QuotaState, request: Request) -> UsageDelta:
    """What is reserved on the request's path, but for itself and for its group's later turns."""
    table = state.reservations
    earlier = table.quota.on_path(state.groups[request.group], request.charge)
    for each in {table.by_uid.get(request.uid), *table.turns_from(request.group, request.order)}:
        if each and not each.is_own_group_only:
            earlier.add(each.quota, -1)
    return earlier
