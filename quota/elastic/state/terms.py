"""The pod affinity and anti-affinity terms that some pod has, so that each pod can be told which of them select it."""

from __future__ import annotations

from collections import Counter
from itertools import product

from quota.elastic.model.placement import Placement, PodTerm
from quota.elastic.model.pod import PodInfo, QuotaPod
from quota.elastic.model.ties import NO_TIES, Ties, ties_of

_Label = tuple[str, str]
_KEPT_UNUSED = 64
"""Adding or dropping a term takes a pass over its namespaces' pods, and the same term often comes back soon."""


class Terms:
    def __init__(self) -> None:
        self._users = Counter[PodTerm]()
        self._unused: dict[PodTerm, None] = {}
        self._by_namespace: dict[str | None, dict[_Label | None, dict[PodTerm, None]]] = {}
        """Then by a label that a pod must have to match, so that a pod is not compared with every term."""

    def ties(self, pod: QuotaPod) -> Ties:
        placement, by_namespace = pod.placement, self._by_namespace
        matched: tuple[PodTerm, ...] = ()
        if by_namespace:
            indexes = filter(None, (by_namespace.get(pod.namespace), by_namespace.get(None)))
            terms = [
                term
                for index in indexes
                for key in (None, *pod.labels.items())
                for term in index.get(key, ())
            ]
            matched = tuple([term for term in terms if term.matches(pod.namespace, pod.labels)])
        if matched or (placement and (placement.host_ports or placement.affinity or placement.anti_affinity)):
            return ties_of(placement, matched)
        return NO_TIES

    def replace(self, old: Placement | None, new: Placement | None) -> list[PodTerm]:
        """Follow one pod's change. Returns the terms that were added or dropped."""
        changed = []
        for term in (*new.affinity, *new.anti_affinity) if new else ():
            if term not in self._users and term not in self._unused:
                changed.append(term)
                for namespace, label in product(namespaces_of(term), _labels_of(term)):
                    self._by_namespace.setdefault(namespace, {}).setdefault(label, {})[term] = None
            self._unused.pop(term, None)
            self._users[term] += 1
        for term in (*old.affinity, *old.anti_affinity) if old else ():
            self._users[term] -= 1
            if not self._users[term]:
                del self._users[term]
                self._unused[term] = None
        while len(self._unused) > _KEPT_UNUSED:
            changed.append(term := next(iter(self._unused)))
            del self._unused[term]
            for namespace, label in product(namespaces_of(term), _labels_of(term)):
                index = self._by_namespace[namespace]
                del index[label][term]
                if not index[label]:
                    del index[label]
                if not index:
                    del self._by_namespace[namespace]
        return changed


def namespaces_of(term: PodTerm) -> set[str | None]:
    """Those in which it may select a pod. None stands for all."""
    named = term.selectors[0].namespaces
    return {None} if named is None else set(named)


def selected_by(term: PodTerm, infos: list[PodInfo]) -> list[PodInfo]:
    key, values = _required_label(term)
    likely = [info for info in infos if info.pod.labels.get(key) in values] if key else infos
    return [info for info in likely if term.matches(info.pod.namespace, info.pod.labels)]


def _labels_of(term: PodTerm) -> set[_Label | None]:
    key, values = _required_label(term)
    return {(key, value) for value in values} if key else {None}


def _required_label(term: PodTerm) -> tuple[str, tuple[str, ...]]:
    """A key and the values of it that the term accepts; or no key, if it names none."""
    selector = term.selectors[0].labels
    required = [(key, (value,)) for key, value in sorted(selector.match_labels.items())]
    listed = [(each.key, each.values) for each in selector.match_expressions if each.operator == "In"]
    return next(iter((*required, *listed)), ("", ()))
