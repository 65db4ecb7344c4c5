"""What the tests that every part gives one answer share. FAIRWEIR_TEST_STATES=20000 runs more states."""

import dataclasses
import math
import os
from contextlib import contextmanager

import pytest
from msgspec.structs import replace

from quota import ResourceList
from quota.elastic import Gang, QuotaPod
from server.simulator.policy import Policy
from server.simulator.replay import replay
from tests.support.reclaim_world import node
from tests.support.untidy import FlavoredWorld, QueueWorld, UntidyWorld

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


def assert_starts_as_simulated(case, reserve_after, start):
    """Submits the case's jobs as pods. Returns the jobs that were submitted and the start times, both by name.

    `start(world)` is the scheduler. It is called whenever anything has happened, and returns the UIDs that it binds.
    """
    simulated = replay(case, Policy.ELASTIC, 30, reserve_after=reserve_after)
    world = QueueWorld(*case.specs, nodes=[node("pool", **case.capacity)], reserve_after=reserve_after)
    hopeless = {each.job.line for each in simulated.never_ran if each.queued is None}
    jobs = {f"{job.line:010}": job for job in case.jobs if job.requests and job.line not in hopeless}
    starts, ends, submits = {}, {}, {name: job.submit for name, job in jobs.items()}
    while (now := min([*submits.values(), *ends.values(), world.manager.next_deadline() * 1000])) < math.inf:
        world.advance(now / 1000)
        world.expire(world.now)
        for uid in [uid for uid, end in ends.items() if end == now]:
            world.delete(world.pods[uid])
            del ends[uid]
        for name in [name for name, submit in submits.items() if submit == now]:
            _submit(world, name, jobs[name])
            del submits[name]
        for uid in start(world):
            name = world.pods[uid].name
            assert starts.setdefault(name, now) == now
            ends[uid] = now + jobs[name].duration
    assert starts == {f"{run.job.line:010}": run.start for run in simulated.runs if run.job.requests}
    return jobs, starts


def _submit(world, name, job):
    """Every UID has the form of a gang's, so that ties go to the earlier row, as they do in the simulator."""
    gang = Gang(name, job.gang_size) if job.gang_size > 1 else None
    pod = QuotaPod("", name=name, quota=job.quota, requests=job.requests, priority=job.priority, gang=gang)
    for number in range(job.gang_size):
        world.put(replace(pod, uid=f"gang {name}.{number}", created=world.now))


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
