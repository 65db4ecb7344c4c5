"""The ways of sharing that are compared, and the engine that each one runs on."""

from __future__ import annotations

import enum
from collections.abc import Sequence
from dataclasses import replace

from quota import ResourceList
from quota.elastic import Options, QuotaSpec
from quota.elastic.engine import Engine, Flavors, GroupView, NodeInfo


class Policy(enum.StrEnum):
    FIXED = "fixed"
    ELASTIC = "elastic"
    RECLAIM = "reclaim"

    @property
    def meaning(self) -> str:
        return {
            Policy.FIXED: "max = min, so nothing is lent",
            Policy.ELASTIC: "idle quota is lent; nothing is evicted",
            Policy.RECLAIM: "elastic, with reclaim and backfill",
        }[self]

    @property
    def backfills(self) -> bool:
        return self is Policy.RECLAIM


def engine_for(
    policy: Policy,
    specs: Sequence[QuotaSpec],
    nodes: Sequence[NodeInfo],
    reclaim_after: float,
    reserve_after: float,
    flavors: Flavors,
    half_life: float | None = None,
) -> Engine:
    engine = Engine(
        Options(backfill=policy.backfills, queue=True, reserve_after=reserve_after, half_life=half_life),
        reclaim_after,
        evicts=policy is Policy.RECLAIM,
    )
    engine.set_flavors(flavors.by_name.values())
    engine.apply_quotas(specs)
    for node in nodes:
        engine.put_node(node.name, node)
    if policy is Policy.FIXED:
        groups = engine.view.groups
        # A resource that no min names was never divided, and a max of zero for it would stop every job.
        divided = {flavors.plain(resource) for spec in specs for resource in spec.min}
        engine.apply_quotas([_fixed(spec, groups[spec.name], divided, flavors) for spec in specs])
    return engine


def backfill_engine(specs: Sequence[QuotaSpec], capacity: ResourceList, flavors: Flavors) -> Engine:
    """With no nodes and no queue, it admits whatever the maxes, the unlent mins and the capacity leave room for."""
    engine = Engine(Options(backfill=True))
    engine.set_flavors(flavors.by_name.values())
    engine.apply_quotas(specs)
    engine.set_capacity(capacity)
    return engine


def _fixed(spec: QuotaSpec, group: GroupView, divided: set[str], flavors: Flavors) -> QuotaSpec:
    """The part of a min that names no flavor may be used on any, but not where another group has a min of it."""
    mins, ceilings = flavors.with_plain_totals(spec.min).amounts, dict[str, int]()
    for resource in sorted(divided & group.max.keys()):
        ceilings[resource], names = mins.get(resource, 0), flavors.of(resource)
        anywhere = ceilings[resource] - sum(mins.get(name, 0) for name in names)
        ceilings |= {name: min(group.max[name], mins.get(name, 0) + anywhere) for name in names}
    unlent = {name: 0 for name in spec.min if flavors.plain(name) != name}
    return replace(
        spec,
        max=ResourceList({**spec.max, **ResourceList.from_amounts(ceilings)}),
        no_ceiling=(),
        lending_limit=ResourceList({**spec.lending_limit, **unlent}),
    )
