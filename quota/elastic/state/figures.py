"""A group's figures for the page, the metrics and the status, at a small part of the cost of whole summaries."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple, cast

from quota.elastic.model.views import GroupView
from quota.elastic.sharing.account import UNLIMITED, Account
from quota.elastic.sharing.quota_info import QuotaInfo


class Figures(NamedTuple):
    """One resource of one group, in the engine's units. None where the group has no such limit."""

    resource: str
    min: int | None
    max: int | None
    """Of a root, the capacity."""
    request: int
    runtime: int | None
    """Of a root, the pool."""
    used: int


class FigureReader:
    """One pass over the groups, with pauses.

    A parent's runtime is read once, and it is that which its children divide. Where mins are scaled, each new
    total costs a pass over all the siblings, and a busy cluster would have a new one after every pause.
    """

    def __init__(self) -> None:
        self._runtimes: dict[Account, int] = {}

    def figures(self, view: GroupView) -> Iterator[Figures]:
        """The resources that count in the group. Accounts outlive the pods that made them; those are left out."""
        group = cast("QuotaInfo", view)
        for resource, account in group.accounts.items():
            request, used = account.request, account.used
            ceiling = None if account.max == UNLIMITED else account.max
            if account.path:
                yield Figures(resource, account.min, ceiling, request, self._runtime(account), used)
            elif group.parent is None:
                if account.capacity or request or used:
                    yield Figures(resource, None, account.capacity, request, self._runtime(account), used)
            elif not group.shares and (request or used or ceiling is not None):
                yield Figures(resource, None, ceiling, request, ceiling, used)

    def _runtime(self, account: Account) -> int:
        runtime = self._runtimes.get(account)
        if runtime is None:
            parent = account.parent
            runtime = (
                parent.calculator.runtime(account, self._runtime(parent)) if parent else account.runtime()
            )
            self._runtimes[account] = runtime
        return runtime
