"""Namespaces that have just lost their group. It may come back, so the default group does not get them yet."""

from __future__ import annotations

from quota.elastic.model.spec import QuotaSpec
from quota.elastic.state.deadlines import Deadlines
from quota.elastic.state.membership import own_namespace
from quota.elastic.state.quota_state import QuotaState


class Orphans:
    def __init__(self, state: QuotaState, grace: float) -> None:
        self._state, self._grace, self._ends = state, grace, Deadlines()

    def note(self, name: str, new: QuotaSpec | None) -> None:
        """Call it just before a group gets a new spec or, with None, is removed."""
        state, group = self._state, self._state.groups.get(name)
        if group is None or not self._grace:
            return
        kept = {*new.namespaces, *own_namespace(new)} if new else set()
        claimed = {*group.spec.namespaces, *own_namespace(group.spec)}
        lost = [each for each in claimed - kept if state.membership.home(each) == name]
        for namespace in lost:
            state.membership.former_homes[namespace] = name
            self._ends.set(namespace, state.now + self._grace)
        if group.pods and (lost or new is None):
            state.doubts.removal_until = state.now + self._grace

    def expire(self) -> None:
        if namespaces := self._ends.take_due(self._state.now):
            self._state.forget_former_homes(namespaces)
