"""What a pod says about where it may run."""

from __future__ import annotations

import re
from collections.abc import Mapping

from quota.objects.meta import Labels, LabelSelector, Record
from quota.objects.node import Taint
from quota.objects.pod import NodeSelector, Toleration

_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,18}")


class HostPort(Record):
    port: int
    protocol: str = "TCP"
    ip: str = ""
    """Empty for every address."""


class PodSelector(Record):
    namespaces: tuple[str, ...] | None
    """None for all namespaces."""
    labels: LabelSelector


class PodTerm(Record, cache_hash=True):
    """A term of required pod affinity or anti-affinity."""

    topology_key: str
    selectors: tuple[PodSelector, ...]
    """A pod must match them all. The scheduler counts for an affinity term only the pods that match every such term."""

    def matches(self, namespace: str, labels: Mapping[str, str]) -> bool:
        return all(
            (each.namespaces is None or namespace in each.namespaces) and each.labels.matches(labels)
            for each in self.selectors
        )


class Placement(Record, cache_hash=True):
    """Of a bound pod, only `host_ports` and `anti_affinity` still matter."""

    node_selector: Labels = Labels()
    required: NodeSelector | None = None
    tolerations: tuple[Toleration, ...] = ()
    host_ports: tuple[HostPort, ...] = ()
    affinity: tuple[PodTerm, ...] = ()
    anti_affinity: tuple[PodTerm, ...] = ()
    volume_nodes: tuple[NodeSelector, ...] = ()
    """The node affinity of each of its bound volumes that has one, and the nodes that have each of its devices."""
    awaited_claims: tuple[str, ...] = ()
    """The PersistentVolumeClaims that must exist, or be bound, before any node will do."""

    def allows(self, labels: Mapping[str, str]) -> bool:
        """Whether a node with these labels might be selected, given the right other ones."""
        terms = self.required.node_selector_terms if self.required else ()
        return all(self.node_selector.get(key, value) == value for key, value in labels.items()) and (
            not terms
            or any(
                all(it.matches(labels) for it in term.match_expressions if it.key in labels) for term in terms
            )
        )

    def tolerates(self, taint: Taint) -> bool:
        return taint.effect == "PreferNoSchedule" or any(
            each.effect in ("", taint.effect) and each.key in ("", taint.key) and _accepts(each, taint.value)
            for each in self.tolerations
        )


ANYWHERE_UNTAINTED = Placement()


def may_select(placement: Placement | None, labels: Mapping[str, str]) -> bool:
    """A quick test of a node's labels, by the node selector alone. It spares most nodes the full one."""
    return placement is None or placement.node_selector.items() <= labels.items()


def _accepts(toleration: Toleration, value: str) -> bool:
    """With `Gt`, a toleration of 900 accepts a taint of 950."""
    if toleration.operator not in ("Gt", "Lt"):
        return toleration.operator == "Exists" or (
            toleration.operator in ("", "Equal") and toleration.value == value
        )
    if not (_is_int64(value) and _is_int64(toleration.value)):
        return False
    return (
        int(value) > int(toleration.value)
        if toleration.operator == "Gt"
        else int(value) < int(toleration.value)
    )


def _is_int64(text: str) -> bool:
    """Kubernetes takes no plus sign and no leading zero here."""
    return _INTEGER.fullmatch(text) is not None and -(2**63) <= int(text) < 2**63
