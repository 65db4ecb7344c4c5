"""What is replayed: quotas, one pool or nodes, and a trace, checked against each other."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from msgspec.structs import replace

from quota import ResourceList
from quota.elastic import Options, QuotaSpec
from quota.elastic.engine import Flavors, NodeInfo, StateView, flavored, resources_named
from server.files.documents import Document
from server.files.errors import InputError, nearest
from server.files.other_quotas import unread_quotas
from server.files.specs import read_specs
from server.files.state import load
from server.files.trace import TraceJob
from server.simulator.flavors import as_pools, by_flavor, pools_of, require_flavors, why_no_pool
from server.simulator.nodes import Nodes, for_jobs, read_nodes, shape_of
from server.simulator.notes import about_inputs

_POOL_MODEL = (
    "The simulation has one pool and no nodes: a job starts once its quota admits it and the pool has room. "
    "Real nodes fragment, so a cluster may do worse."
)
_POOLS_MODEL = (
    "The simulation has a pool for each flavor and no nodes: a job starts once its quota admits it and one pool has "
    "room. Real nodes fragment, so a cluster may do worse."
)
_NODES_MODEL = (
    "The simulation places jobs on nodes: a job starts once its quota admits it and one node has room, and takes "
    "the first such node. A scheduler that spreads pods fragments more, so a cluster may do worse."
)


@dataclass(frozen=True)
class Scenario:
    specs: list[QuotaSpec]
    capacity: ResourceList
    """Only the resources that some job asks for."""
    jobs: list[TraceJob]
    """In the order of submission. Their requests name only what the capacity does, and no zeros."""
    notes: list[str]
    """What the reader of the results should know about these inputs."""
    start: int
    end: int
    """The window, in milliseconds: from the first submission until the last job would end if none waited."""
    nodes: Nodes | None
    """None where the capacity is one pool."""
    flavors: Flavors = field(default_factory=Flavors)
    pools: Sequence[NodeInfo] = ()
    """Without `nodes`, where the capacity is divided by flavor."""

    @property
    def places(self) -> Sequence[NodeInfo]:
        """The engine's nodes."""
        return self.nodes.all if self.nodes else self.pools or [NodeInfo("pool", self.capacity)]

    @cached_property
    def capacity_with_flavors(self) -> ResourceList:
        usable = [each for each in self.places if each.in_service]
        return self.capacity + by_flavor(self.flavors, usable, self.capacity)

    @property
    def model(self) -> str:
        return _NODES_MODEL if self.nodes else _POOLS_MODEL if self.pools else _POOL_MODEL

    def why_no_room(self, job: TraceJob) -> str:
        """Why the job would not start even if nothing else ran and it had the quota; empty if it would."""
        if self.nodes:
            return self.nodes.refusals.get(shape_of(job), "")
        if self.pools:
            return why_no_pool(self.flavors, self.pools, job)
        larger = (job.requests * job.gang_size).exceeded(self.capacity)
        return f"it is larger than the pool ({self.capacity.mask(larger)})" if larger else ""


def prepare(
    documents: Sequence[Document],
    capacity: ResourceList | None,
    jobs: Sequence[TraceJob],
    source: str,
    on_nodes: bool = False,
    trace_notes: Sequence[str] = (),
) -> Scenario:
    """Raises `InputError`. `source` names the trace. With `on_nodes`, the capacity is that of the usable nodes."""
    view, read = load(documents, Options(), capacity).view, read_specs(documents)
    for spec in read.specs:
        if spec.tree:
            raise InputError(
                f"{read.documents[spec.name].where}: it is in the separate tree {spec.tree!r}, "
                "and the simulator has one pool; simulate each tree by itself, without its tree labels"
            )
    named = [name for spec in read.specs for name in resources_named(spec)]
    named += [flavored(name, each.name) for each in read.flavors.all for name in each.capacity]
    flavors, notes = Flavors(read.flavors.all, [*named, *(capacity or ())]), [*read.warnings, *trace_notes]
    notes += [f"{each}, so it limits no job" for _, each in read.without_any_flavor()]
    if not flavors.by_name and any(job.flavor for job in jobs):
        notes.append("The trace's column flavor is skipped, as the manifests have no Flavor.")
        jobs = [job._replace(flavor="") for job in jobs]
    require_flavors(flavors, jobs, source)
    found = read_nodes(documents, flavors)
    if on_nodes and not found:
        raise InputError(
            "--nodes: the manifests have no Node; save `kubectl get nodes -o yaml`, and give it with --file"
        )
    pools, spread = ([], []) if on_nodes else pools_of(flavors, found, capacity)
    if not on_nodes:
        if not pools and (
            any(flavors.plain(name) != name for name in named) or any(job.flavor for job in jobs)
        ):
            raise InputError(
                "the quotas or the jobs name a flavor, but no flavor has any capacity; add RESOURCE@FLAVOR=AMOUNT to "
                "--capacity, or leave that out and give Nodes that have the flavors' labels"
            )
        flavors = as_pools(flavors, pools) if pools else Flavors()
    if on_nodes or pools:
        capacity = sum((node.allocatable for node in pools or found), ResourceList())
    elif capacity is None:
        capacity = view.capacity_of_nodes
    _require_groups(view, jobs, source, unread_quotas(documents))
    unlimited = _unlimited(view, capacity, jobs, source, on_nodes)
    whole, capacity = capacity, capacity.mask(sorted(_first_to_ask(jobs)))
    limited = {each: each.mask(capacity).without_zeros() for each in {job.requests for job in jobs}}
    ordered = sorted(
        (job._replace(requests=limited[job.requests]) for job in jobs), key=lambda job: (job.submit, job.line)
    )
    notes += about_inputs(documents, view, whole, unlimited, ordered)
    if spread := [resource for resource in spread if resource in capacity]:
        notes.append(
            f"Spread over the flavors in proportion to their size: {', '.join(spread)}. "
            "To divide a resource otherwise, give it as RESOURCE@FLAVOR in --capacity."
        )
    nodes = for_jobs(found, {shape_of(job) for job in ordered if job.requests}, flavors) if on_nodes else None
    if nodes:
        capacity = nodes.capacity.mask(capacity)
        notes += nodes.notes
    pools = [replace(pool, allocatable=pool.allocatable.mask(capacity)) for pool in pools]
    end = max(job.submit + job.duration for job in jobs)
    return Scenario(read.specs, capacity, ordered, notes, ordered[0].submit, end, nodes, flavors, pools)


def _first_to_ask(jobs: Sequence[TraceJob]) -> dict[str, TraceJob]:
    """For each resource."""
    return {name: job for job in reversed(jobs) for name, amount in job.requests.amounts.items() if amount}


def _unlimited(
    view: StateView, capacity: ResourceList, jobs: Sequence[TraceJob], source: str, on_nodes: bool
) -> list[str]:
    """The resources that jobs ask for and the capacity lacks. It is an error if a group counts one, or if all are."""
    asked = _first_to_ask(jobs)
    unlimited = sorted(asked.keys() - capacity.keys())
    for resource in unlimited:
        if counting := [group.name for group in view.groups.values() if resource in group.max]:
            fix = "add a Node that has it" if on_nodes else f"add {resource}=AMOUNT to --capacity"
            raise InputError(
                f"{source}:{asked[resource].line}: the job asks for {resource} and group {counting[0]} counts "
                f"it, but the capacity has none; {fix}"
            )
    if len(unlimited) == len(asked):
        raise InputError(
            f"{source}: the jobs ask for {', '.join(unlimited) or 'nothing'}, and the capacity has "
            f"{', '.join(capacity.names()) or 'nothing'}; nothing would be limited, so check "
            + ("the nodes' status.allocatable" if on_nodes else "--capacity")
        )
    return unlimited


def _require_groups(view: StateView, jobs: Sequence[TraceJob], source: str, unread: list[str]) -> None:
    if not (lost := [job for job in jobs if job.quota not in view.groups]):
        return
    name = lost[0].quota
    problem = f"{source}:{lost[0].line}: quota: there is no group {name!r} in the manifests"
    if others := sorted({job.quota for job in lost} - {name}):
        problem += f" (nor {', '.join(map(repr, others[:5]))}{', ...' if others[5:] else ''})"
    if near := nearest(name, view.groups):
        problem += f"; did you mean {near}?"
    raise InputError("; ".join([problem, *unread[:1]]))
