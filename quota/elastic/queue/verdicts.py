"""What `admit` answers during one look at a group, and whether anything that other groups do could change that."""

from __future__ import annotations

import enum

from quota.elastic.admission.admit import Verdict, admit
from quota.elastic.admission.backfill import may_backfill
from quota.elastic.model.spec import DEFAULT
from quota.elastic.model.workload import Request, Workload
from quota.elastic.nodes.amount_index import NodeSet
from quota.elastic.state.quota_state import QuotaState


class OverOwnLimit(enum.Enum):
    """Which of a group's waiting workloads are known to lack quota in the group itself."""

    NONE = enum.auto()
    HEAD = enum.auto()
    """So the head has no use for a node to drain. It or others may still start if room comes free."""
    ALL = enum.auto()
    """And none may backfill, so room that comes free starts none of them."""


class Verdicts:
    def __init__(self, state: QuotaState, group: str, avoid: NodeSet) -> None:
        self._state, self._group, self._avoid, self._version = state, group, avoid, state.version
        self._known: dict[Request, Verdict] = {}
        self._not_over: set[Request] = set()
        """The requests for which some answer was not a refusal by the group's own limits."""
        self._may_backfill = False

    def on(self, request: Request, backfill: bool = True) -> Verdict:
        """A workload's answer is remembered, and always allows for backfill."""
        if verdict := self._known.get(request):
            return verdict
        if isinstance(request, Workload):
            verdict = self._known[request] = admit(self._state, request, avoid=self._avoid)
        else:
            verdict = admit(self._state, request, backfill=backfill, avoid=self._avoid)
            if verdict.node is not None:
                return verdict  # The search goes on to the workloads that it stands for.
        decision = verdict.decision
        if decision.fits or decision.limited_by != self._group:
            self._not_over.add(request)
        elif may_backfill(self._state, request.charge, decision):
            self._may_backfill = True
        return verdict

    def starts_in_share(self, request: Request) -> bool:
        return request.group in self._state.groups and (
            (verdict := self.on(request, backfill=False)).node is not None and not verdict.tier.backfills
        )

    def starts(self, request: Request) -> bool:
        return request.group in self._state.groups and self.on(request).node is not None

    def forget(self) -> None:
        """Call it when the group's reservations have changed."""
        self._known.clear()

    def over_own_limit(self, head: Workload | None) -> OverOwnLimit:
        """Call it once nothing in the group has been found to start.

        Say a group uses 6 of its runtime of 8, and an overdue 4-GPU head holds back a 1-GPU pod. That pod fits the
        runtime by itself, but no node that comes free lets it pass its head.
        """
        if head is None or head in self._not_over or not self._depend_on_the_group_alone():
            return OverOwnLimit.NONE
        return OverOwnLimit.HEAD if self._not_over or self._may_backfill else OverOwnLimit.ALL

    def _depend_on_the_group_alone(self) -> bool:
        """Whether its own limits refuse the same for as long as its own pods and its runtimes stay as they are."""
        state, table = self._state, self._state.reservations
        if state.version != self._version or state.options.half_life or state.tree.non_lending:
            return False
        group = state.groups[self._group]
        return (
            group.shares
            and not (group.is_parent or group.has_flavors or group.is_over_budget)
            and not (group.name in table.turns or group.name in table.nominees)
            and table.quota.used.keys().isdisjoint(state.groups[DEFAULT].accounts.values())
        )
