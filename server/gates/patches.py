"""The writes that release a pod. Each is a patch, so that fields which fairweir does not know stay as they are."""

from __future__ import annotations

from typing import Any

from quota.elastic.engine import Release
from quota.objects import Pod
from quota.objects.pod import NodeSelectorTerm
from server.gates.marks import MARK, WITHOUT_GATE, mark_for

Patch = dict[str, Any]
WITHOUT_MESSAGE: Patch = {"status": {"message": None}}


def releasing(record: Pod, release: Release) -> Patch:
    spec: Patch = dict(WITHOUT_GATE)
    if selector := release.confinement.node_selector:
        spec["nodeSelector"] = dict(selector)
    if (more := release.confinement.term) != NodeSelectorTerm():
        required = {"nodeSelectorTerms": _narrowed(record, more)}
        spec["affinity"] = {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": required}}
    return {"metadata": {"annotations": {MARK: mark_for(release.flavor)}}, "spec": spec}


def nominating(node: str) -> Patch:
    """For the status. The scheduler tries that node first, and keeps it from pods of no higher priority."""
    return {"status": WITHOUT_MESSAGE["status"] | {"nominatedNodeName": node or None}}


def only_for(record: Pod, patch: Patch) -> Patch:
    """The API server then applies it to this very version of the pod, or not at all."""
    meta = {"uid": record.metadata.uid, "resourceVersion": record.metadata.resource_version}
    return patch | {"metadata": patch.get("metadata", {}) | meta}


def _narrowed(record: Pod, more: NodeSelectorTerm) -> list[NodeSelectorTerm]:
    """Kubernetes lets each term gain entries, and allows no further term. An empty term selects no node."""
    nodes = record.spec.affinity.node_affinity if record.spec.affinity else None
    required = nodes.required_during_scheduling_ignored_during_execution if nodes else None
    return [
        NodeSelectorTerm(
            match_expressions=each.match_expressions + more.match_expressions,
            match_fields=each.match_fields + more.match_fields,
        )
        if each != NodeSelectorTerm()
        else each
        for each in (required.node_selector_terms if required else ())
    ] or [more]
