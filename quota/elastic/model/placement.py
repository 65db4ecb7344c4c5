"""Which nodes a pod may run on, by selector, required affinity and taints."""

from __future__ import annotations

from collections.abc import Mapping

from quota.objects.meta import Labels, Record, all_match
from quota.objects.node import Taint
from quota.objects.pod import NodeSelector, NodeSelectorTerm, Toleration


class Placement(Record, cache_hash=True):
    node_selector: Labels = Labels()
    required: NodeSelector | None = None
    tolerations: tuple[Toleration, ...] = ()

    def allows(self, name: str, labels: Mapping[str, str], taints: tuple[Taint, ...]) -> bool:
        if not self.node_selector.items() <= labels.items():
            return False
        if self.required and not any(_matches(t, name, labels) for t in self.required.node_selector_terms):
            return False
        return all(
            taint.effect == "PreferNoSchedule" or any(_tolerates(each, taint) for each in self.tolerations)
            for taint in taints
        )


ANYWHERE_UNTAINTED = Placement()


def _matches(term: NodeSelectorTerm, name: str, labels: Mapping[str, str]) -> bool:
    return (
        bool(term.match_expressions or term.match_fields)
        and all_match(term.match_expressions, labels)
        and all_match(term.match_fields, {"metadata.name": name})
    )


def _tolerates(toleration: Toleration, taint: Taint) -> bool:
    return (
        toleration.effect in ("", taint.effect)
        and toleration.key in ("", taint.key)
        and (toleration.operator == "Exists" or toleration.value == taint.value)
    )
