"""The workloads in the queue. Those with no turn stand in a line for each shape, and only a line's first is tried."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from operator import attrgetter

from quota.elastic.model.order import Order
from quota.elastic.model.workload import Shape, Workload
from quota.elastic.nodes.table import NodeTable
from quota.elastic.queue.index import Test, WorkloadIndex
from quota.steps import Steps

_by_order = attrgetter("order")


class Waiting:
    def __init__(self, nodes: NodeTable) -> None:
        self._nodes = nodes
        self.by_uid: dict[str, Workload] = {}
        """Of each pod that is pending and demand, with a turn or not. A gang's own workload is only `in_line`."""
        self.groups: dict[str, WorkloadIndex] = {}
        """For each group that has a line, the first of each."""
        self._lines: dict[Shape, list[Workload]] = {}
        self.in_line: dict[str, Workload] = {}

    def is_in_line(self, workload: Workload) -> bool:
        return self.in_line.get(workload.uid) is workload

    def join_line(self, workload: Workload) -> None:
        if workload.uid in self.in_line:
            return
        self.in_line[workload.uid] = workload
        line = self._lines.setdefault(workload.shape, [])
        line.insert(at := bisect_left(line, workload.order, key=_by_order), workload)
        if workload.group not in self.groups:
            self.groups[workload.group] = WorkloadIndex(self._nodes, workload)
        elif len(line) == 1:
            self.groups[workload.group].add(workload)
        elif not at:
            self.groups[workload.group].replace(line[1], workload)

    def leave_line(self, uid: str) -> None:
        workload = self.in_line.pop(uid, None)
        if workload is None:
            return
        line, index = self._lines[workload.shape], self.groups[workload.group]
        del line[at := bisect_left(line, workload.order, key=_by_order)]
        if not line:
            del self._lines[workload.shape]
            index.remove(workload)
            if index.is_empty:
                del self.groups[workload.group]
        elif not at:
            index.replace(workload, line[0])

    def line(self, shape: Shape) -> list[Workload]:
        return list(self._lines.get(shape, ()))

    def next_alike(self, workload: Workload) -> Workload | None:
        line = self._lines.get(workload.shape, [])
        at = bisect_right(line, workload.order, key=_by_order)
        return line[at] if at < len(line) else None

    def find(self, group: str, test: Test, after: Order | None = None) -> Steps[Workload | None]:
        """The group's first line whose first workload passes the test, and is still there."""
        while index := self.groups.get(group):
            found = yield from index.find(test, after)
            if found is None or self.is_in_line(found):
                return found
        return None
