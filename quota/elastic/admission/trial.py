"""The only way to ask "what if": edit the state, ask the real rules, and undo the edits."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeVar

from quota.elastic.model.charge import Charge
from quota.elastic.model.pod import PodInfo
from quota.elastic.model.spec import QuotaSpec
from quota.elastic.sharing.quota_info import QuotaInfo
from quota.elastic.state.quota_state import QuotaState
from quota.steps import Steps

T = TypeVar("T")


class Trial:
    """A context manager. Nothing inside it may pause, or other calls would see the edits.

        with Trial(state) as trial:
            trial.remove_pod(victim)
            fits = check_quota(...).fits

    The admission pass runs inside only after `let_queue_see`. The turns that it then gives are undone too.
    """

    __slots__ = ("_groups", "_hidden_edits", "_state", "_undo", "_version")

    def __init__(self, state: QuotaState) -> None:
        self._state, self._version, self._hidden_edits = state, state.version, state.hidden_edits
        self._undo: list[Callable[[], object]] = []
        self._groups: set[str] = set()

    def __enter__(self) -> Trial:
        self._state.hidden_edits = True
        return self

    def __exit__(self, *_: object) -> None:
        state = self._state
        state.hidden_edits = True
        while self._undo:
            self._undo.pop()()
        state.version, state.hidden_edits = self._version, self._hidden_edits
        state.memo.clear()

    def add_demand(self, group: QuotaInfo, charge: Charge, times: int = 1) -> None:
        self._open_accounts(group, charge)
        self._count(group, group.add_demand, charge, times)

    def add_use(self, group: QuotaInfo, charge: Charge, times: int = 1) -> None:
        self._open_accounts(group, charge)
        self._count(group, group.add_use, charge, times)

    def count_as_demand(self, info: PodInfo) -> None:
        """Give a pod that is no demand the runtime that it would have if it were. This is on the hot path."""
        group = self._state.groups[info.group]
        accounts = group.accounts
        for resource, amount in () if info.is_demand else info.charge.amounts.items():
            if (account := accounts.get(resource)) and not account.is_underserved():
                account.add_demand(amount)
                self._undo.append(partial(account.add_demand, -amount))
                self._state.memo.clear()
        if group.is_over_budget:
            self._follow_budget(group)

    def add_pod(self, info: PodInfo) -> None:
        """Add a pod that is not known, with all that follows: it may be demand, and join the queue."""
        self._open_accounts(self._state.groups[info.group], info.charge)
        self._state.pods.add(info)
        self._undo.append(partial(self._state.pods.remove, info))

    def remove_pod(self, info: PodInfo) -> None:
        """Take a known pod's use and demand off its group."""
        group = self._state.groups[info.group]
        if info.is_assigned:
            self.add_use(group, info.charge, -1)
        if info.is_demand:
            self.add_demand(group, info.charge, -1)

    def add_capacity(self, root: QuotaInfo, resource: str, amount: int) -> None:
        pool = root.account(resource)
        self._set(pool, "capacity", pool.capacity + amount)

    def raise_max(self, group: QuotaInfo, resource: str, amount: int) -> None:
        """Of a group outside the sharing, which has no spec to edit."""
        account = group.account(resource)
        self._undo.append(partial(account.set_max, account.max))
        account.set_max(amount)
        self._state.memo.clear()

    def switch_backfill_on(self) -> None:
        self._set(self._state, "options", replace(self._state.options, backfill=True))

    def put_specs(self, specs: Sequence[QuotaSpec], recounted: Sequence[PodInfo]) -> None:
        """Change the limits of groups. `recounted` are the waiting pods that this may turn into demand."""
        tree, pods = self._state.tree, self._state.pods
        self._undo.append(partial(pods.recount_demand, recounted))
        for spec in specs:
            group = tree.groups[spec.name]
            for each in (group, *tree.descendants(spec.name)):
                self._undo.append(partial(setattr, each, "revision", each.revision))
            self._undo.append(partial(tree.put, group.spec))
            tree.put(spec)
            if group.is_over_budget:
                self._follow_budget(group)
        self._state.memo.clear()
        pods.recount_demand(recounted)

    def let_queue_see(self) -> None:
        """Call it after the last edit."""
        state, names = self._state, tuple(self._groups)
        state.reservations.checkpoint()
        self._undo[:0] = [partial(state.note_groups, names), state.reservations.roll_back]
        state.note_groups(names)
        state.hidden_edits = self._hidden_edits

    def _count(
        self, group: QuotaInfo, count: Callable[[Charge, int], None], charge: Charge, times: int
    ) -> None:
        count(charge, times)
        self._undo.append(partial(count, charge, -times))
        self._groups.add(group.name)
        self._state.memo.clear()
        if group.is_over_budget:
            self._follow_budget(group)

    def _follow_budget(self, group: QuotaInfo) -> None:
        spending = self._state.over_time.spending
        self._undo.insert(0, partial(spending.cap, group))
        spending.cap(group)
        self._state.memo.clear()

    def _set(self, target: object, field: str, value: object) -> None:
        self._undo.append(partial(setattr, target, field, getattr(target, field)))
        setattr(target, field, value)
        self._state.memo.clear()

    def _open_accounts(self, group: QuotaInfo, charge: Charge) -> None:
        if missing := [resource for resource in charge.amounts if resource not in group.accounts]:
            self._undo.append(partial(group.close_accounts, missing))
            for resource in missing:
                group.account(resource)


def as_if_added(state: QuotaState, info: PodInfo, steps: Steps[T]) -> Steps[T | None]:
    """Run long work on a pod that is not known, with a trial for each step. None if the real pod comes meanwhile."""
    while info.pod.uid not in state.pods.infos:
        info.group, _ = state.membership.resolve(info.pod.quota, info.pod.namespace)
        with Trial(state) as trial:
            trial.add_pod(info)
            try:
                next(steps)
            except StopIteration as stop:
                result: T = stop.value
                return result
        yield
    return None
