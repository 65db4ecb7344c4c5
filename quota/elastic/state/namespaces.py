"""The namespaces' labels, and the groups that select namespaces by them."""

from __future__ import annotations

from collections.abc import Collection, Mapping

from quota.elastic.state.set_index import SetIndex
from quota.objects.meta import LabelSelector

NAME_LABEL = "kubernetes.io/metadata.name"

_Label = tuple[str, str] | None
"""A key and its value. None is a label that every namespace has."""


class Namespaces:
    """Both sides are indexed by label, so that `matchLabels` meet only the namespaces that have one of them."""

    def __init__(self, exempt: Collection[str]) -> None:
        self._exempt = exempt
        """No selector matches these, so that one which matches everything leaves the cluster's own pods alone."""
        self.labels: dict[str, Mapping[str, str]] = {}
        self.selectors: dict[str, LabelSelector] = {}
        """By group."""
        self._having = SetIndex[_Label, str]()
        """The namespaces, by each of their labels."""
        self._requiring = SetIndex[_Label, str]()
        """The groups, by one label that their selector requires."""

    def put(self, namespace: str, labels: Mapping[str, str] | None) -> None:
        if (old := self.labels.pop(namespace, None)) is not None:
            for label in (None, *old.items()):
                self._having.remove(label, namespace)
        if labels is not None:
            self.labels[namespace] = labels
            for label in (None, *labels.items()):
                self._having.add(label, namespace)

    def put_selector(self, group: str, selector: LabelSelector | None) -> None:
        if (old := self.selectors.pop(group, None)) is not None:
            self._requiring.remove(_required(old), group)
        if selector is not None:
            self.selectors[group] = selector
            self._requiring.add(_required(selector), group)

    def selected_by(self, selector: LabelSelector | None) -> list[str]:
        if selector is None:
            return []
        return [
            each
            for each in self._having.get(_required(selector), ())
            if each not in self._exempt and selector.matches(self.labels[each])
        ]

    def selecting(self, namespace: str, labels: Mapping[str, str] | None) -> list[str]:
        """The groups that would select the namespace if it had these labels."""
        if labels is None or namespace in self._exempt:
            return []
        groups = (group for label in (None, *labels.items()) for group in self._requiring.get(label, ()))
        return [group for group in groups if self.selectors[group].matches(labels)]


def as_stored(namespace: str, labels: Mapping[str, str]) -> dict[str, str]:
    """With the label that the API server gives every namespace."""
    return {**labels, NAME_LABEL: namespace}


def _required(selector: LabelSelector) -> _Label:
    return min(selector.match_labels.items(), default=None)
