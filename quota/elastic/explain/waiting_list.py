"""A group's waiting pods as people think of them: by the Job, or whatever else, that they belong to."""

from __future__ import annotations

from bisect import bisect_left
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import accumulate

from quota.elastic.explain.findings import Owner
from quota.elastic.explain.holders import OwnerOf, order_in_queue
from quota.elastic.model.order import Order, order_of
from quota.elastic.model.pod import PodInfo, QuotaPod
from quota.elastic.state.quota_state import QuotaState
from quota.steps import Steps, in_slices, sort_in_steps

GANG = "Gang"
"""The kind of a workload whose pods have no owner, and start together."""

Place = tuple[bool, bool, Order, Order]


@dataclass(slots=True)
class WaitingOwner:
    owner: Owner
    pod: QuotaPod
    """The one that is first in line."""
    place: Place
    position: int = 0
    """From 1, counted as in `QueuePlace`. It is 0 if none of its pods is in line."""
    pods: int = 0
    requests: Counter[str] = field(default_factory=Counter)


@dataclass(frozen=True, slots=True)
class WaitingList:
    first: list[WaitingOwner]
    total: int
    length: int
    """Of the group's whole queue, in lone pods and gangs."""


def place_of(state: QuotaState, info: PodInfo) -> Place:
    """Sorts those that are in line first, in its order, and those that no scheduler is trying to place last."""
    return not info.is_demand, not info.pod.schedulable, order_in_queue(state, info), order_of(info.pod)


def waiting_list(
    state: QuotaState,
    group: str,
    owner_of: OwnerOf,
    namespace: str,
    most: int,
    is_wanted: Callable[[Owner], bool] | None,
) -> Steps[WaitingList]:
    """Of one namespace's workloads, or of all if that is empty."""
    found, in_line = dict[Owner, WaitingOwner](), dict[str, Order]()
    pods = list(state.groups[group].pods.values()) if group in state.groups else []
    for infos in in_slices(pods, 128):
        for info in (each for each in infos if not each.is_assigned):
            pod, place = info.pod, place_of(state, info)
            if info.is_demand:
                in_line[place[2][2]] = place[2]
            if pod.terminates_at is None and namespace in ("", pod.namespace):
                owner = _workload(pod, owner_of(pod))
                if is_wanted and not is_wanted(owner):
                    continue
                row = found.get(owner) or found.setdefault(owner, WaitingOwner(owner, pod, place))
                if place < row.place:
                    row.pod, row.place = pod, place
                row.pods += 1
                row.requests.update(pod.requests.amounts)
        yield
    first = (yield from sort_in_steps(list(found.values()), lambda each: each.place))[:most]
    yield from _number([each for each in first if not each.place[0]], list(in_line.values()))
    return WaitingList(first, len(found), len(in_line))


def _workload(pod: QuotaPod, owner: Owner) -> Owner:
    return Owner(GANG, f"{pod.namespace}/{pod.gang.name}") if pod.gang and not pod.owner else owner


def _number(rows: list[WaitingOwner], in_line: list[Order]) -> Steps[None]:
    """The rows are in order, so the queue need not be sorted: each entry is counted between two of them."""
    orders, between = [each.place[2] for each in rows], [0] * (len(rows) + 1)
    for some in in_slices(in_line):
        for order in some:
            between[bisect_left(orders, order)] += 1
        yield
    for row, position in zip(rows, accumulate(between), strict=False):
        row.position = position
