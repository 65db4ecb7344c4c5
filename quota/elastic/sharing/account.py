"""One group's totals for one resource. Resources never meet, so each has its own tree of accounts."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from quota.elastic.model.options import Options, schedules
from quota.elastic.sharing.borrowers import NOT_SHORT, Child
from quota.elastic.sharing.calculator import RuntimeQuotaCalculator
from quota.elastic.sharing.stated_shares import CalculatorWithHistory
from quota.elastic.sharing.unlent import UnlentMins

UNLIMITED = 1 << 1024
"""Above any sum of quantities."""
FULL_FAVOUR = 1024
"""With a half-life, weights are multiplied by up to this, so that a weight of 1 can be lowered too."""


class Account:
    """Amounts are millicores for cpu and whole units otherwise, and take in all linked descendants.

    An account with no parent is a root, or is for a resource that its group's max does not name. The latter
    still counts the group's own pods, so that naming the resource later needs no recount.
    """

    __slots__ = (
        "_cap",
        "_guarantee_usage",
        "_has_history",
        "_keeps_mins",
        "_least_request",
        "_most_request",
        "_scale_min",
        "allocated",
        "calculator",
        "capacity",
        "capped_request",
        "child_request",
        "children",
        "fair_part",
        "favour",
        "guaranteed",
        "history",
        "is_just_nodes",
        "is_spent",
        "max",
        "min",
        "name",
        "non_preemptible_request",
        "non_preemptible_used",
        "parent",
        "path",
        "plain",
        "resource",
        "root",
        "short_from",
        "stated_weight",
        "unlent_mins",
        "unshared_used",
        "used",
        "weight",
    )

    calculator: RuntimeQuotaCalculator
    """Divides this account's runtime. Made when the first child is linked, as most accounts are leaves."""

    def __init__(self, name: str, resource: str, options: Options) -> None:
        self.name, self.resource = name, resource
        self._guarantee_usage = options.guarantee_usage
        # Guaranteed usage is never below the unscaled min, so scaling would change nothing.
        self._scale_min = options.scale_min and not options.guarantee_usage
        self._keeps_mins, self._has_history = schedules(options), bool(options.half_life)
        self.parent: Account | None = None
        self.plain: Account | None = None
        """Of a flavored resource that takes part in sharing: the same group's account for the plain one."""
        self.children = 0
        """How many accounts are linked to this one."""
        self.root = self
        self.path: tuple[Account, ...] = ()
        """From the top-level group down to this one. Empty where the account takes no part in sharing."""
        self.min = self.weight = self._least_request = 0
        self.max = self._cap = self._most_request = UNLIMITED
        self.stated_weight, self.favour = 0, FULL_FAVOUR if options.half_life else 1
        """`weight` is their product. The favour falls from `FULL_FAVOUR` as the group's history grows."""
        self.history = self.fair_part = 0.0
        """With a half-life: see `Fairness`. `fair_part` is the part of the pool that its weight stands for."""
        self.is_spent = False
        """Whether the group's budget for the resource is."""
        self.child_request = 0
        """What the group's own pods ask for, waiting or not, plus each child's `capped_request`."""
        self.capped_request = 0
        """The request, capped at max: all that the parent sees of this group's demand."""
        self.short_from = NOT_SHORT
        self.used = 0
        """What held and bound pods ask for."""
        self.non_preemptible_request = self.non_preemptible_used = 0
        self.allocated = 0
        """Where usage is guaranteed: the use of the group's own pods, plus each child's `guaranteed`."""
        self.guaranteed = 0
        """Where usage is guaranteed: the larger of `allocated` and min."""
        self.capacity = 0
        """Of a root: all that the tree has."""
        self.is_just_nodes = False
        """Of a flavor's root: its capacity is that of its nodes, so a pod that has room is within it."""
        self.unshared_used = 0
        """Of a root: the use of the groups outside the sharing, which comes off the pool."""
        self.unlent_mins: UnlentMins | None = None
        """Of a root, while some group does not lend all of its min."""

    @property
    def request(self) -> int:
        """The child request; at least the part of its min that the group does not lend."""
        return max(self.child_request, self._least_request)

    @property
    def unlent(self) -> int:
        """The part of its min that the group keeps, asked for or not."""
        return self._least_request

    @property
    def is_empty(self) -> bool:
        return not (self.child_request or self.used or self.children or self.capacity)

    @property
    def has_own_max(self) -> bool:
        """False for a flavored resource whose max is just the plain one's."""
        return self.plain is None or self.max < self.plain.max

    @property
    def is_divided(self) -> bool:
        """Whether any account shares this one's runtime."""
        return hasattr(self, "calculator") and self.calculator.has_children

    def runtime(self, less: int = 0) -> int:
        """The group's share now, or of a pool that is `less` smaller; for a root, the pool."""
        above = self.root
        total = max(0, above.capacity - above.unshared_used - less)
        for account in self.path:
            total, above = above.calculator.runtime(account, total), account
        return total

    def stated_runtimes(self, asks: Mapping[Account, int], less: int = 0) -> list[int]:
        """Of each account on the path: its runtime with no history, if some accounts asked for at least so much."""
        above, total, runtimes = self.root, self.root.runtime(less), []
        for account in self.path:
            here: dict[Child, int] = {
                each: min(least, each.max, total) for each, least in asks.items() if each.parent is above
            }
            total, above = above.calculator.stated_share(account, total, here), account
            runtimes.append(min(total, account.max))
        return runtimes

    def runtime_at_least(self, amount: int, less: int = 0) -> bool:
        """Whether `amount <= runtime(less)`, which bounds can mostly tell at less cost."""
        above = self.root
        low = high = max(0, above.capacity - above.unshared_used - less)
        for account in self.path:
            low, high = above.calculator.bounds(account, low, high)
            above = account
        return amount <= low or (amount <= high and amount <= self.runtime(less))

    def is_underserved(self) -> bool:
        """Whether the group and each ancestor surely get less than they ask for, so that asking more moves nothing."""
        above = self.root
        low = high = above.capacity - above.unshared_used if above.capacity > above.unshared_used else 0
        for account in self.path:
            low, high = above.calculator.bounds(account, low, high)
            if high >= account.capped_request:
                return False
            above = account
        return True

    def scaled_min(self, scale: bool) -> int:
        """The min, less its part of what the parent's runtime lacks to cover all its children's."""
        return self._part_of(self.parent.runtime()) if scale and self.parent and self.path else self.min

    def effective_min(self, scale: bool) -> int:
        """The min, scaled from the top only where the pool cannot cover the mins. Demand plays no part in it.

        With a pool of 12 and top-level mins of 12 and 4, those become 9 and 3. Two children of the first, with
        mins of 6 each, get 4 each.
        """
        if not scale:
            return self.min
        total = self.root.runtime()
        for account in self.path:
            total = account._part_of(total)
        return total if self.path else 0

    def scaled_unlent(self, scale: bool) -> int:
        """What is left of `unlent` where the pool cannot cover the mins."""
        return min(self._least_request, self.effective_min(scale))

    def is_kept_below(self, ancestor: Account, amount: int, more: Mapping[Account, int]) -> bool:
        """Whether this much more use fits an ancestor's max, and is within a min below that which is not lent.

        The ancestor's runtime does not hold it back then: what has used that up was borrowed.
        """
        if not self._keeps_mins or ancestor.used + more.get(ancestor, 0) + amount > ancestor.max:
            return False
        return any(
            level.used + more.get(level, 0) + amount <= level.scaled_unlent(True)
            for level in self.path[len(ancestor.path) :]
        )

    def min_covers(self, more: int, scale: bool) -> bool:
        """Whether this much more use is *guaranteed*: within the effective min."""
        wanted = self.used + more
        return wanted <= self.min and wanted <= self.effective_min(scale)

    def _part_of(self, total: int) -> int:
        mins = self.parent.calculator.mins if self.parent else 0
        return self.min * total // mins if total < mins else self.min

    def lineage(self) -> Iterator[Account]:
        """This account, then each ancestor up to the root."""
        account: Account | None = self
        while account is not None:
            yield account
            account = account.parent

    def add_demand(self, amount: int) -> None:
        account = self
        while True:
            account.child_request = request = account.child_request + amount
            parent = account.parent
            if parent is None:
                return
            if request < account._least_request:
                request = account._least_request
            elif request > account._most_request:
                request = account._most_request
            amount = request - account.capped_request
            if not amount:
                return
            if account.path:
                parent.calculator.set_request(account, request)
            else:
                account.capped_request = request
            account = parent

    def add_use(self, amount: int) -> None:
        self.used += amount
        account = self.parent
        if account is not None and not self.path:
            account.unshared_used += amount
        while account is not None:
            account.used += amount
            account = account.parent
        if self._guarantee_usage:
            self._add_allocated(amount)
        if self.root.unlent_mins and self.path:
            self.root.unlent_mins.changed.add(self)

    def set_max(self, amount: int) -> None:
        """Of an account outside the sharing."""
        self.max = self._most_request = amount
        self.add_demand(0)

    def cap_request(self, cap: int) -> bool:
        """Hide any demand above this from the parent. Returns whether that changed what the parent sees."""
        if cap == self._cap:
            return False
        before, self._cap = self.capped_request, cap
        self._most_request = min(self.max, max(cap, self._least_request))
        self.add_demand(0)
        return before != self.capped_request

    def set_favour(self, favour: int) -> bool:
        """Returns whether it changed."""
        if favour == self.favour or not (self.parent and self.path):
            return False
        self.parent.calculator.remove(self)
        self.favour, self.weight = favour, self.stated_weight * favour
        self.parent.calculator.add(self)
        return True

    def add_non_preemptible(self, request: int, used: int) -> None:
        for account in self.lineage():
            account.non_preemptible_request += request
            account.non_preemptible_used += used

    def link(
        self,
        parent: Account,
        min_: int,
        max_: int,
        weight: int | None,
        lends: bool = True,
        lending_limit: int = UNLIMITED,
    ) -> None:
        """Join a parent. With no weight the account stays outside the sharing, and takes from the pool."""
        self.parent, self.root = parent, parent.root
        parent.children += 1
        self.min, self.max = min_, max_
        self._least_request = max(0, min_ - lending_limit) if lends and not self._guarantee_usage else min_
        self._most_request = min(max_, max(self._cap, self._least_request))
        self.capped_request = min(self.request, self._most_request)
        if weight is not None:
            self.stated_weight, self.weight, self.path = weight, weight * self.favour, (*parent.path, self)
            self.guaranteed = max(self.allocated, min_) if self._guarantee_usage else 0
            if not hasattr(parent, "calculator"):
                kind = CalculatorWithHistory if self._has_history else RuntimeQuotaCalculator
                parent.calculator = kind(self._scale_min, self._keeps_mins)
            parent.calculator.add(self)
            self._note_unlent(is_linked=True)
        self._pass_up(parent, 1)

    def unlink(self) -> None:
        if self.parent is None:
            return
        self._pass_up(self.parent, -1)
        self.parent.children -= 1
        if self.path:
            self.parent.calculator.remove(self)
            self._note_unlent(is_linked=False)
        self.parent, self.root, self.path, self.plain = None, self, (), None
        self.min = self.weight = self._least_request = self.capped_request = self.guaranteed = 0
        self.max, self._most_request, self.stated_weight = UNLIMITED, UNLIMITED, 0

    def _note_unlent(self, is_linked: bool) -> None:
        root = self.root
        if self._least_request or root.unlent_mins:
            mins = root.unlent_mins or UnlentMins(root)
            (mins.keepers.add if is_linked and self._least_request else mins.keepers.discard)(self)
            mins.forget()
            root.unlent_mins = mins if mins.keepers else None

    def _pass_up(self, parent: Account, sign: int) -> None:
        parent.add_demand(sign * self.capped_request)
        parent.add_non_preemptible(sign * self.non_preemptible_request, sign * self.non_preemptible_used)
        parent._add_allocated(sign * self.guaranteed)
        for account in parent.lineage():
            account.used += sign * self.used
        if not self.path:
            parent.unshared_used += sign * self.used

    def _add_allocated(self, amount: int) -> None:
        account = self
        while amount:
            account.allocated += amount
            if account.parent is None or not account.path:
                return
            amount = max(account.allocated, account.min) - account.guaranteed
            account.guaranteed += amount
            account.parent.calculator.changed.add(account)
            account = account.parent
