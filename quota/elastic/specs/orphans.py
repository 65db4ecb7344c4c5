"""Namespaces that have just lost their group. It may come back, so the default group does not get them yet."""

from __future__ import annotations

from collections.abc import Mapping

from quota.elastic.model.spec import DEFAULT, QuotaSpec
from quota.elastic.state.deadlines import Deadlines
from quota.elastic.state.namespaces import as_stored
from quota.elastic.state.quota_state import QuotaState


class Orphans:
    def __init__(self, state: QuotaState, grace: float) -> None:
        self._state, self._grace, self._ends = state, grace, Deadlines()

    def note(self, name: str, new: QuotaSpec | None) -> None:
        """Call it just before a group gets a new spec or, with None, is removed."""
        state, group = self._state, self._state.groups.get(name)
        if group is None or not self._grace:
            return
        kept = state.membership.claimed_by(new) if new else set()
        claimed = state.membership.claimed_by(group.spec)
        lost = [each for each in claimed - kept if state.membership.home(each) == name]
        if lost or new is None:
            self._begin(name, lost)

    def note_labels(self, namespace: str, labels: Mapping[str, str]) -> None:
        """Call it just before a namespace gets new labels."""
        membership = self._state.membership
        home = membership.home(namespace)
        if (
            self._grace
            and home != DEFAULT
            and membership.home_with(namespace, as_stored(namespace, labels)) == DEFAULT
        ):
            self._begin(home, [namespace])

    def _begin(self, name: str, lost: list[str]) -> None:
        state = self._state
        for namespace in lost:
            state.membership.former_homes[namespace] = name
            self._ends.set(namespace, state.now + self._grace)
        if state.groups[name].pods:
            state.doubts.removal_until = state.now + self._grace

    def expire(self) -> None:
        if namespaces := self._ends.take_due(self._state.now):
            self._state.forget_former_homes(namespaces)
