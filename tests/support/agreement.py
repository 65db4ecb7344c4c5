"""What the tests that every part gives one answer share. FAIRWEIR_TEST_STATES=20000 runs more states."""

import dataclasses
import os
from contextlib import contextmanager

import pytest
from msgspec.structs import replace

from quota import ResourceList
from tests.support.untidy import FlavoredWorld, UntidyWorld

STATES = int(os.environ.get("FAIRWEIR_TEST_STATES", "300"))
BATCH = 150
batches = pytest.mark.parametrize(
    ("seeds", "kind"),
    [
        pytest.param(range(n, n + size), kind, id=f"{kind.__name__}-{n}")
        for kind, states, size in ((UntidyWorld, STATES, BATCH), (FlavoredWorld, STATES // 9, STATES // 9))
        for n in range(0, states, size)
    ],
)


@contextmanager
def noting(seed):
    try:
        yield
    except Exception as error:
        error.add_note(f"seed {seed}")
        raise


def pending(world):
    return [world.pods[uid] for uid in world.state.pods.pending]


def scheduler_would_start(world, pod):
    """The scheduler knows where it has put the pods that passed, and asks only if some node has room."""
    held = [each for each in world.state.reservations.by_uid.values() if each.is_held and each.node]
    assumed = {each.workload.uid: replace(each.workload.pod, node_name=each.node) for each in held}
    pods, world.pods = world.pods, world.pods | assumed
    roomy, world.pods = world.roomy(pod), pods
    return world.manager.pre_filter(pod).fits and bool(set(roomy) - set(world.manager.kept_nodes(pod)))


def raised_specs(world, remedy):
    specs = {}
    for step in remedy.steps:
        spec, field = (
            specs.get(step.group, world.state.groups[step.group].spec),
            step.action.name[-3:].lower(),
        )
        limit = getattr(spec, field).max(ResourceList.from_amounts({step.resource: step.amount}))
        specs[step.group] = dataclasses.replace(spec, **{field: limit})
    return specs.values()
