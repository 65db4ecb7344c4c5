"""The manifests' nodes, for `--nodes`: which of them take jobs, and which jobs none of them accepts."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from msgspec.structs import replace

from quota import ResourceList
from quota.devices.inventory import Inventory
from quota.elastic import Gang, Options, QuotaPod
from quota.elastic.engine import (
    Engine,
    Flavors,
    NodeInfo,
    Placement,
    findings,
    no_disruption_budgets,
    readers,
)
from quota.objects import Node
from quota.objects.pod import Toleration
from quota.steps import finish
from server.files.documents import Document
from server.files.errors import InputError
from server.files.trace import TraceJob


class JobShape(NamedTuple):
    requests: ResourceList
    """Of each pod."""
    size: int
    flavor: str = ""


_REJECTED = {
    findings.Rejection.SIZE: "it is too large for",
    findings.Rejection.NOT_READY: "being NotReady rules out",
    findings.Rejection.OUT_OF_SERVICE: "a cordon rules out",
    findings.Rejection.TAINT: "it does not tolerate a taint on",
}
"""A job has no selector and no volume, so nothing else can rule out a node."""


@dataclass(frozen=True, slots=True)
class Nodes:
    all: list[NodeInfo]
    """In the order of the files. Those that take no jobs are out of service."""
    refusals: dict[JobShape, str]
    """Why the nodes cannot take a job, however empty they are."""
    notes: list[str]

    @property
    def usable(self) -> list[NodeInfo]:
        return [node for node in self.all if node.in_service]

    @property
    def capacity(self) -> ResourceList:
        """A resource that only the unusable nodes have is there as zero, so that it still limits the jobs."""
        return sum((node.allocatable * int(node.in_service) for node in self.all), ResourceList())


def shape_of(job: TraceJob) -> JobShape:
    return JobShape(job.requests, job.gang_size, job.flavor)


def read_nodes(documents: Sequence[Document], flavors: Flavors) -> list[NodeInfo]:
    """A node that is not ready stays so, and has no grace as it has in a cluster."""
    objects = [document.object for document in documents]
    devices = Inventory.of(Engine(), objects).supply.totals
    nodes = [
        devices.applied_to(readers.node_from_object(each, math.inf))
        for each in objects
        if isinstance(each, Node)
    ]
    return [replace(node, flavor=flavors.of_node(node.labels)) for node in nodes]


def for_jobs(
    nodes: Sequence[NodeInfo], shapes: Collection[JobShape], flavors: Flavors | None = None
) -> Nodes:
    """`shapes` are the distinct ones in the trace. Raises `InputError` if no node takes jobs."""
    requests = {each.requests for each in shapes}
    placements = {placement_for(each) for each in requests}
    closed = {node.name: why for node in nodes if (why := _why_closed(node, placements))}
    causes = ", ".join(f"{count:,} {why}" for why, count in Counter(closed.values()).items())
    if len(closed) == len(nodes):
        raise InputError(
            f"--nodes: no job can use any Node in the manifests ({causes}); a node must be ready, not cordoned, "
            "and have no taint but those named after a resource that a job asks for"
        )
    notes = []
    if closed:
        notes.append(
            f"No job can use {len(closed):,} of the {len(nodes):,} nodes ({causes}), "
            "and the capacity leaves out what is on them."
        )
    if small := sum(_is_too_small(node, requests) for node in nodes if node.name not in closed):
        notes.append(f"Nodes that are too small for any job, but still count in the capacity: {small:,}.")
    marked = [replace(node, in_service=node.name not in closed) for node in nodes]
    refusals: dict[JobShape, str] = {}
    for flavor in {each.flavor for each in shapes}:
        alike = [each for each in shapes if each.flavor == flavor]
        its_nodes = [node for node in nodes if flavor in ("", node.flavor)]
        of_pods = _refusals(its_nodes, {each.requests for each in alike}, flavor)
        refusals |= {each: of_pods[each.requests] for each in alike if each.requests in of_pods}
    gangs = [each for each in shapes if each.size > 1 and each not in refusals]
    return Nodes(marked, refusals | _refusals_of_gangs(nodes, gangs, flavors or Flavors()), notes)


@lru_cache(maxsize=4096)
def placement_for(requests: ResourceList) -> Placement:
    """A trace has no tolerations, so a job gets those that ExtendedResourceToleration would add."""
    return Placement(
        tolerations=tuple(
            Toleration(key=resource, operator="Exists", effect="NoSchedule") for resource in requests.names()
        )
    )


def _why_closed(node: NodeInfo, placements: Collection[Placement]) -> str:
    if not node.ready:
        return "NotReady"
    if not node.in_service:
        return "cordoned"
    return "" if any(all(map(each.tolerates, node.taints)) for each in placements) else "tainted"


def _is_too_small(node: NodeInfo, requests: Collection[ResourceList]) -> bool:
    return all((node.allocatable - each).negative_names() for each in requests)


def _refusals(
    nodes: Sequence[NodeInfo], requests: Collection[ResourceList], flavor: str
) -> dict[ResourceList, str]:
    """What explain says of each in an empty cluster with no quotas."""
    which = f" of flavor {flavor}" if flavor else ""
    if not nodes:
        return dict.fromkeys(requests, f"there is no node{which}")
    engine = Engine()
    for node in nodes:
        engine.put_node(node.name, node)
    explainer = engine.explainer(lambda pod: findings.Owner("Pod", pod.key))
    refusals = {}
    for each in requests:
        pod = QuotaPod("job", requests=each, placement=placement_for(each))
        if unsuited := finish(explainer.explain(pod, None, no_disruption_budgets, 0)).unsuited:
            refusals[each] = f"no node{which} accepts it: {'; '.join(map(_cause, unsuited))}"
    return refusals


def _refusals_of_gangs(
    nodes: Sequence[NodeInfo], shapes: Collection[JobShape], flavors: Flavors
) -> dict[JobShape, str]:
    """Why an empty cluster with no quotas would keep each out of its queue."""
    engine = Engine(Options(in_cluster=True))
    engine.set_flavors(flavors.by_name.values())
    for node in nodes if shapes else ():
        engine.put_node(node.name, node)
    refusals = {}
    for requests, size, flavor in shapes:
        pod = QuotaPod(
            "", requests=requests, placement=placement_for(requests), gang=Gang("job", size), flavor=flavor
        )
        for number in range(size):
            engine.apply_pod(replace(pod, uid=str(number)))
        finish(engine.view.review_gangs())
        if refusal := engine.view.gangs["job"].refusal:
            refusals[JobShape(requests, size, flavor)] = refusal.detail
        for number in range(size):
            engine.delete_pod(str(number))
    return refusals


def _cause(unsuited: findings.Unsuited) -> str:
    nodes = unsuited.first[0] if unsuited.count == 1 else f"{unsuited.count:,} nodes"
    return f"{_REJECTED[unsuited.rejection]} {nodes}"
