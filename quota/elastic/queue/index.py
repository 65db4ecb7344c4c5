"""Finds the first of a group's workloads that passes a test, without trying them one by one."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable
from operator import attrgetter

from quota.elastic.model.charge import Amounts, Charge, Footprint, footprint
from quota.elastic.model.flavor import without_flavors
from quota.elastic.model.order import Order
from quota.elastic.model.workload import LeastRequest, Request, Workload
from quota.elastic.nodes.table import NodeTable
from quota.steps import Steps

Test = Callable[[Request], bool]
"""It must pass a `LeastRequest` if it passes any of the workloads that this stands for."""

_FAN_OUT = 12
_by_order = attrgetter("order")


class _Branch:
    __slots__ = ("branches", "is_loose", "least", "order", "workloads")

    def __init__(self, branches: list[_Branch], workloads: list[Workload]) -> None:
        self.branches, self.workloads = branches, workloads
        """It has one or the other, in order."""
        self.order: Order = (branches[0] if branches else workloads[0]).order
        self.least: dict[object, LeastRequest] = {}
        """For all below it: one for each set of resources that is asked for."""
        self.is_loose = False
        """Whether workloads have left since, so that `least` may be less than it could be."""


class WorkloadIndex:
    """A B-tree by order, in which each branch knows the least that any workload below it needs.

    Say 50,000 workloads all differ in memory, and each asks for a GPU. When a GPU comes free, the search follows
    the first branch down to the first workload: five tests. Once that has the GPU, the root's least request fails
    too, and the search is over after one test.
    """

    def __init__(self, nodes: NodeTable, first: Workload) -> None:
        self._nodes = nodes
        self._root = self._branch([], [first])

    @property
    def is_empty(self) -> bool:
        return not (self._root.branches or self._root.workloads)

    def first(self) -> Workload:
        branch = self._root
        while branch.branches:
            branch = branch.branches[0]
        return branch.workloads[0]

    def least(self) -> list[LeastRequest]:
        return self._least(self._root)

    def add(self, workload: Workload) -> None:
        halves = self._add(self._root, workload, self._least_of(workload))
        self._root = self._branch(halves, []) if halves[1:] else halves[0]

    def replace(self, old: Workload, new: Workload) -> None:
        """The two have one shape, so the least requests stay as they are if they are neighbours."""
        if self._root.workloads == [old]:
            self._root.workloads[0], self._root.order = new, new.order
        else:
            self.add(new)
            self.remove(old)

    def remove(self, workload: Workload) -> None:
        _remove(self._root, workload)
        while len(self._root.branches) == 1:
            self._root = self._root.branches[0]

    def find(self, test: Test, after: Order | None = None) -> Steps[Workload | None]:
        """The index may change at a pause, so the workload that is found may have left it."""
        return self._find(self._root, test, after)

    def _find(self, branch: _Branch, test: Test, after: Order | None) -> Steps[Workload | None]:
        if len(branch.branches or branch.workloads) != 1 and not any(map(test, self._least(branch))):
            return None
        start = 0 if after is None else bisect_right(branch.workloads, after, key=_by_order)
        for workload in branch.workloads[start:]:
            if test(workload):
                return workload
        start = 0 if after is None else max(0, bisect_right(branch.branches, after, key=_by_order) - 1)
        for each in branch.branches[start:]:
            if found := (yield from self._find(each, test, after)):
                return found
            yield
        revision = self._nodes.revision
        if branch.is_loose or any(each.nodes_revision != revision for each in branch.least.values()):
            self._tighten(branch)
        return None

    def _least(self, branch: _Branch) -> list[LeastRequest]:
        for each in branch.least.values():
            each.order = branch.order
        return list(branch.least.values())

    def _add(self, branch: _Branch, workload: Workload, least: dict[object, LeastRequest]) -> list[_Branch]:
        """Returns what takes the branch's place. A full one is left whole, as a paused search may be inside it."""
        _merge(branch.least, least)
        branch.order = min(branch.order, workload.order)
        branches, workloads = branch.branches, branch.workloads
        if branches:
            at = max(0, bisect_right(branches, workload.order, key=_by_order) - 1)
            branches[at : at + 1] = self._add(branches[at], workload, least)
        else:
            workloads.insert(bisect_right(workloads, workload.order, key=_by_order), workload)
        if len(branches or workloads) <= _FAN_OUT:
            return [branch]
        return [self._branch(branches[half], workloads[half]) for half in _HALVES]

    def _branch(self, branches: list[_Branch], workloads: list[Workload]) -> _Branch:
        branch = _Branch(branches, workloads)
        self._tighten(branch)
        return branch

    def _tighten(self, branch: _Branch) -> None:
        parts: Iterable[dict[object, LeastRequest]] = [
            *(each.least for each in branch.branches),
            *map(self._least_of, branch.workloads),
        ]
        branch.least, branch.is_loose = {}, any(each.is_loose for each in branch.branches)
        for part in parts:
            _merge(branch.least, part)

    def _least_of(self, workload: Workload) -> dict[object, LeastRequest]:
        least = LeastRequest(
            workload.group,
            workload.order,
            _opened(workload.charge),
            footprint(workload.shape.requests),
            self._nodes.usable_by(workload),
            self._nodes.revision,
            workload.shape.has_unknown_node,
            workload.shape.time_limit,
        )
        return {_key(workload): least}


_HALVES = (slice(None, _FAN_OUT * 2 // 3), slice(_FAN_OUT * 2 // 3, None))
"""The first is the larger, since most workloads are added at the end."""


def _opened(charge: Charge) -> Charge:
    """A flavored min can let a pod start that its plain runtime would not, so a least request has no flavor."""
    plain = without_flavors(charge.amounts)
    return charge if len(plain) == len(charge.amounts) else Charge(plain, charge.non_preemptible, True)


def _key(workload: Workload) -> object:
    return workload.shape.has_unknown_node, workload.charge.non_preemptible, *workload.footprint


def _remove(branch: _Branch, workload: Workload) -> None:
    branch.is_loose = True
    if branch.branches:
        at = max(0, bisect_right(branch.branches, workload.order, key=_by_order) - 1)
        _remove(below := branch.branches[at], workload)
        if not (below.branches or below.workloads):
            del branch.branches[at]
    else:
        del branch.workloads[bisect_left(branch.workloads, workload.order, key=_by_order)]
    if branch.branches or branch.workloads:
        branch.order = (branch.branches[0] if branch.branches else branch.workloads[0]).order
    if len(branch.least) > 1:
        key = _key(workload)
        if not any(key in each.least for each in branch.branches) and key not in map(_key, branch.workloads):
            branch.least.pop(key, None)


def _merge(into: dict[object, LeastRequest], others: dict[object, LeastRequest]) -> None:
    for key, other in others.items():
        mine = into.get(key, other)
        charge = mine.charge
        if (amounts := _smaller(charge.amounts, other.charge.amounts)) is not charge.amounts:
            charge = Charge(amounts, charge.non_preemptible, charge.is_open)
        if other.charge.is_open and not charge.is_open:
            charge = Charge(charge.amounts, charge.non_preemptible, True)
        size = _smaller(mine.footprint, other.footprint)
        into[key] = LeastRequest(
            mine.group,
            mine.order,
            charge,
            mine.footprint if size is mine.footprint else Footprint(size),
            mine.nodes | other.nodes,
            min(mine.nodes_revision, other.nodes_revision),
            mine.has_unknown_node,
            min(mine.least_time_limit, other.least_time_limit),
        )


def _smaller(one: Amounts, other: Amounts) -> Amounts:
    if one is other or all(amount <= other.get(name, 0) for name, amount in one.items()):
        return one
    return {name: min(amount, other.get(name, 0)) for name, amount in one.items()}
