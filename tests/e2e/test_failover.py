"""Two replicas share one Lease. Each is a real kube-scheduler and its sidecar or, in gate mode, a server alone."""

import json
import os
import random
import signal
import subprocess
from collections import Counter

import pytest

from tests.support.kube_scheduler import scheduler_config
from tests.support.kubelet import Routine
from tests.support.observe import woken
from tests.support.replicas import (
    Churn,
    GateReplica,
    Replica,
    ask_filter,
    bound_cpu,
    cpu_of,
    group_of,
    is_active,
    lease,
    renew,
)
from tests.support.sandbox_objects import QUOTA_PREFIX
from tests.support.sidecar import Sidecar
from tests.support.waiting import wait_until

SEEDS = [int(seed) for seed in os.environ.get("FAIRWEIR_TEST_SEEDS", "0").split(",")]
"""Seeds that are not multiples of 3 add more faults, and take longer."""


@pytest.fixture
def replicas(cluster, stack):
    """Starts two replicas, and returns the leader first."""
    if cluster.gates:
        cluster.start_scheduler()
    elif subprocess.run(["sh", "-c", "unshare -Uru true"], capture_output=True).returncode:
        pytest.skip("each scheduler needs a host name of its own, and this machine allows no UTS namespace")

    def start(*flags, **options):
        kind = GateReplica if cluster.gates else Replica
        first, second = (kind(cluster, stack, f"replica-{each}", *flags, **options) for each in "ab")
        orders = (first, second), (second, first)
        return wait_until(lambda: next((pair for pair in orders if is_active(pair[0].sidecar)), None))

    return start


@pytest.mark.only("extender", reason="it is the scheduler that takes the Lease")
def test_a_replica_that_takes_over_counts_what_it_had_not_seen(cluster, replicas):
    cluster.add_node()
    quota = cluster.create(cluster.quota("team", max={"cpu": "10"}, namespaces=[cluster.namespace]))
    leader, standby = replicas()
    for number in range(6):
        cluster.create(cluster.pod(f"early-{number}"))
    wait_until(lambda: (len(cluster.bound()), standby.sidecar.figure("team", "used")), equals=(6, 6))
    assert "standby" in ask_filter(standby.sidecar, cluster.pod("asked"))["Error"]

    standby.sidecar.process.send_signal(signal.SIGSTOP)
    for number in range(4):
        cluster.create(cluster.pod(f"late-{number}"))
    wait_until(lambda: len(cluster.bound()), equals=10)
    leader.sidecar.kill()
    leader.scheduler.terminate()
    extra = cluster.create(cluster.pod("extra"))
    wait_until(lambda: standby.holds_lease)
    standby.sidecar.process.send_signal(signal.SIGCONT)

    wait_until(lambda: "Unschedulable" in str(cluster.refresh(extra)["status"]))
    assert "fairweir" in str(cluster.refresh(extra)["status"])
    assert len(cluster.bound()) == 10
    cluster.patch(quota, {"spec": {"max": {"cpu": "11"}}})
    wait_until(lambda: len(cluster.bound()), equals=11)
    wait_until(lambda: cluster.refresh(quota).get("status"), equals={"used": {"cpu": "11"}})


@pytest.mark.only("extender", reason="it is the scheduler that takes the Lease")
def test_a_sidecar_follows_its_own_lease_through_every_change(cluster, stack):
    """The test plays the schedulers, and the sidecar may read that one Lease and no other."""
    node = cluster.add_node()
    quota = cluster.create(cluster.quota("team", max={"cpu": "2"}, namespaces=[cluster.namespace]))
    running = [cluster.create(cluster.pod(f"running-{number}", nodeName=node)) for number in range(3)]
    waiting = cluster.create(cluster.pod("waiting"))
    cluster.create(lease(cluster))
    kinds = ["pods", "nodes", "elasticquotas", "replicasets", "jobs", "poddisruptionbudgets"]
    rules = [
        {"apiGroups": ["*"], "resources": kinds, "verbs": ["get", "list", "watch", "patch"]},
        {"apiGroups": [""], "resources": ["events", "pods/eviction"], "verbs": ["create"]},
        {"apiGroups": ["*"], "resources": ["leases"], "resourceNames": [cluster.name], "verbs": ["get"]},
    ]
    holder = "host-2_1"
    renewals = Routine(lambda: holder and renew(cluster, holder, seconds=3), 0.2)
    stack.callback(renewals.stop)
    sidecar = stack.sidecar(
        f"--kubeconfig={cluster.add_account('sidecar', rules)}",
        f"--lease={cluster.namespace}/{cluster.name}",
        "--lease-identity=host",
        "--reclaim=on",
        "--reclaim-after=0s",
        "--hold-time=10m",
    )

    def become(active):
        wait_until(lambda: is_active(sidecar), equals=active)

    def terminating():
        return [pod for pod in map(cluster.refresh, running) if "deletionTimestamp" in pod["metadata"]]

    # A standby reads, and leaves alone even a group above its max.
    wait_until(lambda: "held by host-2_1" in ask_filter(sidecar, waiting)["Error"])
    assert sidecar.figure("team", "used") == 3
    holder = "host-3_1"
    wait_until(lambda: "held by host-3_1" in ask_filter(sidecar, waiting)["Error"])
    assert not terminating()
    assert "status" not in cluster.refresh(quota)

    holder = "host_1"
    become(active=True)
    wait_until(lambda: len(terminating()), equals=1)
    for pod in running:
        cluster.delete(pod)
    wait_until(lambda: ask_filter(sidecar, waiting).get("NodeNames"))
    wait_until(lambda: sidecar.figure("team", "used"), equals=1)

    # Its scheduler falls silent, and returns under a new UUID. The first run's Binding may still land.
    holder = None
    become(active=False)
    holder = "host_2"
    become(active=True)
    assert sidecar.figure("team", "used") == 1

    holder = "host-2_2"
    become(active=False)
    wait_until(lambda: sidecar.figure("team", "used"), equals=0)


@pytest.mark.only("gates", reason="a scheduler that has lost its Lease exits")
def test_a_leader_that_was_frozen_past_its_term_releases_nothing_and_a_handover_takes_no_term(
    cluster, replicas
):
    cluster.add_node()
    quota = cluster.create(cluster.quota("team", max={"cpu": "2"}, namespaces=[cluster.namespace]))
    frozen, other = replicas()
    # A write that was under way would time out during the freeze.
    wait_until(lambda: "status" in cluster.refresh(quota))
    assert frozen.sidecar.figure("team", "used") == 0
    frozen.sidecar.process.send_signal(signal.SIGSTOP)
    for name in "abcd":
        cluster.create(cluster.pod(name))
    # The frozen replica will see room for all four before it sees the newer max.
    for most in ("4", "1"):
        cluster.patch(quota, {"spec": {"max": {"cpu": most}}})
    wait_until(cluster.bound, equals=["a"])
    frozen.sidecar.process.send_signal(signal.SIGCONT)
    wait_until(lambda: (frozen.sidecar.figure("team", "used"), frozen.holds_lease), equals=(1, False))
    assert (woken(cluster), frozen.sidecar.logged("write failed")) == (["a"], [])

    holder = cluster.refresh(lease(cluster))["spec"]["holderIdentity"]
    assert other.hand_over() == 0
    assert cluster.refresh(lease(cluster))["spec"].get("holderIdentity") != holder
    cluster.patch(quota, {"spec": {"max": {"cpu": "3"}}})
    wait_until(cluster.bound, equals=list("abc"))


@pytest.mark.parametrize("seed", SEEDS)
def test_no_group_passes_its_max_while_leaders_die_and_the_api_server_restarts(cluster, replicas, seed):
    cluster.control_plane.require_owned()
    chance = random.Random(seed)
    limits = {name: chance.randint(5, 12) for name in ("red", "green", "blue")}
    cluster.add_node()
    for name, most in limits.items():
        cluster.create(cluster.quota(name, max={"cpu": str(most)}))
    pair = replicas("--hold-time=3s", bind=True, term=6)
    churn = Churn(cluster, random.Random(seed), list(limits))
    load = Routine(churn.step, 0.03)

    def leader():
        for replica in pair:
            replica.revive()
        return next((each for each in pair if each.holds_lease and is_active(each.sidecar)), None)

    def wait_for_progress():
        target = len(churn.ever_bound) + chance.randint(5, 15)
        return wait_until(lambda: (found := leader()) and len(churn.ever_bound) >= target and found)

    try:
        faults = ["kill the leader", "restart the API server", *["kill its sidecar", "hand over"][: seed % 3]]
        for fault in chance.sample(faults, len(faults)):
            victim = wait_for_progress()
            if fault == "restart the API server":
                cluster.control_plane.restart_api_server()
            elif fault == "hand over":
                victim.hand_over()
            else:
                (victim if fault == "kill the leader" else victim.sidecar).kill()
        wait_for_progress()
    finally:
        load.stop()

    def unsettled():
        if not (active := leader()):
            return "no leader"
        pods = churn.look()
        used = {name: bound_cpu(pods)[name] for name in limits}
        waiting = [(group_of(pod), cpu_of(pod)) for pod in pods if "nodeName" not in pod["spec"]]
        fitting = [(group, cpu) for group, cpu in waiting if used[group] + cpu <= limits[group]]
        counted = [{name: each.sidecar.figure(name, "used") for name in limits} for each in pair]
        return fitting or (counted != [used, used] and (active.name, counted, used))

    wait_until(unsettled, "no pod that fits to wait, and no hold to remain", equals=False)
    peaks = churn.peaks
    assert all(peaks[name] <= most for name, most in limits.items()), (peaks, limits)
    assert any(peaks[name] == most for name, most in limits.items()), "the load never reached a limit"
    assert not any("traceback" in each.sidecar.log.read_text() for each in pair)


@pytest.mark.only("extender", reason="there is one gate")
def test_each_tree_can_have_a_scheduler_and_sidecar_of_its_own(cluster, stack, tmp_path):
    """As docs/operations.md sets it up. Only one of the sidecars writes status, so they cannot fight over it."""
    sidecars, quotas = {}, {}
    for tree, size, flags in (("east", 3, []), ("west", 2, ["--no-write-status"])):
        scheduler_name, cpu = cluster.unique(tree), {"cpu": str(size)}
        cluster.add_node(tree, {"cpu": "10"}, labels={"pool": tree})
        labels = {QUOTA_PREFIX + "tree-id": tree, QUOTA_PREFIX + "is-root": "true"}
        annotations = {QUOTA_PREFIX + "total-resource": json.dumps(cpu)}
        quotas[tree] = cluster.create(
            cluster.quota(tree, max={"cpu": "9"}, labels=labels, annotations=annotations)
        )
        scope = [f"--scheduler-name={scheduler_name}", f"--node-selector={cluster.node_selector},pool={tree}"]
        sidecars[tree] = Sidecar(tmp_path, f"--kubeconfig={cluster.kubeconfig}", *scope, *flags)
        stack.callback(sidecars[tree].close)
        cluster.start_scheduler(config=scheduler_config(scheduler_name, sidecars[tree].extender_url))
        for number in range(4):
            where = {"schedulerName": scheduler_name, "nodeSelector": {"pool": tree}}
            cluster.create(cluster.pod(f"{tree}-{number}", quota=tree, **where))

    def status():
        return [cluster.refresh(quota).get("status", {}).get("used") for quota in quotas.values()]

    wait_until(lambda: Counter(name[:4] for name in cluster.bound()), equals={"east": 3, "west": 2})
    wait_until(status, equals=[{"cpu": "3"}, {"cpu": "2"}])
    wait_until(lambda: [each.figure("west", "request") for each in sidecars.values()], equals=[2, 4])
    written = cluster.refresh(quotas["west"])["metadata"]["annotations"]
    assert written[QUOTA_PREFIX + "request"] == '{"cpu":"2"}'
