"""An engine with four 8-GPU nodes in two racks, and short ways to give it pods and gangs."""

from quota import ResourceList
from quota.elastic import Gang, Options, QuotaPod
from quota.elastic.engine import Engine
from quota.objects.meta import Labels
from tests.support.reclaim_world import node

RACKS = [node(f"n{n}", Labels(rack=f"r{n // 2}"), gpu=8, cpu=8) for n in range(4)]


def cluster(*specs, nodes=RACKS, **options):
    engine = Engine(Options(in_cluster=True, queue=True, **options), reclaim_after=0)
    engine.apply_quotas(specs)
    for each in nodes:
        engine.put_node(each.name, each)
    return engine


def add(engine, name, quota, gpu=8, on="", cpu=0, **fields):
    requests = ResourceList(gpu=gpu, cpu=cpu).without_zeros()
    engine.apply_pod(pod := QuotaPod(name, quota=quota, requests=requests, node_name=on, **fields))
    return pod


def gang(engine, name, quota, size, count=None, on=(), topology="", **fields):
    nodes = [*on, *[""] * ((count or size) - len(on))]
    declared = Gang(name, size, topology)
    return [
        add(engine, f"{name}-{n}", quota, on=each, gang=declared, **fields) for n, each in enumerate(nodes)
    ]
