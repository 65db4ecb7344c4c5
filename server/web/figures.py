"""What the page and the metrics read from the books, at a small part of the cost of whole summaries."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from quota.elastic.model.pod import PodInfo
from quota.elastic.sharing.account import UNLIMITED, Account
from quota.elastic.sharing.quota_info import QuotaInfo
from quota.elastic.state.quota_state import QuotaState
from quota.steps import Steps, in_slices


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


class Reading:
    """One pass over the groups, with pauses.

    A parent's runtime is read once, and it is that which its children divide. Where mins are scaled, each new
    total costs a pass over all the siblings, and a busy cluster would have a new one after every pause.
    """

    def __init__(self) -> None:
        self._runtimes: dict[Account, int] = {}

    def figures(self, group: QuotaInfo) -> Iterator[Figures]:
        """The resources that count in the group. Accounts outlive the pods that made them; those are left out."""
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


def roots(books: QuotaState) -> list[QuotaInfo]:
    """The default tree's root, then those of the named trees that still have a group."""
    trees = {"", *(group.tree for group in books.tree)}
    return [root for tree, root in sorted(books.tree.roots.items()) if tree in trees]


def waiting_pods(books: QuotaState) -> Steps[list[PodInfo]]:
    """The pods that a scheduler is trying to place, whether it is quota that stops them or not."""
    waiting: list[PodInfo] = []
    for infos in in_slices(list(books.pods.pending.values())):
        yield
        waiting += [info for info in infos if info.pod.schedulable and info.pod.terminates_at is None]
    return waiting


def count_by_group(infos: Sequence[PodInfo]) -> Steps[Counter[str]]:
    counts = Counter[str]()
    for some in in_slices(infos):
        yield
        counts.update([info.group for info in some])
    return counts
