"""One group: its spec, its place in the tree, its pods and an account per resource."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator

from quota.elastic.model.charge import Amounts, Charge, add_amounts
from quota.elastic.model.decision import Decision, Reason
from quota.elastic.model.flavor import Flavors
from quota.elastic.model.options import Options
from quota.elastic.model.pod import PodInfo
from quota.elastic.model.spec import QuotaSpec
from quota.elastic.sharing.account import UNLIMITED, Account
from quota.elastic.sharing.terms import stated_maxes, terms_of


class QuotaInfo:
    __slots__ = (
        "_offered",
        "_options",
        "accounts",
        "children",
        "daemon_use",
        "fits",
        "flavored_mins",
        "has_flavors",
        "is_over_budget",
        "last_runtime",
        "max",
        "min",
        "name",
        "parent",
        "placement_error",
        "pods",
        "preemptible_priorities",
        "revision",
        "runtime_version",
        "service_use",
        "shares",
        "spec",
        "spec_error",
        "stated_max",
        "tree",
    )

    def __init__(self, spec: QuotaSpec, options: Options) -> None:
        self.name, self.spec, self._options = spec.name, spec, options
        self.parent: QuotaInfo | None = None
        self.children = 0
        """How many groups have their place under this one."""
        self.tree = spec.tree
        self.shares = False
        """False for the built-in groups and those with a `placement_error`: what they use comes off the pool."""
        self.spec_error = ""
        """What the caller found wrong with the group's object."""
        self.placement_error = ""
        """Why the group cannot be placed: its spec_error, or its ancestors'."""
        self.max: dict[str, int] = {}
        """For a group that shares, it has all the resources that count: those of `stated_max`, and their flavors."""
        self.stated_max: dict[str, int] = {}
        """The spec's max on top of the parent's."""
        self.min = spec.min
        """The spec's, with the plain mins that its flavored ones imply."""
        self.has_flavors = False
        self.is_over_budget = False
        """Whether it or an ancestor has spent a budget."""
        self.flavored_mins: dict[str, list[Account]] = {}
        """By plain resource: the accounts of its flavors that have a min."""
        self.accounts: dict[str, Account] = {}
        """For each resource of `max`, and for any other only while something is counted in it."""
        self._offered: set[str] = set()
        """Of a root: the resources that its tree's capacity names."""
        self.pods: dict[str, PodInfo] = {}
        self.preemptible_priorities: dict[int, int] = {}
        """How many of its bound pods that one of its own could displace have each priority."""
        self.daemon_use: dict[str, int] = {}
        self.service_use: dict[str, int] = {}
        """What its bound DaemonSet and static pods use; and what those and its services do."""
        self.fits = Decision(True, Reason.FITS, self.name)
        self.revision = 0
        """Goes up whenever the group is placed anew: its spec, or what it inherits, has changed."""
        self.runtime_version = 0
        self.last_runtime: dict[str, int] = {}

    def account(self, resource: str) -> Account:
        account = self.accounts.get(resource)
        if account is None:
            account = self.accounts[resource] = Account(self.name, resource, self._options)
            if self.parent is not None and not self.shares:
                account.link(self.parent.account(resource), 0, self.max.get(resource, UNLIMITED), None)
        return account

    def close_accounts(self, resources: Iterable[str]) -> None:
        """Those of these that are empty and that no limit names, and the root's that this leaves so."""
        accounts = self.accounts
        if len(accounts) == len(self.max):
            return
        for resource in resources:
            if resource in self.max or resource in self._offered:
                continue
            if (account := accounts.get(resource)) and account.is_empty:
                del accounts[resource]
                if account.parent is not None:
                    account.unlink()
                    self.root.close_accounts((resource,))

    def set_capacity(self, capacity: Amounts, only: Collection[str] | None = None) -> None:
        """Of a root: all of it, or that of some resources."""
        resources = {*capacity, *self.accounts} if only is None else only
        for resource in resources:
            if resource in capacity:
                amount = max(0, capacity[resource])
                self._offered.add(resource)
                self.account(resource).capacity = UNLIMITED if amount > UNLIMITED // 2 else amount
            elif resource in self._offered:
                self._offered.remove(resource)
                self.accounts[resource].capacity = 0
        self.close_accounts(resources)

    def lineage(self) -> Iterator[QuotaInfo]:
        """This group, then each ancestor below the root."""
        group = self
        while group.parent is not None:
            yield group
            group = group.parent

    @property
    def root(self) -> QuotaInfo:
        return self if self.parent is None else self.parent.root

    @property
    def is_parent(self) -> bool:
        return self.spec.is_parent or self.children > 0

    @property
    def reserve_after(self) -> float:
        """Its own, else the nearest ancestor's, else that of the options."""
        if self.spec.reserve_after is not None:
            return self.spec.reserve_after
        return self.parent.reserve_after if self.parent else self._options.reserve_after

    @property
    def min_runtime(self) -> float:
        """Its own, else the nearest ancestor's."""
        if self.spec.min_runtime is not None:
            return self.spec.min_runtime
        return self.parent.min_runtime if self.parent else 0.0

    def charges(self, charge: Charge) -> list[tuple[Account, int]]:
        """The part of a charge that counts here, by account."""
        return [
            (account, amount)
            for resource, amount in charge.amounts.items()
            if amount and (account := self.accounts.get(resource)) and account.parent
        ]

    def add_demand(self, charge: Charge, times: int) -> None:
        accounts = self.accounts
        for resource, amount in charge.amounts.items():
            (accounts.get(resource) or self.account(resource)).add_demand(times * amount)
        if charge.non_preemptible:
            for resource, amount in charge.amounts.items():
                accounts[resource].add_non_preemptible(times * amount, 0)

    def add_use(self, charge: Charge, times: int) -> None:
        accounts = self.accounts
        for resource, amount in charge.amounts.items():
            (accounts.get(resource) or self.account(resource)).add_use(times * amount)
        if charge.non_preemptible:
            for resource, amount in charge.amounts.items():
                accounts[resource].add_non_preemptible(0, times * amount)

    def add_bound(self, info: PodInfo, times: int) -> None:
        """Beside its demand and use, count what kind of pod it is."""
        pod, counts = info.pod, self.preemptible_priorities
        if not (pod.evictable and pod.ends_by_itself):
            add_amounts(self.service_use, info.charge.amounts, times)
        if not pod.evictable:
            add_amounts(self.daemon_use, info.charge.amounts, times)
        elif not pod.non_preemptible:
            if count := counts.get(pod.priority, 0) + times:
                counts[pod.priority] = count
            else:
                del counts[pod.priority]

    def join_sharing(self, parent: QuotaInfo, flavors: Flavors) -> None:
        """Take a place under `parent`. Of a spec that breaks a rule, whatever can be computed is."""
        spec = self.spec
        self.parent, self.tree, self.shares, self.placement_error = parent, parent.tree, True, ""
        self.stated_max, self.min = stated_maxes(spec, parent.stated_max), flavors.with_plain_totals(spec.min)
        terms = terms_of(spec, self.stated_max, flavors)
        self.max = {resource: each.max for resource, each in terms.items()}
        for resource, each in terms.items():
            above = (parent if resource in parent.max else parent.root).account(resource)
            self.account(resource).link(
                above, each.min, each.max, each.weight, spec.allow_lent_resource, each.lending_limit
            )
        for name in terms if flavors.by_name else ():
            if (resource := flavors.plain(name)) != name:
                self.has_flavors, self.accounts[name].plain = True, self.accounts[resource]
                if terms[name].min:
                    self.flavored_mins.setdefault(resource, []).append(self.accounts[name])
        self._settle_under(parent)

    def stand_apart(self, root: QuotaInfo, problem: str = "") -> None:
        """Take a place under the root, outside the sharing."""
        self.parent, self.tree, self.shares, self.placement_error = root, root.tree, False, problem
        self.max = self.stated_max = {} if problem else dict(self.spec.max.amounts)
        self.min = self.spec.min
        for resource, account in self.accounts.items():
            account.link(root.account(resource), 0, self.max.get(resource, UNLIMITED), None)
        for resource in self.max:
            self.account(resource)
        self._settle_under(root)

    def leave(self) -> None:
        for account in self.accounts.values():
            account.unlink()
        if self.parent is not None:
            self.parent.children -= 1
        self.parent, self.has_flavors, self.flavored_mins = None, False, {}
        self.revision += 1

    def _settle_under(self, parent: QuotaInfo) -> None:
        parent.children += 1
        self.close_accounts(list(self.accounts))
