"""The ways of sharing that are compared, and the engine that each one runs on."""

from __future__ import annotations

import enum
from collections.abc import Sequence
from dataclasses import replace

from quota import ResourceList
from quota.elastic import Options, QuotaSpec
from quota.elastic.engine import Engine, NodeInfo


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
) -> Engine:
    engine = Engine(
        Options(backfill=policy.backfills, queue=True, reserve_after=reserve_after), reclaim_after
    )
    engine.apply_quotas(specs)
    for node in nodes:
        engine.put_node(node.name, node)
    if policy is Policy.FIXED:
        groups = engine.view.groups
        # A resource that no min names was never divided, and a max of zero for it would stop every job.
        divided = {resource for spec in specs for resource in spec.min}
        engine.apply_quotas([_fixed(spec, divided & groups[spec.name].max.keys()) for spec in specs])
    return engine


def backfill_engine(specs: Sequence[QuotaSpec], capacity: ResourceList) -> Engine:
    """With no nodes and no queue, it admits whatever the maxes, the unlent mins and the capacity leave room for."""
    engine = Engine(Options(backfill=True))
    engine.apply_quotas(specs)
    engine.set_capacity(capacity)
    return engine


def _fixed(spec: QuotaSpec, resources: set[str]) -> QuotaSpec:
    ceilings = {resource: spec.min.get(resource, 0) for resource in sorted(resources)}
    return replace(spec, max=ResourceList({**spec.max, **ceilings}), no_ceiling=())
