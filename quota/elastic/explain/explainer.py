"""Finds out where a pod stands, and why."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import cast

from quota.elastic.explain.budgets import budget_uses
from quota.elastic.explain.deadlock import deadlock_of
from quota.elastic.explain.findings import (
    Findings,
    Owner,
    PodStatus,
    Route,
)
from quota.elastic.explain.gang_facts import gang_facts
from quota.elastic.explain.holders import Holders, OwnerOf
from quota.elastic.explain.obstacles import unsuited_nodes
from quota.elastic.explain.waiting_list import Place, WaitingList, place_of, waiting_list
from quota.elastic.explain.waiting_pod import WaitingPodExplainer
from quota.elastic.explain.wording.nodes import unsuited_text
from quota.elastic.model.decision import Reason
from quota.elastic.model.pod import PodInfo, PodState, QuotaPod
from quota.elastic.model.spec import DEFAULT
from quota.elastic.model.views import PodView
from quota.elastic.queue.filter import Filter
from quota.elastic.reclaim.disruption_budgets import DisruptionBudgets
from quota.elastic.reclaim.reclaimer import Reclaimer
from quota.elastic.sharing.quota_info import QuotaInfo
from quota.elastic.state.membership import own_namespace
from quota.elastic.state.quota_state import QuotaState
from quota.objects import Pod
from quota.steps import Steps


class Explainer:
    """Make a new one every few seconds: it remembers the pods of large groups."""

    def __init__(self, state: QuotaState, filter_: Filter, reclaimer: Reclaimer, owner_of: OwnerOf) -> None:
        self._state, self._filter, self._reclaimer = state, filter_, reclaimer
        self._holders = Holders(state, owner_of)

    def explain(
        self,
        pod: QuotaPod,
        record: Pod | None,
        budgets: DisruptionBudgets,
        patience: float,
        brief: bool = False,
    ) -> Steps[Findings]:
        """`record` is the pod's object, where there is one. Reclaim's search for victims gets `patience` steps.

        A `brief` explanation stops once it has what the headline needs.
        """
        found = yield from self._find(pod, record, budgets, patience, brief)
        if brief or found.status in (PodStatus.FINISHED, PodStatus.TERMINATING):
            return found
        return replace(found, budget_uses=tuple(budget_uses(self._state, found)))

    def waiting(
        self, group: str, namespace: str, most: int, is_wanted: Callable[[Owner], bool] | None = None
    ) -> Steps[WaitingList]:
        """The group's first few waiting workloads: those of one namespace, or all if that is empty."""
        yield from self._state.gang_review.catch_up()
        return (
            yield from waiting_list(self._state, group, self._holders.owner_of, namespace, most, is_wanted)
        )

    def place_of(self, info: PodView) -> Place:
        return place_of(self._state, cast("PodInfo", info))

    def why_unaccepted(self, pod: QuotaPod) -> str:
        """What rules out the nodes for a pod, which need not exist."""
        return unsuited_text(unsuited_nodes(self._state, self._state.record_for(pod))) or "there are no nodes"

    def _find(
        self, pod: QuotaPod, record: Pod | None, budgets: DisruptionBudgets, patience: float, brief: bool
    ) -> Steps[Findings]:
        state = self._state
        if state.options.queue:
            yield from self._reclaimer.queue.run(rounds=2)
        yield from state.gang_review.catch_up()
        info = state.pods.infos.get(pod.uid) or state.record_for(pod)
        gang = yield from gang_facts(state, info, budgets)
        # The pod may have changed at any of those pauses.
        info = state.pods.infos.get(pod.uid) or state.record_for(pod)
        group = state.groups[info.group]
        found = Findings(
            pod=info.pod,
            status=self._status(info, record),
            decision=group.fits,
            path=tuple(each.name for each in group.lineage())[::-1],
            route=_route(info, group),
            scheduler=record.spec.scheduler_name if record else "",
            in_gate_mode=state.options.gates and bool(record),
            gang=gang,
            now=state.now,
            flavors=info.flavors if info.is_assigned else (),
        )
        if found.status is PodStatus.BOUND and not brief:
            usage = yield from self._holders.usage_of(group)
            return replace(found, deadlock=(yield from deadlock_of(state, info, usage)))
        if found.status in (PodStatus.BOUND, PodStatus.FINISHED, PodStatus.TERMINATING, PodStatus.HELD):
            return found
        if found.status is PodStatus.FITS and not info.membership_refusal:
            waiting = WaitingPodExplainer(self._filter, self._reclaimer, self._holders, budgets, patience)
            return (yield from waiting.explain(info, found, brief))
        status = PodStatus.REFUSED if found.status is PodStatus.FITS else found.status
        return replace(found, status=status, decision=self._filter.decide(info, exact=True).decision)

    def _status(self, info: PodInfo, record: Pod | None) -> PodStatus:
        """As far as it can be told without asking quota."""
        pod = info.pod
        if record and record.finished and pod.uid not in self._state.pods.infos:
            return PodStatus.FINISHED
        if pod.terminates_at is not None:
            return PodStatus.TERMINATING
        if info.is_assigned or pod.node_name:
            return PodStatus.HELD if info.state is PodState.HELD else PodStatus.BOUND
        if not pod.schedulable:
            return (
                PodStatus.OTHER_SCHEDULER if record and not record.spec.scheduling_gates else PodStatus.GATED
            )
        return PodStatus.FITS


def _route(info: PodInfo, group: QuotaInfo) -> Route:
    if info.membership_refusal is Reason.FORBIDDEN_GROUP:
        return Route.FORBIDDEN_LABEL
    if info.pod.quota:
        return Route.LABEL if info.pod.quota == group.name else Route.UNKNOWN_LABEL
    if group.name == DEFAULT:
        return Route.UNCLAIMED
    return Route.NAMESPACE_NAME if info.pod.namespace in own_namespace(group.spec) else Route.NAMESPACE_CLAIM
