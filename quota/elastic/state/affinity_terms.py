"""The pod affinity and anti-affinity terms that some pod has, so that each pod can be told which of them select it.

A term reaches other people's pods, so its author must not decide what it costs. One that would cost too much is
*ignored* for as long as some pod has it: the scheduler still obeys it, but room on nodes is judged without it.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Iterable
from itertools import chain, islice, product

from msgspec.structs import replace

from quota.elastic.model.placement import Placement, PodTerm
from quota.elastic.model.pod import PodInfo, QuotaPod
from quota.elastic.model.ties import NO_TIES, Ties, ties_of

MOST_SELECTED = 2000
"""The pods that one pod's new terms may have to be compared with, in all."""
MOST_SEARCHED = 50_000
"""Once this many pods have been looked through for one pod's terms, its further new terms are ignored."""
MOST_ALIKE = 16
"""The terms from one namespace that a pod is compared with on account of one label, or of none."""
_KEPT_UNUSED = 64
"""Adding or dropping a term takes a pass over its namespaces' pods, and the same term often comes back soon."""

_Label = tuple[str, str]
PodsIn = Callable[[Iterable[str] | None], list[Collection[PodInfo]]]
"""The pods of some namespaces, in parts; with None, of all."""


class _Search:
    """Finds the pods that terms select, for as long as one pod's allowance lasts."""

    def __init__(self, pods_in: PodsIn) -> None:
        self._pods_in, self._searched, self._compared = pods_in, 0, 0
        self.selected: dict[PodInfo, None] = {}

    def add(self, term: PodTerm) -> bool:
        """Whether the allowance covered the term."""
        if self._searched >= MOST_SEARCHED:
            return False
        parts, (key, values) = self._pods_in(term.selectors[0].namespaces), _required_label(term)
        self._searched += sum(map(len, parts))
        infos: Iterable[PodInfo] = chain.from_iterable(parts)
        if values:
            infos = (info for info in infos if info.pod.labels.get(key) in values)
        elif key:
            infos = (info for info in infos if key in info.pod.labels)
        likely = list(islice(infos, MOST_SELECTED - self._compared + 1))
        if self._compared + len(likely) > MOST_SELECTED:
            return False
        self._compared += len(likely)
        self.selected |= {info: None for info in likely if term.matches(info.pod.namespace, info.pod.labels)}
        return True


class AffinityTerms:
    def __init__(self, pods_in: PodsIn) -> None:
        self._pods_in = pods_in
        self._users = Counter[PodTerm]()
        self._unused: dict[PodTerm, None] = {}
        self._ignored: set[PodTerm] = set()
        self._by_namespace: dict[str | None, dict[_Label | None, dict[PodTerm, str]]] = {}
        """Then by a label that a pod must have to match. Each term is with the namespace that brought it."""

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
            return ties_of(self._followed(placement) if placement and self._ignored else placement, matched)
        return NO_TIES

    def replace(self, namespace: str, old: Placement | None, new: Placement | None) -> list[PodInfo]:
        """Follow one pod's change. Returns the pods that a term which was added or dropped selects."""
        search = _Search(self._pods_in)
        for term in (*new.affinity, *new.anti_affinity) if new else ():
            if term not in self._users and term not in self._unused:
                if not (self._has_place(term, namespace) and search.add(term)):
                    self._ignored.add(term)
                else:
                    for where, label in _places_of(term):
                        self._by_namespace.setdefault(where, {}).setdefault(label, {})[term] = namespace
            self._unused.pop(term, None)
            self._users[term] += 1
        for term in (*old.affinity, *old.anti_affinity) if old else ():
            self._users[term] -= 1
            if not self._users[term]:
                del self._users[term]
                if term in self._ignored:
                    self._ignored.remove(term)
                else:
                    self._unused[term] = None
        while len(self._unused) > _KEPT_UNUSED:
            self._drop(term := next(iter(self._unused)))
            # Past the allowance, pods keep the marks of a term that nobody has. Those keep nobody off any node.
            search.add(term)
        return list(search.selected)

    def _followed(self, placement: Placement) -> Placement:
        return replace(
            placement,
            affinity=tuple([each for each in placement.affinity if each not in self._ignored]),
            anti_affinity=tuple([each for each in placement.anti_affinity if each not in self._ignored]),
        )

    def _has_place(self, term: PodTerm, namespace: str) -> bool:
        """Terms that nobody has any more make way."""
        for where, label in _places_of(term):
            alike = self._by_namespace.get(where, {}).get(label, {})
            own = [each for each, source in alike.items() if source == namespace]
            if len(own) >= MOST_ALIKE:
                if (unused := next((each for each in own if each in self._unused), None)) is None:
                    return False
                self._drop(unused)
        return True

    def _drop(self, term: PodTerm) -> None:
        del self._unused[term]
        for where, label in _places_of(term):
            index = self._by_namespace[where]
            del index[label][term]
            if not index[label]:
                del index[label]
            if not index:
                del self._by_namespace[where]


def _places_of(term: PodTerm) -> Iterable[tuple[str | None, _Label | None]]:
    """Where it is in the index. None stands for all namespaces, and for any labels."""
    named, (key, values) = term.selectors[0].namespaces, _required_label(term)
    labels: list[_Label | None] = [(key, value) for value in values]
    return product([None] if named is None else set(named), labels or [None])


def _required_label(term: PodTerm) -> tuple[str, frozenset[str]]:
    """A key that a pod must have, if there is one, and the values that it may have, if the term lists them."""
    selector = term.selectors[0].labels
    required = [(key, (value,)) for key, value in sorted(selector.match_labels.items())]
    listed = [(each.key, each.values) for each in selector.match_expressions if each.operator == "In"]
    present = [(each.key, ()) for each in selector.match_expressions if each.operator == "Exists"]
    key, values = next(iter((*required, *listed, *present)), ("", ()))
    return key, frozenset(values)
