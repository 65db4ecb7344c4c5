"""The flavors of a scenario. Without `--nodes`, each is a pool of its own."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from quota import ResourceList
from quota.elastic.engine import NO_FLAVOR, Flavors, NodeInfo, flavored, no_such_flavor
from quota.objects.meta import Labels
from server.files.errors import InputError
from server.files.trace import TraceJob

_LABEL = "flavor"


def require_flavors(flavors: Flavors, jobs: Sequence[TraceJob], source: str) -> None:
    for job in jobs:
        if job.flavor and job.flavor not in flavors.by_name:
            raise InputError(f"{source}:{job.line}: flavor: {no_such_flavor(job.flavor, flavors.by_name)}")


def by_flavor(flavors: Flavors, nodes: Iterable[NodeInfo], resources: Collection[str]) -> ResourceList:
    """What the nodes have of each `RESOURCE@FLAVOR`, with no zeros."""
    amounts = Counter[str]()
    for node in nodes:
        for resource in filter(flavors.divides, resources if node.flavor else ()):
            amounts[flavored(resource, node.flavor)] += node.allocatable.amounts.get(resource, 0)
    return ResourceList.from_amounts(+amounts)


def as_pools(flavors: Flavors, pools: Sequence[NodeInfo]) -> Flavors:
    """The same flavors, each selecting just its own pool. Their capacity has the engine divide cpu and the like."""
    has = {pool.flavor: pool.allocatable.mask(flavors.named) for pool in pools}
    return Flavors(
        replace(each, node_labels={_LABEL: name}, capacity=has.get(name, ResourceList()))
        for name, each in flavors.by_name.items()
    )


def pools_of(
    flavors: Flavors, nodes: Sequence[NodeInfo], capacity: ResourceList | None
) -> tuple[list[NodeInfo], list[str]]:
    """A pool for each flavor that has anything, and one for the rest; and the resources that had to be spread.

    What `--capacity` says of a flavor comes first, then the Flavor's own capacity, then its nodes. A resource that none
    of them divides is spread like the first one that they do. So with 8 H100s and 24 A100s, 128 cores become 32 and 96.
    """
    amounts = defaultdict[str, Counter[str]](Counter)
    for node in nodes if capacity is None else ():
        for resource, amount in node.allocatable.amounts.items():
            amounts[resource][node.flavor] += amount
    stated = {
        flavored(name, it.name): n
        for it in flavors.by_name.values()
        for name, n in it.capacity.amounts.items()
    }
    given = capacity.amounts if capacity else {}
    for name, amount in {**stated, **given}.items():
        if (resource := flavors.plain(name)) != name:
            amounts[resource][name.rpartition("@")[2]] = amount
    if not any(name for each in amounts.values() for name in +each):
        return [], []
    plain = {name: amount for name, amount in given.items() if flavors.plain(name) == name}
    for resource in plain.keys() & amounts.keys():
        amounts[resource][NO_FLAVOR] = max(0, plain[resource] - amounts[resource].total())
    pattern = +amounts[
        min((name for name in amounts if +amounts[name]), key=lambda name: ("/" not in name, name))
    ]
    spread = sorted(plain.keys() - amounts.keys())
    for resource in spread:
        amounts[resource] = _spread(plain[resource], pattern)
    pools = [
        NodeInfo(
            flavored("pool", name),
            ResourceList.from_amounts({resource: each[name] for resource, each in amounts.items()}),
            Labels({_LABEL: name}),
            flavor=name,
        )
        for name in (*flavors.by_name, NO_FLAVOR)
    ]
    pools = [pool for pool in pools if not pool.allocatable.is_zero()]
    return pools, spread if pools[1:] else []


def why_no_pool(flavors: Flavors, pools: Sequence[NodeInfo], job: TraceJob) -> str:
    """A gang gets one flavor, unless it asks for nothing that is counted by flavor."""
    needs = job.requests.amounts.items()
    places = [
        min(pool.allocatable.amounts[resource] // amount for resource, amount in needs)
        for pool in pools
        if job.flavor in ("", pool.flavor)
    ]
    if (max(places, default=0) if flavors.divided_part(job.requests) else sum(places)) >= job.gang_size:
        return ""
    return f"it is larger than the pool of {f'flavor {job.flavor}' if job.flavor else 'each flavor'}"


def _spread(total: int, pattern: Counter[str]) -> Counter[str]:
    parts = Counter({name: total * weight // pattern.total() for name, weight in pattern.items()})
    parts[pattern.most_common(1)[0][0]] += total - parts.total()
    return parts
