"""The resources that no node lists, and for which a scheduler has nevertheless reported `Insufficient`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable

from quota.elastic.model.pod import QuotaPod
from quota.elastic.state.deadlines import Deadlines
from quota.elastic.state.quota_state import QuotaState

_REVIEW_AFTER = 30.0


class InsufficientResources:
    """A node must have such a resource, so the pods that ask for it are no demand.

    A report stands while its pod's namespace has a pod that asks for the resource, or until the scheduler shows that it
    ignores the resource after all. With the extender it shows that by bringing such a pod to the filter, which
    `Turns.reach_filter` notes. In gate mode the only sign is a bound pod, which any scheduler may have placed.
    """

    def __init__(self, state: QuotaState) -> None:
        self._state = state
        self._reports: dict[str, set[str]] = {}
        """By namespace."""
        self._namespaces = Counter[str]()
        """By resource: how many have a report on it."""
        self._review_at = Deadlines()

    def note(self, pod: QuotaPod, resources: Iterable[str]) -> None:
        self.advance()  # Nothing else calls it on a standby.
        is_checked = self._state.nodes.capacity.is_checked
        missed = {
            each
            for each in resources
            if (each in self._namespaces or not is_checked(each)) and not self._is_ignored(each)
        }
        if not missed:
            return
        if pod.namespace not in self._reports:
            self._review_at.set(pod.namespace, self._state.now + _REVIEW_AFTER)
        reported = self._reports.setdefault(pod.namespace, set())
        self._namespaces.update(missed - reported)
        reported |= missed
        self._state.require(missed, is_required=True)

    def advance(self) -> None:
        state = self._state
        for namespace in self._review_at.take_due(state.now):
            reported = self._reports.pop(namespace)
            asked = {each for info in state.pods.in_namespace(namespace) for each in info.pod.requests}
            if standing := {each for each in reported & asked if not self._is_ignored(each)}:
                self._reports[namespace] = standing
                self._review_at.set(namespace, state.now + _REVIEW_AFTER)
            self._namespaces.subtract(lapsed := reported - standing)
            dropped = [each for each in lapsed if not self._namespaces[each]]
            for each in dropped:
                del self._namespaces[each]
            state.require(dropped, is_required=False)

    def _is_ignored(self, resource: str) -> bool:
        return self._state.options.gates and bool(self._state.nodes.capacity.total.get(resource))
