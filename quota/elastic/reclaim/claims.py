"""When one group's pod may take the place of another group's. Reclaim and the preempt verb both ask here.

The *sides* of two pods are their groups, each with its ancestors below the one that they share.
"""

from __future__ import annotations

import enum
from collections.abc import Callable, Collection

from quota.elastic.model.charge import Charge
from quota.elastic.model.pod import PodInfo
from quota.elastic.model.ties import Mark
from quota.elastic.sharing.account import UNLIMITED, Account
from quota.elastic.sharing.guarantee import guaranteed_path
from quota.elastic.sharing.quota_info import QuotaInfo
from quota.elastic.sharing.usage_delta import UsageDelta
from quota.elastic.state.quota_state import QuotaState

Used = Callable[[Account], int]
"""What the pods that are staying use, the victim among them."""


class Right(enum.Enum):
    SHARE = enum.auto()
    """The victim's side is above its runtime."""
    GUARANTEE = enum.auto()
    """It is above its effective min, and the claimant's is not."""


class Claim:
    """What one waiting pod, which fits its runtime, may take.

    Say a and b each have a min of 4 GPUs, and 8 more GPUs stand idle on nodes that b cannot use. a runs 8 on b's nodes.
    That is within its runtime, so b has no share claim. But a is above its min and b is not: b has a guarantee claim.

    A pod is *guaranteed* a resource if any group on its side is within its effective min with it, and else *borrows*
    it. Each guarantee claim therefore brings some group nearer to its min, and takes from none that is within its own.

    A resource and its flavors are one resource here. The victim borrows it if it is above both its plain and its
    flavored min; or, against a claimant whose own min of that flavor covers it, above just the flavored one.
    """

    def __init__(self, state: QuotaState, group: QuotaInfo, charge: Charge, change: UsageDelta) -> None:
        """`change` is how the use on the claimant's path will have changed when it starts."""
        self._state, scales = state, state.options.scale_min
        self._scales = scales and state.doubts.may_scale_mins(state.now)
        """Whether a victim's min is the scaled one."""
        self._shared = {each.name for each in group.lineage()}
        self.guaranteed: dict[str, str] = {}
        """By resource: the nearest group whose effective min covers the claimant."""
        for account, amount in group.charges(charge) if not state.options.guarantee_usage else ():
            for level in account.path:
                if level.min_covers(change.used.get(level, 0) + amount, scales):
                    self.guaranteed[account.resource] = level.name
        depth = {each.name: at for at, each in enumerate(group.lineage())}
        for name, guarantor in list(self.guaranteed.items()) if group.has_flavors else ():
            plain = state.flavors.plain(name)
            self.guaranteed[plain] = min(
                self.guaranteed.get(plain, guarantor), guarantor, key=depth.__getitem__
            )
        self._charged = charge.amounts
        self._group, self._change = group, change
        self._guarantors = {
            account.resource: path[-1]
            for account, _ in (
                group.charges(charge) if state.options.half_life or group.is_over_budget else ()
            )
            if (path := guaranteed_path(group, account, charge, state.options, change.used))
        }
        """By resource: the nearest account whose guarantee keeps history and budgets off the claimant."""

    def right_to(
        self,
        victim: PodInfo,
        lacking: Collection[str],
        freed: Collection[str],
        used: Used,
        is_safe: Callable[[Account], bool],
        by_share: bool = True,
    ) -> Right | None:
        """`freed` are those of the resources that the claimant lacks which the victim has in the right place.

        `is_safe` tells whether the victim's use of a resource is non-preemptible and within min.
        """
        group = self._state.groups[victim.group]
        borrowed, kept = self.split(victim, used, is_safe)
        lacking, freed, plain = self.plain(lacking), self.plain(freed), self._state.flavors.plain
        for name in victim.charge.amounts if by_share else ():
            if plain(name) not in borrowed or plain(name) not in freed:
                continue
            if plain(name) != name and name not in self._charged:
                continue
            account = group.accounts[name]
            side = self.side(account) or account.path[-1:]
            is_above = side and not any(level.runtime_at_least(used(level)) for level in side)
            if is_above and not (self._state.options.half_life and self._rests_on_history(side, used)):
                return Right.SHARE
            if side and self._is_above_stated_share(account, side, used):
                return Right.SHARE
        mine = self.guaranteed_against(group)
        # Guaranteed use never makes way for borrowed use, or two pods could take a node from each other for ever.
        if any(resource in lacking and resource not in mine for resource in kept):
            return None
        # A pod that is guaranteed nothing also goes for what the claimant has no min of, such as the cpu beside a GPU.
        if any(resource in mine and (resource in freed or not kept) for resource in borrowed):
            return Right.GUARANTEE
        return None

    def _rests_on_history(self, side: tuple[Account, ...], used: Used) -> bool:
        """Whether the weights as they are written would give no share claim.

        History shifts by itself. If it could evict, two teams would take one GPU from each other for ever.
        """
        resource = side[0].resource
        if any(used(level) <= level.stated_runtimes({})[-1] for level in side):
            return True
        wanted = self._wanted(resource)
        return any(
            amount > level.stated_runtimes(dict.fromkeys(wanted, UNLIMITED))[-1]
            for level, amount in wanted.items()
            if level not in side[0].path
        )

    def _is_above_stated_share(self, account: Account, side: tuple[Account, ...], used: Used) -> bool:
        """Whether a guaranteed claimant would have a share claim, were it not for history and its spent budgets."""
        guarantor = self._guarantors.get(account.resource)
        if guarantor is None or guarantor in account.path:
            return False
        asks = self._wanted(account.resource) | dict.fromkeys(account.path, UNLIMITED)
        runtimes = dict(zip(account.path, account.stated_runtimes(asks), strict=True))
        return all(used(level) > runtimes[level] for level in side)

    def _wanted(self, resource: str) -> dict[Account, int]:
        """The use on the claimant's path once it has started."""
        own, amount = self._group.accounts.get(resource), self._charged.get(resource, 0)
        return {
            level: level.used + self._change.used.get(level, 0) + amount
            for level in (own.path if own else ())
        }

    def plain(self, resources: Collection[str]) -> Collection[str]:
        flavors = self._state.flavors
        if not flavors.by_name:
            return resources
        return {each if isinstance(each, Mark) else flavors.plain(each) for each in resources}

    def guaranteed_against(self, group: QuotaInfo) -> set[str]:
        """The resources that the claimant is guaranteed by a group which this one is not in."""
        theirs = {each.name for each in group.lineage()}
        return {resource for resource, name in self.guaranteed.items() if name not in theirs}

    def split(
        self, victim: PodInfo, used: Used, is_safe: Callable[[Account], bool]
    ) -> tuple[list[str], list[str]]:
        """The plain resources that the victim borrows, and those that it is guaranteed."""
        group, borrows = self._state.groups[victim.group], dict[str, bool]()
        for resource, amount in victim.charge.amounts.items():
            if amount:
                account = group.accounts[resource]
                borrows[resource] = group.shares and self.is_above_min(account, used) and not is_safe(account)
        for name in list(borrows) if self._state.flavors.by_name else ():
            if (plain := self._state.flavors.plain(name)) != name:
                outranks = name in self.guaranteed and name in self.guaranteed_against(group)
                borrows[plain] = borrows.pop(name) and (outranks or borrows.get(plain, True))
        return [each for each in borrows if borrows[each]], [each for each in borrows if not borrows[each]]

    def may_concern(
        self, group: QuotaInfo, resources: Collection[str], used: Used, by_guarantee: bool
    ) -> bool:
        """A quick test that is False only if no pod of the group can be taken for any of these resources."""
        return any(
            (account.path and not account.runtime_at_least(used(account)))
            or (
                by_guarantee
                and (account.resource in self.guaranteed or account.resource in self._guarantors)
                and account.used
                and self.is_above_min(account, used)
            )
            for account in filter(None, map(group.accounts.get, resources))
        )

    def is_above_min(self, account: Account, used: Used) -> bool:
        """Use of a resource that the group does not count is above a min of zero."""
        if account.name not in self._shared or not account.path:
            return all(used(level) > level.effective_min(self._scales) for level in self.side(account))
        # It is an ancestor of the claimant's group. Its own pods have what its children's mins leave of its own.
        children = [
            each
            for child in self._state.tree.children(account.name)
            if (each := child.accounts.get(account.resource)) and each.parent is account
        ]
        own_min = account.effective_min(self._scales) - sum(
            each.effective_min(self._scales) for each in children
        )
        return used(account) - sum(map(used, children)) > own_min

    def protected_min(self, level: Account) -> int:
        """Of one group on a victim's side: its effective min, or its full one while mins may not be scaled."""
        return level.effective_min(self._scales)

    def has_its_min(self, account: Account, used: Used) -> bool:
        """Whether the side uses at least its effective min. Amounts are integers, so one more unit is above it."""
        return self.is_above_min(account, lambda level: used(level) + (level in account.path))

    def side(self, account: Account) -> tuple[Account, ...]:
        """Of a victim, from its own group upwards."""
        return tuple([level for level in reversed(account.path) if level.name not in self._shared])
