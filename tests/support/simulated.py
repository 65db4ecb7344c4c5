"""Scenarios for the simulator: written out as cases, or drawn from a seed."""

import json
import random
import re

from quota import ResourceList
from server.files.manifests import parse_manifests
from server.files.trace import TraceJob
from server.simulator.scenario import prepare

GPU = "nvidia.com/gpu"
_LABEL = "quota.scheduling.koordinator.sh/"


def group(name, min, max, **labels):
    """An ElasticQuota. A bare number is GPUs."""
    labels = {_LABEL + key.replace("_", "-"): value for key, value in labels.items()}
    return {
        "apiVersion": "scheduling.sigs.k8s.io/v1alpha1",
        "kind": "ElasticQuota",
        "metadata": {"name": name, "labels": labels},
        "spec": {"min": _resources(min), "max": _resources(max)},
    }


def node(name, allocatable=8, taints=(), cordoned=False, ready=True):
    """A taint is written as for kubectl: `key=value:Effect`."""
    parts = [re.fullmatch(r"([^=]+)=?(.*):(\w+)", taint).groups() for taint in taints]
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name},
        "spec": {
            "unschedulable": cordoned,
            "taints": [dict(zip(("key", "value", "effect"), each, strict=True)) for each in parts],
        },
        "status": {
            "allocatable": _resources(allocatable),
            "conditions": [{"type": "Ready", "status": str(ready)}],
        },
    }


def job(name, quota, submit, duration, requests=1, priority=0, gang_size=1):
    """Times are in seconds."""
    requests = ResourceList(_resources(requests))
    return TraceJob(
        name, quota, round(submit * 1000), round(duration * 1000), priority, requests, 0, gang_size
    )


def manifest(objects) -> str:
    return json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})


def scenario(objects, capacity, jobs, on_nodes=False):
    documents = parse_manifests(manifest(objects).encode(), "quotas.json")
    numbered = [each._replace(line=line) for line, each in enumerate(jobs, 2)]
    pool = None if capacity is None else ResourceList(_resources(capacity))
    return prepare(documents, pool, numbered, "trace.csv", on_nodes)


def seeded(seed, on_nodes=False, gangs=False):
    """A busy pool under a tree, with jobs of mixed sizes and priorities, and memory that only the pool limits.

    With `on_nodes`, the same jobs get a few unlike nodes, of which some are tainted or take no jobs.
    """
    rng = random.Random(seed)

    def amounts(least, most):
        return {GPU: rng.randint(least, most), "cpu": 2 * rng.randint(least, most)}

    def lends():
        return rng.choice(["true", "true", "true", "false"])

    groups = [
        group("team", {GPU: 8, "cpu": 16}, amounts(8, 14), is_parent="true"),
        *(
            group(name, amounts(1, 4), amounts(4, 12), parent="team", allow_lent_resource=lends())
            for name in "ab"
        ),
        *(group(name, amounts(0, 4), amounts(4, 14), allow_lent_resource=lends()) for name in "cd"),
    ]
    names = rng.choice([[*"abcd"], [*"abcd"], [*"abcd", "team", "koordinator-default-quota"]])
    shapes = [
        {GPU: rng.choice([0, 1, 1, 2, 3, 5]), "cpu": rng.randint(0, 6), "memory": rng.randint(0, 4)}
        for _ in range(4)
    ]
    priorities = rng.choice([[0], [0, 0, 5, 9]])
    jobs = [
        job(
            f"job-{n}",
            rng.choice(names),
            5 * rng.randrange(60),
            5 * rng.randrange(40),
            rng.choice(shapes),
            rng.choice(priorities),
        )
        for n in range(40)
    ]
    if gangs:
        jobs = [each._replace(gang_size=rng.choice([1, 1, 2, 3])) for each in jobs]
    jobs.append(job("last", "a", 300, 1))
    if on_nodes:
        states = [{}, {}, {"taints": [f"{GPU}:NoSchedule"]}, {"taints": ["other:NoSchedule"]}]
        states += [{"cordoned": True}, {"ready": False}, {}]
        nodes = [
            node(
                f"node-{n}",
                {**amounts(2, 6), "memory": rng.choice([6, 50]), "pods": rng.choice([2, 9])},
                **state,
            )
            for n, state in enumerate([{}, {}, *rng.sample(states, 3)])
        ]
        return scenario([*groups, *nodes], None, jobs, on_nodes=True)
    return scenario(groups, {**amounts(10, 16), "memory": rng.choice([16, 100])}, jobs)


def _resources(given):
    return given if isinstance(given, dict) else {GPU: given}
