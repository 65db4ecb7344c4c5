"""The contended load that the benchmarks share. The same seed gives the same load.

Demand is 1.5 times capacity in each of three resources. Groups have one of 64 weights, run all that fits in their
runtime, and have more waiting.
"""

from __future__ import annotations

import dataclasses
import itertools
import math
import random
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from quota import ResourceList
from quota.elastic import DEFAULT, ROOT, Flavor, GroupQuotaManager, QuotaPod, QuotaSpec

GPU = "nvidia.com/gpu"
PODS_PER_GROUP = 30
DEFAULT_SHARE = 0.1
"""The part of the new pods that go to the default group. Each that starts or ends moves the pool."""

_REQUESTS = [
    ResourceList({"cpu": f"{cpu}m", "memory": f"{memory}Mi", GPU: gpus}).without_zeros()
    for cpu in (100, 250, 500, 1000, 1500, 2000, 4000)
    for memory in (256, 500, 1024, 2048, 3000, 4096, 8192)
    for gpus in (0, 1, 1, 2)
]


@dataclass(frozen=True, slots=True)
class Shape:
    fanouts: tuple[int, ...]
    """How many children each group has, level by level."""
    scaled: bool = False
    """Whether the mins add up to more than the capacity, so that they are being scaled."""
    flavors: int = 0
    """The GPUs are in so many equal pools. Each leaf has half its min in one, and a third of its max in the next."""
    distinct_weights: bool = False
    """Whether no two groups have the same weight, as when weights default to maxes. Otherwise there are 64."""

    @property
    def leaves(self) -> int:
        return math.prod(self.fanouts)

    def __str__(self) -> str:
        name = "x".join(map(str, self.fanouts)) if self.fanouts[1:] else f"flat {self.leaves:,}"
        traits = {
            "mins scaled": self.scaled,
            f"{self.flavors} flavors": self.flavors,
            "distinct weights": self.distinct_weights,
        }
        return ", ".join([name, *(trait for trait, has in traits.items() if has)])


SHAPES = tuple(
    Shape(fanouts, scaled)
    for scaled in (False, True)
    for fanouts in ((10,), (100,), (1000,), (5000,), (10, 10, 10))
)


@dataclass(frozen=True, slots=True)
class Load:
    capacity: ResourceList
    specs: list[QuotaSpec]
    """Parents before their children."""
    pods: list[QuotaPod]
    """Those that fit have a `node_name`."""
    flavors: Sequence[Flavor] = ()

    def start(self) -> GroupQuotaManager:
        manager = GroupQuotaManager()
        manager.set_flavors(self.flavors)
        manager.set_capacity(self.capacity)
        manager.apply_quotas(self.specs)
        for pod in self.pods:
            manager.apply_pod(pod)
        return manager


def contended(shape: Shape, pod_count: int | None = None, seed: int = 0) -> Load:
    """`pod_count` pods, running or waiting; by default `PODS_PER_GROUP` for each leaf."""
    rng = random.Random(seed)
    leaves = [_name(path) for path in itertools.product(*map(range, shape.fanouts))]
    count = PODS_PER_GROUP * shape.leaves if pod_count is None else pod_count
    pods = [_pod(rng, f"pod-{number}", rng.choice(leaves)) for number in range(count)]
    demand = Counter[str]()
    for pod in pods:
        demand.update(pod.requests.amounts)
    capacity = {resource: amount * 2 // 3 for resource, amount in demand.items()}
    pool = ResourceList({GPU: capacity[GPU] // (shape.flavors or 1)})
    flavors = [Flavor(f"model-{number}", capacity=pool) for number in range(shape.flavors)]
    load = Load(ResourceList.from_amounts(capacity), _specs(rng, shape, capacity, ()), pods, flavors)
    manager = load.start()
    for number, pod in enumerate(pods):
        if (decision := manager.reserve(pod)).fits:
            pods[number] = replace(pod, node_name=f"node-{number // 30}", flavor=decision.flavor)
    return load


def new_pods(
    specs: Sequence[QuotaSpec], seed: int = 0, default_share: float = DEFAULT_SHARE
) -> Iterator[QuotaPod]:
    """Endless pods that have not been seen before, each in a random leaf or in the default group."""
    rng = random.Random(f"new pods {seed}")
    leaves = [spec.name for spec in specs if not spec.is_parent]
    for number in itertools.count():
        group = DEFAULT if rng.random() < default_share else rng.choice(leaves)
        yield _pod(rng, f"new-{seed}-{number}", group)


def _specs(
    rng: random.Random, shape: Shape, capacity: dict[str, int], path: tuple[int, ...]
) -> list[QuotaSpec]:
    """The group at `path`, unless that is the root, and all below it."""
    below = shape.fanouts[len(path) :]
    families = [_specs(rng, shape, capacity, (*path, number)) for number in range(below[0] if below else 0)]
    descendants = [spec for family in families for spec in family]
    if not path:
        return descendants
    even = {resource: amount * math.prod(below) // shape.leaves for resource, amount in capacity.items()}
    percent = (90, 170) if shape.scaled else (20, 80)
    guarantee = sum((family[0].min for family in families), ResourceList()) or ResourceList.from_amounts(
        {resource: amount * rng.randint(*percent) // 100 for resource, amount in even.items()}
    )
    weight = rng.randint(1, 64)
    if shape.distinct_weights:
        weight = weight * max(shape.fanouts) + path[-1]
    spec = QuotaSpec(
        _name(path),
        parent=_name(path[:-1]) if path[1:] else ROOT,
        is_parent=bool(below),
        min=guarantee,
        max=ResourceList.from_amounts({resource: amount * 3 for resource, amount in even.items()}),
        shared_weight=ResourceList(dict.fromkeys(even, weight)),
    )
    return [
        _with_flavors(spec, shape.flavors, sum(path)) if shape.flavors and not below else spec,
        *descendants,
    ]


def _with_flavors(spec: QuotaSpec, count: int, number: int) -> QuotaSpec:
    own, other = (f"{GPU}@model-{each % count}" for each in (number, number + 1))
    return dataclasses.replace(
        spec,
        min=spec.min + ResourceList({own: spec.min.amounts[GPU] // 2}),
        max=spec.max + ResourceList({other: spec.max.amounts[GPU] // 3}),
    )


def _name(path: tuple[int, ...]) -> str:
    return "-".join(["group", *map(str, path)])


def _pod(rng: random.Random, uid: str, group: str) -> QuotaPod:
    return QuotaPod(uid, namespace=group, name=uid, quota=group, requests=rng.choice(_REQUESTS))
