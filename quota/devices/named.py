"""Which devices the quotas name. While they name none, what is not known about devices holds up no pod."""

from __future__ import annotations

from quota.devices.classes import Classes
from quota.elastic.engine import StateView
from quota.objects.devices import PER_CLASS
from quota.objects.pod_resources import is_extended


class NamedDevices:
    def __init__(self, view: StateView, classes: Classes) -> None:
        self._view, self._classes = view, classes
        self._are_classes_hidden = False
        self._version: int | None = None
        self._extended: frozenset[str] = frozenset()
        """All the extended resources that a group counts."""
        self._named: frozenset[str] = frozenset()

    def resources(self) -> frozenset[str]:
        if self._version != self._view.spec_version:
            self._version = self._view.spec_version
            names = set[str]().union(*(group.max for group in self._view.groups.values()))
            self._extended = frozenset(filter(is_extended, names))
            self.review()
        return self._named

    def set_classes_hidden(self, are_hidden: bool) -> None:
        """While classes may exist and cannot be read, any extended resource that no node lists may be a device."""
        self._are_classes_hidden = are_hidden
        self.review()

    def review(self) -> None:
        """Call it when the classes have changed."""
        supplied = {each.spec.extended_resource_name for each in self._classes.values()}
        self._named = frozenset(
            name
            for name in self._extended
            if name.endswith(PER_CLASS)
            or name in supplied
            or (self._are_classes_hidden and not self._view.is_listed_by_nodes(name))
        )
