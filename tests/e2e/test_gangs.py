"""Under a stock kube-scheduler and Job controller, a gang starts whole or holds nothing.

FAIRWEIR_TEST_KILLS=30 kills the sidecar during more starts.
"""

import json
import os
import random
import time
from collections import Counter
from functools import partial

from quota.objects.kinds import JOBS, PODS
from tests.support.observe import events, refusals, running_by_app
from tests.support.waiting import wait_until

GPU = "nvidia.com/gpu"
KILLS = int(os.environ.get("FAIRWEIR_TEST_KILLS", "2"))


def gpus(count):
    return {GPU: str(count)}


def add_nodes(cluster, count, size=8):
    return [cluster.add_node(f"gpu-{number}", gpus(size)) for number in range(count)]


def team(cluster, name="team", **limits):
    cluster.create(cluster.quota(name, **limits))


def submit(cluster, name, members, size, quota="team", topology="", **options):
    declared = {"fairweir.io/gang-size": "all"} | (
        {"fairweir.io/gang-topology": topology} if topology else {}
    )
    job = cluster.job(name, members, gpus(size), quota=quota, annotations=declared, **options)
    job["spec"] |= {"backoffLimit": 0, "completionMode": "Indexed"}
    return cluster.create(job)


def pods_of(cluster, name):
    return cluster.list(PODS, labelSelector=f"job-name={name}")


def complete(cluster, name):
    for pod in pods_of(cluster, name):
        cluster.finish(pod)


def wait_for_pods(cluster, name, count):
    wait_until(lambda: len(pods_of(cluster, name)), f"the pods of {name}", equals=count)


def test_of_two_gangs_that_wait_for_six_gpus_one_starts_whole(cluster, stack):
    """Case W1."""
    blockers = [
        cluster.create(cluster.pod(f"old-{n}", gpus(2), nodeName=node))
        for n, node in enumerate(add_nodes(cluster, 3, 2))
    ]
    team(cluster, max=gpus(100))
    sidecar = stack.start()
    for number in range(4):
        for gang in ("first", "second"):
            declared = {"fairweir.io/gang": gang, "fairweir.io/gang-size": "4"}
            cluster.create(
                cluster.pod(
                    f"{gang}-{number}", gpus(1), quota="team", labels={"app": gang}, annotations=declared
                )
            )
    cluster.delete(blockers[0])
    wait_until(lambda: len(refusals(cluster)), equals=8)
    for pod in blockers[1:]:
        cluster.delete(pod)
    wait_until(lambda: running_by_app(cluster), equals={"first": 4})
    wait_until(lambda: sorted(refusals(cluster)), equals=[f"second-{number}" for number in range(4)])
    assert (running_by_app(cluster), sidecar.figure("team", "used", GPU)) == ({"first": 4}, 4)


def test_each_pod_of_a_gang_says_what_it_waits_for_now(cluster, stack):
    node, *_ = add_nodes(cluster, 3)
    cluster.create(cluster.pod("old", gpus(8), quota="team", nodeName=node))
    team(cluster, max=gpus(16))
    stack.start()
    declared = {"fairweir.io/gang": "train", "fairweir.io/gang-size": "2"}
    for name, cause in (("first", "fewer than its 2 pods exist"), ("second", "would exceed its max")):
        cluster.create(cluster.pod(name, gpus(8), quota="team", annotations=declared))
        wait_until(lambda cause=cause: {cause in each for each in refusals(cluster).values()}, equals={True})


def test_two_jobs_that_each_need_every_node_run_one_after_the_other(cluster, stack):
    """Case W2."""
    add_nodes(cluster, 4)
    cluster.start_controllers()
    for name in "ab":
        team(cluster, name, min=gpus(16), max=gpus(32))
    sidecar = stack.sidecar("--backfill", "--reclaim=on", "--reclaim-after=0s")
    for name in "ab":
        submit(cluster, name, 4, 8, quota=name)
        wait_for_pods(cluster, name, 4)
    stack.scheduler(sidecar.extender_url)
    wait_until(lambda: running_by_app(cluster), equals={"a": 4})
    complete(cluster, "a")
    wait_until(lambda: running_by_app(cluster), equals={"b": 4})
    assert sidecar.logged("evicted") == []


def test_linked_roles_start_together(cluster, stack):
    """Case W3, with Koordinator's keys."""
    cluster.add_node("node", {"cpu": "6"})
    cluster.start_controllers()
    team(cluster, max={"cpu": "100"})
    stack.start()
    for role in ("server", "worker"):
        for job in "xy":
            linked = json.dumps([f"{cluster.namespace}/{job}-{each}" for each in ("server", "worker")])
            keys = {"name": f"{job}-{role}", "min-available": "1", "groups": linked}
            declared = {f"gang.scheduling.koordinator.sh/{key}": text for key, text in keys.items()}
            cluster.create(cluster.job(f"{job}-{role}", 1, {"cpu": "3"}, quota="team", annotations=declared))
        if role == "server":
            wait_until(
                lambda: sum("is not ready to start" in each for each in refusals(cluster).values()), equals=2
            )
    wait_until(lambda: len(running_by_app(cluster)), equals=2)
    assert sorted(running_by_app(cluster)) in (["x-server", "x-worker"], ["y-server", "y-worker"])


def add_executor(cluster, driver):
    name = driver["metadata"]["name"]
    pod = cluster.pod(f"{name}-executor", {"cpu": "2"}, quota="team")
    owner = {
        "apiVersion": "v1",
        "kind": "Pod",
        "name": name,
        "uid": driver["metadata"]["uid"],
        "controller": True,
    }
    pod["metadata"]["ownerReferences"] = [owner]
    return cluster.create(pod)


def test_drivers_that_declare_their_executors_run_one_at_a_time_and_others_are_told_to(cluster, stack):
    """Case W4."""
    cluster.add_node()
    team(cluster, max={"cpu": "3"})
    sidecar, declared = stack.start(), {"fairweir.io/later-requests": "cpu=2"}
    drivers = {name: cluster.create(cluster.pod(name, quota="team", annotations=declared)) for name in "xyz"}
    for name, driver in drivers.items():
        wait_until(cluster.bound, equals=[name])
        executor = add_executor(cluster, driver)
        wait_until(cluster.bound, equals=[name, f"{name}-executor"])
        for pod in (executor, driver):
            cluster.finish(pod)

    silent = [cluster.create(cluster.pod(name, quota="team")) for name in "uvw"]
    wait_until(cluster.bound, equals=list("uvw"))
    for driver in silent:
        add_executor(cluster, driver)
    wait_until(lambda: len(refusals(cluster)), equals=3)
    explanation = sidecar.run("explain", f"{cluster.namespace}/u-executor").stdout
    assert "eadlock" in explanation and "fairweir.io/later-requests" in explanation


def test_a_guaranteed_gang_takes_a_borrowing_one_whole_whose_job_waits_and_runs_again(cluster, stack):
    add_nodes(cluster, 3)
    cluster.add_node("small", gpus(2))
    cluster.start_controllers()
    cluster.start_kubelet()
    team(cluster, "owner", min=gpus(16), max=gpus(26))
    team(cluster, "borrower", max=gpus(26))
    stack.start("--reclaim=on", "--reclaim-after=0s", "--backfill")
    submit(cluster, "borrowed", 3, 8, quota="borrower")
    wait_until(lambda: running_by_app(cluster), equals={"borrowed": 3})
    submit(cluster, "owed", 2, 8, quota="owner")
    wait_until(lambda: running_by_app(cluster), equals={"owed": 2})
    wait_until(
        lambda: [message.endswith("Its gang goes whole") for _, message in events(cluster, "QuotaReclaimed")],
        equals=[True] * 3,
    )
    complete(cluster, "owed")
    wait_until(lambda: running_by_app(cluster), equals={"borrowed": 3})
    assert not cluster.get(JOBS, "borrowed")["status"].get("failed")


def test_a_gang_that_stays_partly_bound_is_taken_back_with_reclaim_off_and_its_job_does_not_fail(
    cluster, stack
):
    """The scheduler will put only one member in a zone, for a reason that fairweir does not see.

    In gate mode the other member goes too, since it cannot be gated again.
    """
    for number in range(2):
        cluster.add_node(f"gpu-{number}", gpus(8), labels={"zone": "a"})
    cluster.start_controllers()
    cluster.start_kubelet()
    team(cluster, max=gpus(16))
    stack.start("--start-timeout=2s")
    spread = {"maxSkew": 1, "minDomains": 2, "topologyKey": "zone", "whenUnsatisfiable": "DoNotSchedule"}
    spread["labelSelector"] = {"matchLabels": {"job-name": "train"}}
    submit(cluster, "train", 2, 8, topologySpreadConstraints=[spread])
    wait_until(lambda: len(events(cluster, "GangTakenBack")), equals=1 + cluster.gates)
    wait_until(lambda: [pod["spec"].get("nodeName") for pod in pods_of(cluster, "train")], equals=[None] * 2)
    wait_until(lambda: "its last start failed, and it backs off" in str(events(cluster, "GangWaits")))
    assert not cluster.get(JOBS, "train")["status"].get("failed")


def test_gangs_start_where_the_scheduler_looks_at_only_some_of_the_nodes(cluster, stack):
    """Of 300 nodes with room it offers about 140, which start at another node each time."""
    for number in range(300):
        cluster.add_node(f"gpu-{number:03}", gpus(8), labels={"rack": str(number // 12)})
    cluster.start_controllers()
    team(cluster, max=gpus(1000))
    sidecar = stack.start()
    submit(cluster, "anywhere", 24, 8)
    submit(cluster, "one-rack", 12, 8, topology="rack")
    wait_until(lambda: running_by_app(cluster), equals={"anywhere": 24, "one-rack": 12})
    assert len({int(pod["spec"]["nodeName"][-3:]) // 12 for pod in pods_of(cluster, "one-rack")}) == 1
    assert (sidecar.logged("turn missed"), sidecar.logged("write failed")) == ([], [])


def test_a_failed_members_node_is_kept_while_its_job_waits_to_replace_it(cluster, stack):
    add_nodes(cluster, 2)
    cluster.start_controllers()
    team(cluster, max=gpus(100))
    stack.start()
    cluster.patch(submit(cluster, "train", 2, 8), {"spec": {"backoffLimit": 3}})
    wait_until(lambda: len(cluster.bound()), equals=2)
    cluster.create(cluster.pod("small", gpus(1), quota="team"))
    cluster.finish(pods_of(cluster, "train")[0], "Failed")
    wait_until(lambda: (len(pods_of(cluster, "train")), len(cluster.bound())), equals=(3, 2))
    assert "small" not in cluster.bound()


def test_with_the_sidecar_killed_during_starts_each_gang_ends_whole_or_holds_nothing(cluster, stack):
    """Every second time, a pod that asks nobody takes a node meanwhile, so that the gang cannot be completed."""
    nodes, rng, cut_short = add_nodes(cluster, 12), random.Random(0), 0
    cluster.start_controllers()
    cluster.start_kubelet()
    team(cluster, max=gpus(1000))
    sidecar = stack.start("--no-resource-quotas", "--log-level=debug", "--eviction-rate=6000")
    command = sidecar.command
    for number in range(10 * KILLS):
        name, before, steps = f"job-{number}", len(sidecar.logged("admitted")), rng.randint(1, 16)
        job = submit(cluster, name, 24, 4)
        if cluster.gates:
            kill_after(sidecar, partial(writes_to_release, cluster, name), 2 * steps)
        else:
            kill_after(sidecar, lambda: sidecar.log.read_text().count('"admitted"'), before + steps)
        taken = Counter(pod["spec"].get("nodeName") for pod in pods_of(cluster, name))
        free = [node for node in nodes if not taken[node]][-1:] * (cut_short % 2)
        intruders = [
            cluster.create(cluster.pod(f"intruder-{number}", gpus(8), nodeName=node, labels={"app": "x"}))
            for node in free
        ]
        # A gang that can be completed must not be taken back because the machine is slow.
        sidecar.command = [*command, "--start-timeout=3s"] if intruders else command
        sidecar.start()
        sidecar.wait_ready()
        outcomes = [{name: 24, "x": 1}, {"x": 1}] if intruders else [{name: 24}]
        wait_until(lambda outcomes=outcomes: running_by_app(cluster) in outcomes)
        assert not cluster.get(JOBS, name)["status"].get("failed")
        if (cut_short := cut_short + bool(taken[None])) == KILLS:
            break
        for each in (job, *pods_of(cluster, name), *intruders):
            cluster.delete(each, ignore=[404])
        wait_until(lambda name=name: pods_of(cluster, name), equals=[])
    assert cut_short == KILLS


def writes_to_release(cluster, name):
    """The log tells of a gang only once all of it is released. Each member is nominated first."""
    return sum(
        2 if "schedulingGates" not in pod["spec"] else "nominatedNodeName" in pod["status"]
        for pod in pods_of(cluster, name)
    )


def kill_after(sidecar, steps_done, steps):
    """`wait_until` pauses for longer than a start takes."""
    deadline = time.monotonic() + 60
    while steps_done() < steps:
        assert time.monotonic() < deadline, f"the start did not get to step {steps}"
    sidecar.kill()
