"""Seeded server states: a valid tree, some nodes or one pool, and more pods than fit."""

import random
import time

from quota import ResourceList
from quota.elastic import Options, QuotaPod, QuotaSpec
from quota.elastic.engine import Engine
from quota.elastic.model.charge import footprint
from quota.elastic.model.node import NodeInfo
from server.service.settings import ReclaimMode, Settings
from server.service.state import State
from tests.support.inside import state_of

RESOURCES = ("cpu", "gpu")


def generated_specs(rng: random.Random) -> list[QuotaSpec]:
    """Always the same names and parents, so that one set can replace another."""

    def subtree(name, parent, most_min, children):
        mins = {each: rng.randint(0, most_min[each]) for each in RESOURCES}
        named = [each for each in RESOURCES if not parent or rng.random() < 0.7]
        weighted = rng.random() < 0.25
        yield QuotaSpec(
            name,
            parent=parent,
            is_parent=bool(children),
            min=ResourceList(mins),
            max=ResourceList({each: mins[each] + rng.choice([0, 2, 6, 20]) for each in named}),
            shared_weight=ResourceList({each: rng.randint(0, 3) for each in RESOURCES if weighted}),
            allow_lent_resource=rng.random() < 0.85,
            namespaces=(name,),
            namespace="default",
        )
        for child, below in children.items():
            yield from subtree(child, name, {each: mins[each] // len(children) for each in RESOURCES}, below)

    shape = {"p": {"p1": {}, "p2": {"p21": {}, "p22": {}}}, "a": {}, "b": {}}
    most = dict.fromkeys(RESOURCES, 12)
    return [spec for name, children in shape.items() for spec in subtree(name, "", most, children)]


def node_with_room(state, pod):
    roomy = state.room.nodes_for(footprint(pod.requests), state.nodes.accepting(pod))
    return next(state.nodes.names(roomy), None) if state.knows_nodes else ""


def generated_state(seed: int) -> State:
    """The same seed gives an equal state."""
    rng = random.Random(seed)
    options = Options(
        scale_min=rng.random() < 0.8,
        check_parent=rng.random() < 0.8,
        guarantee_usage=rng.random() < 0.15,
        backfill=rng.random() < 0.25,
        in_cluster=rng.random() < 0.5,
        default_max=ResourceList(cpu=3),
    )
    manager = Engine(options, now=time.time())
    inner = state_of(manager)
    if options.in_cluster:
        for number in range(rng.randint(2, 4)):
            inner.put_node(f"n{number}", NodeInfo(f"n{number}", ResourceList(cpu=8, gpu=6)))
    else:
        manager.set_capacity(ResourceList(cpu=rng.randint(8, 32), gpu=rng.randint(6, 24)))
    manager.apply_quotas(generated_specs(rng))
    for number in range(rng.randint(10, 30)):
        pod = QuotaPod(
            f"u{number}",
            namespace=rng.choice(["p1", "p21", "p22", "a", "a", "b", "b", "elsewhere"]),
            name=f"pod-{number}",
            requests=ResourceList(cpu=rng.choice(["500m", 1, 2, 5]), gpu=rng.choice([0, 1, 1, 2, 4])),
            priority=rng.choice([0, 0, 10]),
            non_preemptible=rng.random() < 0.15,
            created=number,
        )
        manager.apply_pod(pod)
        admitted = rng.random() < (0.85 if manager.pre_filter(pod).fits else 0.1)
        if admitted and (node := node_with_room(inner, pod)) is not None:
            manager.post_bind(pod.uid, node or "somewhere")
    reclaim = rng.choice([ReclaimMode.OFF, ReclaimMode.ON])
    return State(Settings(options=options, reclaim=reclaim), manager)


def everything(state: State):
    """All that can be seen of a state, for telling that it has not changed."""
    inner, manager = state_of(state.engine), state.engine
    return (
        [manager.get_quota(name, include_pods=True) for name in manager.quota_names()],
        [(info.pod, info.state, info.is_demand) for info in inner.pods.infos.values()],
        [group.spec for group in inner.tree],
        (inner.version, inner.spec_version, inner.reservations.all_nominees()),
    )
