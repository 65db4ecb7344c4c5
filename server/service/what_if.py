"""Works out what a change would do, on copies of the state that exist one at a time."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from quota.elastic.engine import Change, ChangeForecast, DisruptionBudgets, Violation
from quota.objects.kinds import DISRUPTION_BUDGETS, NAMESPACES
from server.service.disruption_budgets import disruption_budgets
from server.service.settings import ReclaimMode
from server.service.slices import run_sliced
from server.service.state import State


class WhatIf:
    def __init__(self, state: State) -> None:
        self._state = state

    def doubts(self, change: Change) -> list[str]:
        """Why the change may evict pods that no forecast would list, as the server is now."""
        objects, found = self._state.engine.quota_objects, []
        if self._lacks_disruption_budgets:
            found.append(
                "the server cannot read PodDisruptionBudgets, so it evicts nothing now, but may once it can"
            )
        if self._state.settings.reclaim is not ReclaimMode.OFF and objects.paused_by:
            found.append(
                f"{objects.paused_by} has paused evictions, and those that it holds up are not listed"
            )
        cluster = self._state.cluster
        selects = self._state.engine.view.selects_namespaces or any(
            each.namespace_selector for each in change.specs
        )
        if cluster and selects and not cluster.cache.served(NAMESPACES):
            found.append("the server cannot read namespaces, so it does not know which a selector matches")
        replaced = change.deleted.union(spec.name for spec in change.specs)
        return found + [
            f"an invalid edit of group {each.group} is held, and the change may let it come into force"
            for each in objects.entries.values()
            if each.is_held and each.group not in replaced
        ]

    @property
    def _lacks_disruption_budgets(self) -> bool:
        """Whether reclaim is held up, because the disruption budgets cannot be read."""
        cluster, is_off = self._state.cluster, self._state.settings.reclaim is ReclaimMode.OFF
        return not is_off and cluster is not None and not cluster.cache.served(DISRUPTION_BUDGETS)

    async def forecast(self, change: Change, most: int) -> ChangeForecast | list[Violation]:
        """What the change causes, or the rules that it breaks. Each list has at most `most` entries."""
        return await self._state.copies.run(partial(self._forecast, change, most))

    async def _forecast(self, change: Change, most: int) -> ChangeForecast | list[Violation]:
        engine = self._state.engine
        self._state.require_ready()
        if violations := await run_sliced(engine.review(change)):
            return violations[:most]
        return await run_sliced(engine.simulate_change(change, self._budgets(), most))

    def _budgets(self) -> DisruptionBudgets | None:
        """None where nothing is reclaimed."""
        is_off = self._state.settings.reclaim is ReclaimMode.OFF
        return None if is_off or self._lacks_disruption_budgets else disruption_budgets(self._state)


def unchecked(forecast: ChangeForecast) -> Iterator[str]:
    """Why the change may do more harm than the evictions that the forecast lists."""
    if forecast.is_cut_short:
        yield "the forecast was cut short, because its queue did not settle"
    for pods, reason in (
        (forecast.shielded, "only disruption budgets keep {} from eviction, and a budget recovers"),
        (forecast.preemptors, "kube-scheduler may preempt pods of a lower priority for {}"),
    ):
        if pods.total:
            first = pods.first[0]
            name = f"gang {first.gang}" if first.gang else first.pod.key
            yield reason.format(_first_of(name, 1 + pods.total - first.pods))
    if forecast.unlimited.total:
        names = _first_of(forecast.unlimited.first[0], forecast.unlimited.total)
        yield f"the pods of namespace {names} would fall to the default group, which has no limit"


def _first_of(name: str, total: int) -> str:
    return name + f" and {total - 1:,} more" * (total > 1)
