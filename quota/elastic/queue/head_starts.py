"""How long a head has to wait in any case, so that pods which are stopped before then may use what is kept for it."""

from __future__ import annotations

import math
from bisect import bisect_right
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from itertools import islice
from typing import TypeVar, cast

from quota.elastic.admission.node_choice import pool_lacks
from quota.elastic.model.charge import Amounts, Footprint, remainder
from quota.elastic.model.lifetime import OVERRUN
from quota.elastic.model.order import Tier
from quota.elastic.model.pod import PodInfo
from quota.elastic.model.workload import GangWorkload, Workload
from quota.elastic.nodes.room import Room
from quota.elastic.sharing.account import Account
from quota.elastic.sharing.guarantee import is_served_first
from quota.elastic.sharing.limits import check_quota, over_capacity, over_max, over_runtime
from quota.elastic.sharing.usage_delta import UsageDelta
from quota.elastic.state.endings import Ending, has_deadline
from quota.elastic.state.quota_state import QuotaState
from quota.elastic.state.reservation import NOT_KNOWN, Reservation

K = TypeVar("K")
T = TypeVar("T")

_MOST_HEADS = 32
"""That let short pods pass at one time, since the start of each is checked whenever a pod ends."""
_ENDINGS_FOR_QUOTA = 512
"""How many of the pods that end first are looked at for the quota that a head lacks."""
_ENDINGS_FOR_ROOM = 256
"""The same for room on any node. If they leave it none, the very next end might, so it is expected by the last."""
_MEMBER_KINDS = 4
"""How many kinds of a gang's members are placed. Leaving some out can only make the start earlier."""


class HeadStarts:
    """Say an 8-GPU head waits for a node that has 4 free, and whose other pod is stopped in 3 hours.

    A 4-GPU pod that is stopped within 3 hours may then run there. But if another node is expected to come free in
    one hour, the head may start there, and needs its quota by then. So only pods of up to an hour pass it.
    """

    def __init__(self, state: QuotaState) -> None:
        self._state, self._endings = state, state.pods.endings
        self._drains: dict[str, tuple[int, Footprint, float]] = {}
        """By node: when it has room for a footprint, as of its last change."""

    def of(self, head: Reservation) -> float:
        """`NOT_KNOWN` unless pods that have deadlines hold all that it waits for."""
        state, timed = self._state, self._state.reservations.timed_heads
        if not (self._endings.with_deadline and state.options.queue):
            self._drains.clear()
            return NOT_KNOWN
        if len(timed) >= _MOST_HEADS and head.workload.group not in timed:
            return NOT_KNOWN
        start = self.drained_at(head) if head.node else self._has_quota_at(head.workload)
        if not state.now < start < math.inf or (
            head.node and state.evicts and self._could_claim(head.workload)
        ):
            return NOT_KNOWN
        return min(start, self._anywhere_at(head.workload.in_line))

    def lacks_only_what_short_pods_use(self, head: Reservation) -> bool:
        """Whether it has its quota back by the time for which it has let pods pass."""
        state, workload = self._state, head.workload
        if state.now >= head.latest_start + OVERRUN:
            return False
        group, gone = state.groups[workload.group], UsageDelta()
        is_alone = group.parent is group.root and not group.is_parent and state.needs_room(workload)
        for endings in self._in_reach(workload, is_alone):
            for _, uid in endings[: bisect_right(endings, head.latest_start + OVERRUN, key=_time)]:
                if has_deadline((info := state.pods.infos[uid]).pod):
                    gone.add(self._use(info), -1)
        if head.tier.backfills:
            return not over_max(group, workload.charge, gone)
        return check_quota(group, workload.charge, state.options, gone).fits and (
            head.tier is not Tier.WITHIN_MIN
            or is_served_first(group, workload.charge, state.options, gone.used)
        )

    def drained_at(self, head: Reservation) -> float:
        """When its nodes are expected to have room for it. Infinite unless deadlines see to that."""
        last = -math.inf if self._endings.with_deadline else math.inf
        for node in head.nodes:
            last = max(
                last, self._has_room_at(node, head.rooms[node] if head.rooms else head.workload.footprint)
            )
            if last == math.inf:
                break
        return last

    def _has_room_at(self, node: str, needs: Footprint) -> float:
        nodes, ends, known = self._state.nodes, self._endings.at, self._drains.get(node)
        if known is None or known[0] != nodes.changed_at(node) or known[1] is not needs:
            if len(self._drains) > len(nodes.nodes):
                self._drains.clear()
            endings = sorted(
                (ends[uid], uid) for info in nodes.pods_on(node) if (uid := info.pod.uid) in ends
            )
            time = self._freed_at(self._state.room.lack(node, needs), endings, _on_its_node)
            known = self._drains[node] = nodes.changed_at(node), needs, time
        return known[2]

    def _has_quota_at(self, workload: Workload) -> float:
        """By today's runtimes."""
        group, lack = self._state.groups[workload.group], self._quota_lack(workload)
        is_alone = not group.is_parent and all(account.name == group.name for account in lack)
        endings = sorted(each for some in self._in_reach(workload, is_alone) for each in some)
        return self._freed_at(lack, endings, lambda info: self._use(info).used)

    def _quota_lack(self, workload: Workload) -> dict[Account, int]:
        """A max that is passed hides any lower runtime, so it asks again as if the maxes were just met."""
        state, group = self._state, self._state.groups[workload.group]
        over = over_runtime(group, workload.charge, state.options, exact=True)
        if past_max := self._past_max(workload):
            met = UsageDelta()
            met.used.update({level: -excess for level, excess in past_max.items()})
            over += over_runtime(group, workload.charge, state.options, met, exact=True)
        if not state.needs_room(workload):
            over += [each for each in over_capacity(group, workload.charge) if each[0].capacity]
        lack: dict[Account, int] = {}
        for account, short in over:
            lack[account] = max(lack.get(account, 0), account.used + short.requested - short.limit)
        return lack

    def _past_max(self, workload: Workload) -> dict[Account, int]:
        return {
            level: excess
            for account, amount in self._state.groups[workload.group].charges(workload.charge)
            for level in account.lineage()
            if (excess := level.used + amount - level.max) > 0
        }

    def _in_reach(self, workload: Workload, is_alone: bool) -> list[list[Ending]]:
        """The first to end of its own group's pods and, unless only those matter, of the others."""
        own, infos = (
            self._endings.by_group.get(workload.group, [])[:_ENDINGS_FOR_QUOTA],
            self._state.pods.infos,
        )
        first = () if is_alone else self._endings.ordered[:_ENDINGS_FOR_QUOTA]
        return [own, [each for each in first if infos[each[1]].group != workload.group]]

    def _freed_at(
        self, lack: Mapping[K, int], endings: Iterable[Ending], frees: Callable[[PodInfo], Mapping[K, int]]
    ) -> float:
        """When these are expected to have freed enough. Infinite unless those with deadlines would by themselves."""
        expected, enforced, time = dict(lack), dict(lack), -math.inf
        for end, uid in endings if lack else ():
            freed = frees(info := self._state.pods.infos[uid])
            time = end if expected else time
            expected = remainder(expected, [freed])
            if has_deadline(info.pod) and not (enforced := remainder(enforced, [freed])):
                break
        return math.inf if enforced else time

    def _anywhere_at(self, workload: Workload) -> float:
        """The first end after which its maxes and some nodes may have room for it, whatever is reserved there."""
        state = self._state
        endings = self._memoised(
            (state.now,), lambda: list(islice(self._endings.coming(state.now), _ENDINGS_FOR_ROOM))
        )
        if not endings:
            return math.inf
        kinds = workload.kinds[:_MEMBER_KINDS] if isinstance(workload, GangWorkload) else [[workload]]
        time = endings[0][0]
        for alike in kinds if state.needs_room(workload) else ():
            member, count = alike[0], len(alike)
            key = state.now, member.pod.requests, member.footprint.ties, state.nodes.usable_by(member), count
            time = max(time, self._memoised(key, partial(self._placed_at, member, count, endings)))
        time = time if time == math.inf else max(time, self._within_limits_at(workload, endings))
        return min(time, endings[-1][0]) if len(endings) == _ENDINGS_FOR_ROOM else time

    def _placed_at(self, member: Workload, count: int, endings: list[Ending]) -> float:
        """When the nodes have places for so many alike pods."""
        nodes, size, usable = self._state.nodes, member.footprint, self._state.nodes.usable_by(member)
        room, places = Room(nodes), dict[str, int]()
        for node in nodes.names(self._state.room.nodes_for(size, usable)):
            places[node] = room.count(node, size)
            if (count := count - places[node]) <= 0:
                return -math.inf
        for end, uid in endings:
            info = self._state.pods.infos[uid]
            if nodes.only(node := info.pod.node_name) & usable:
                room.take(node, info.footprint, -1)
                had, places[node] = places.get(node, 0), room.count(node, size)
                if (count := count - places[node] + had) <= 0:
                    return end
        return math.inf

    def _within_limits_at(self, workload: Workload, endings: list[Ending]) -> float:
        """Its maxes, and the pool where it needs no node."""
        state, group = self._state, self._state.groups[workload.group]
        lack = self._past_max(workload)
        is_pooled, gone, time = not state.needs_room(workload), UsageDelta(), -math.inf
        is_alone = not (is_pooled or group.is_parent) and all(level.name == group.name for level in lack)
        ends = (each for each in endings if not is_alone or each[1] in group.pods)
        while lack or (is_pooled and pool_lacks(state, workload, gone)):
            if (ending := next(ends, None)) is None:
                return math.inf
            time, use = ending[0], self._use(state.pods.infos[ending[1]])
            lack = remainder(lack, [use.used])
            gone.add(use, -1)
        return time

    def _could_claim(self, workload: Workload) -> bool:
        """Whether reclaim might start it sooner. A pod that took its quota or its room could prevent that."""
        state, scales = self._state, self._state.options.scale_min
        charges = state.groups[workload.group].charges(workload.charge)
        by_guarantee = any(level.min_covers(n, scales) for account, n in charges for level in account.path)
        return any(
            name != workload.group
            for resource in workload.charge.amounts
            for name in self._memoised(
                (resource, by_guarantee), partial(self._two_borrowers, resource, by_guarantee)
            )
        )

    def _two_borrowers(self, resource: str, by_guarantee: bool) -> list[str]:
        """Groups that a claim could take from. Of two, one is not the claimant's own."""

        def borrows(account: Account) -> bool:
            if by_guarantee:
                return account.used > account.effective_min(self._state.options.scale_min)
            return not account.runtime_at_least(account.used)

        names = (
            group.name
            for group in self._state.tree
            if group.preemptible_priorities and group.shares and (by_guarantee or resource in group.max)
            if (account := group.accounts.get(resource)) and account.used
            if not account.path or borrows(account)
        )
        return list(islice(names, 2))

    def _memoised(self, key: tuple[object, ...], work_out: Callable[[], T]) -> T:
        """For all heads, until a total changes."""
        memo, key = self._state.memo, (HeadStarts, *key)
        if key not in memo:
            memo[key] = work_out()
        return cast("T", memo[key])

    def _use(self, info: PodInfo) -> UsageDelta:
        return UsageDelta.of(self._state.groups[info.group], info.charge)


def _time(ending: Ending) -> float:
    return ending[0]


def _on_its_node(info: PodInfo) -> Amounts:
    return {**info.footprint, **dict.fromkeys(info.ties.gives, 1)} if info.ties.gives else info.footprint
