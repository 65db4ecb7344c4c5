"""A group's figures for the page, the metrics and the status, at a small part of the cost of whole summaries."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple, cast

from quota.elastic.model.flavor import Flavors
from quota.elastic.model.options import Options
from quota.elastic.model.spec import resources_named
from quota.elastic.model.views import GroupView
from quota.elastic.sharing.account import UNLIMITED, Account
from quota.elastic.sharing.quota_info import QuotaInfo


class Figures(NamedTuple):
    """One resource of one group, in the engine's units. None where the group has no such limit."""

    resource: str
    min: int | None
    effective_min: int | None
    max: int | None
    """Of a root, the capacity."""
    request: int
    runtime: int | None
    """Of a root, the pool."""
    used: int


def capacity_of(pool: Account) -> int | None:
    """Of a root's account. None for a resource that no node lists, which only maxes limit."""
    return None if pool.capacity == UNLIMITED else pool.capacity


def uncounted_use(group: QuotaInfo) -> dict[str, int]:
    """What the group's own pods use of the resources that it does not count. No other total has this in it."""
    accounts = group.accounts.values() if group.shares else ()
    return {account.resource: account.used for account in accounts if account.used and not account.parent}


def is_shown(flavors: Flavors, group: QuotaInfo, account: Account) -> bool:
    """False for a flavor that the group neither names nor uses, and that no max above it names."""
    resource = account.resource
    if account.request or account.used or flavors.plain(resource) == resource:
        return True
    if group.parent is None:
        return account.capacity != UNLIMITED
    return resource in group.stated_max or resource in group.min or resource in resources_named(group.spec)


class FigureReader:
    """One pass over the groups, with pauses.

    A parent's runtime is read once, and it is that which its children divide. Where mins are scaled, each new
    total costs a pass over all the siblings, and a busy cluster would have a new one after every pause.
    """

    def __init__(self, options: Options, flavors: Flavors) -> None:
        self._scales, self._flavors = options.scale_min, flavors
        self._runtimes: dict[Account, int] = {}

    def figures(self, view: GroupView) -> Iterator[Figures]:
        """The resources that count in the group."""
        group = cast("QuotaInfo", view)
        for resource, account in group.accounts.items():
            if not is_shown(self._flavors, group, account):
                continue
            request, used = account.request, account.used
            ceiling = None if account.max == UNLIMITED else account.max
            if account.path:
                guarantee = account.min and account.effective_min(self._scales)
                yield Figures(
                    resource, account.min, guarantee, ceiling, request, self._runtime(account), used
                )
            elif group.parent is None:
                if account.capacity or request or used:
                    capacity = capacity_of(account)
                    pool = None if capacity is None else self._runtime(account)
                    yield Figures(resource, None, None, capacity, request, pool, used)
            elif not group.shares and (request or used or ceiling is not None):
                yield Figures(resource, None, None, ceiling, request, ceiling, used)

    def _runtime(self, account: Account) -> int:
        runtime = self._runtimes.get(account)
        if runtime is None:
            parent = account.parent
            runtime = (
                parent.calculator.runtime(account, self._runtime(parent)) if parent else account.runtime()
            )
            self._runtimes[account] = runtime
        return runtime
