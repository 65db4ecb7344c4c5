"""What a release adds to a pod, so that the scheduler puts it only where the filter would have let it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from quota.elastic.model.flavor import Flavors
from quota.elastic.model.pod import Domain
from quota.elastic.nodes.amount_index import NodeSet
from quota.elastic.state.quota_state import QuotaState
from quota.objects.meta import Requirement
from quota.objects.pod import NodeSelectorTerm

_MOST_NAMED = 32
"""A pod that must keep off more nodes than this is given just the one that it has room on."""
_NAME = "metadata.name"


@dataclass(frozen=True, slots=True)
class Confinement:
    node_selector: Mapping[str, str]
    term: NodeSelectorTerm
    """To be added to each term of the pod's required node affinity."""


def confine(
    state: QuotaState, flavor: str | None, domain: Domain | None, node: str, kept: NodeSet
) -> Confinement:
    """`node` is where the pod has room, if that is known, and `kept` are the nodes that it must keep off."""
    known = state.nodes.nodes.get(node)
    own = state.flavors.by_name[flavor].node_labels if flavor else {}
    rivals = () if flavor is None else _against_rivals(state.flavors, flavor, known.labels if known else {})
    if known and kept.bit_count() > _MOST_NAMED:
        names = [Requirement(key=_NAME, operator="In", values=(node,))]
    else:
        names = [Requirement(key=_NAME, operator="NotIn", values=(each,)) for each in state.nodes.names(kept)]
    return Confinement(
        {**own, **dict([domain] if domain else [])},
        NodeSelectorTerm(match_expressions=rivals, match_fields=tuple(names[:_MOST_NAMED])),
    )


def _against_rivals(flavors: Flavors, flavor: str, of_node: Mapping[str, str]) -> tuple[Requirement, ...]:
    """A node with all of a flavor's labels may still have a more specific flavor.

    Say `h100` is `model=h100`, and `h100-spot` is that and `spot=true`. A pod on the first needs `spot NotIn (true)`.
    A pod cannot gain alternatives, so where a rival has several further labels, just one of them is ruled out.
    """
    own = flavors.by_name[flavor].node_labels if flavor else {}
    ruled_out: dict[str, set[str]] = {}
    for rival in flavors.outranking(flavor):
        further = sorted(rival.node_labels.items() - own.items())
        if further and own.keys().isdisjoint(key for key, _ in further):
            key, value = min(further, key=lambda label: label in of_node.items())
            ruled_out.setdefault(key, set()).add(value)
    return tuple(
        Requirement(key=key, operator="NotIn", values=tuple(sorted(values)))
        for key, values in sorted(ruled_out.items())
    )
