"""Would the pod fit if...? Each trial edits the books, asks the real rules, and undoes the edit before it returns."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace

from quota.elastic.explain.findings import Action, Step
from quota.elastic.model.pod import PodInfo, QuotaPod
from quota.elastic.sharing.quota_info import QuotaInfo
from quota.elastic.state.quota_state import QuotaState
from quota.resources import ResourceList

_MOST_RECOUNTED = 128
"""The most groups, and the most pods, that a trial of a new max may count anew, since it cannot pause."""


def fits_after(
    books: QuotaState, info: PodInfo, steps: Sequence[Step], no_demand: Sequence[PodInfo] = ()
) -> bool:
    """False too if it cannot be tried. `no_demand` are waiting pods that a higher max may turn into demand."""
    if not all(name in books.groups for name in (info.group, *(step.group for step in steps if step.group))):
        return False
    reshaped = {step.group for step in steps if step.action is Action.RAISE_MAX}
    if len(no_demand) > _MOST_RECOUNTED or any(
        len(books.tree.descendants(name)) > _MOST_RECOUNTED for name in reshaped
    ):
        return False
    recounted = [each for each in no_demand if books.pods.pending.get(each.pod.uid) is each]
    with ExitStack() as undo:
        undo.callback(books.pods.recount_demand, recounted)
        for step in steps:
            _take(books, books.groups[step.group or info.group], step, undo)
        books.pods.recount_demand(recounted)
        return books.decide(info).fits


def _take(books: QuotaState, group: QuotaInfo, step: Step, undo: ExitStack) -> None:
    amount = ResourceList.from_amounts({step.resource: step.amount})
    if step.action is Action.ADD_CAPACITY:
        pool = group.root.account(step.resource)
        undo.callback(setattr, pool, "capacity", pool.capacity)
        pool.capacity += step.amount
    elif step.action in (Action.FREE, Action.FREE_NON_PREEMPTIBLE):
        # A pod that goes takes its demand along, which may lower a runtime.
        gone = QuotaPod("", requests=amount, non_preemptible=step.action is Action.FREE_NON_PREEMPTIBLE)
        for count in (group.add_demand, group.add_use):
            count(gone, -1)
            undo.callback(count, gone, 1)
    elif not group.shares:
        account = group.account(step.resource)
        undo.callback(account.add_demand, 0)
        undo.callback(setattr, account, "max", account.max)
        account.max = step.amount
    else:
        spec = group.spec
        undo.callback(books.tree.put, spec)
        if step.action is Action.RAISE_MAX:
            books.tree.put(replace(spec, max=spec.max.max(amount)))
        else:
            books.tree.put(replace(spec, min=spec.min.max(amount)))
