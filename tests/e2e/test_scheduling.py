"""A stock kube-scheduler binds the right pods, and tries the others again when they fit."""

import pytest

from quota.objects.kinds import PODS
from server.rpc.generated.scheduler_pb2 import Pod, ReserveRequest
from tests.support.daemon import Daemon
from tests.support.kube_scheduler import scheduler_config
from tests.support.observe import metric, refusals, was_tried, woken
from tests.support.ports import free_port
from tests.support.sandbox_objects import QUOTA_PREFIX
from tests.support.sidecar import FAIRWEIR
from tests.support.waiting import wait_until


def team(cluster, cpu):
    return cluster.create(cluster.quota("team", max={"cpu": str(cpu)}, namespaces=[cluster.namespace]))


def settled(cluster, bound, refused):
    wait_until(lambda: (len(cluster.bound()), len(refusals(cluster))), equals=(bound, refused))


@pytest.mark.only("extender", reason="it is about `fairweir extender`")
def test_ten_of_thirty_bind_through_the_standalone_extender(cluster, stack, tmp_path):
    cluster.add_node()
    team(cluster, 10)
    sidecar, port = stack.sidecar(), free_port()
    command = [*FAIRWEIR, "extender", "--server", sidecar.address, "--listen", port]
    extender = Daemon(command, tmp_path / "extender.log")
    stack.callback(extender.kill)
    extender.wait_until(lambda: "listening" in extender.tail(), "the extender to listen")
    stack.scheduler(f"http://127.0.0.1:{port}")

    for number in range(30):
        cluster.create(cluster.pod(f"pod-{number}"))
    settled(cluster, 10, 20)

    # With no hold left, it is the bindings that keep the group full.
    wait_until(lambda: metric(sidecar, "fairweir_holds"), equals=0)
    late = cluster.create(cluster.pod("late"))
    settled(cluster, 10, 21)
    cluster.delete(late)

    why = "fairweir: quota group team would exceed its max for cpu (10)"
    for name in (min(refusals(cluster)), max(refusals(cluster))):
        wait_until(lambda name=name: why in cluster.kubectl("describe", "pod", "-n", cluster.namespace, name))
    wait_until(lambda: [why in message for message in refusals(cluster).values()], equals=[True] * 20)

    cluster.delete(cluster.get(PODS, cluster.bound()[0]))
    settled(cluster, 10, 19)
    assert sidecar.figure("team", "used") == 10


def test_raising_a_max_wakes_just_the_pods_that_now_fit_most_important_first(cluster, stack):
    """Case C1. Left alone, the scheduler would try again after five minutes."""
    cluster.add_node()
    quota = team(cluster, 2)
    stack.start()
    cluster.create(cluster.pod("older", {"cpu": "3"}))
    cluster.create(cluster.pod("urgent", {"cpu": "3"}, priorityClassName=cluster.add_priority_class(10)))
    cluster.create(cluster.pod("huge", {"cpu": "6"}))
    settled(cluster, 0, 3)
    assert "can never fit" in refusals(cluster)["older"]
    assert woken(cluster) == []

    cluster.patch(quota, {"spec": {"max": {"cpu": "5"}}})
    wait_until(lambda: (cluster.bound(), woken(cluster)), equals=(["urgent"], ["urgent"]))


def test_a_pod_refused_before_a_restart_is_woken_after_it(cluster, stack):
    cluster.add_node()
    quota = team(cluster, 2)
    sidecar = stack.start()
    cluster.create(cluster.pod("waiting", {"cpu": "3"}))
    settled(cluster, 0, 1)
    sidecar.kill()
    cluster.patch(quota, {"spec": {"max": {"cpu": "5"}}})
    sidecar.start()
    wait_until(cluster.bound, equals=["waiting"])


@pytest.mark.only("extender", reason="a gated pod costs no call")
def test_a_waiting_pod_costs_a_bounded_number_of_filter_calls(cluster, stack):
    cluster.add_node()
    team(cluster, 1)
    sidecar = stack.start("--hold-time=2s")
    cluster.create(cluster.pod("running", nodeName=cluster.unique("node")))
    wait_until(lambda: sidecar.figure("team", "used"), equals=1)
    cluster.create(cluster.pod("waiting"))
    settled(cluster, 1, 1)

    # A hold's expiry marks two quiet seconds, in which a hot loop would make over a hundred calls.
    sidecar.scheduler.Reserve(ReserveRequest(pod=Pod(uid="timer")))
    wait_until(lambda: sidecar.logged("hold expired"))
    assert 2 <= metric(sidecar, "fairweir_decisions_total") <= 4
    assert len(sidecar.logged("refused")) == 1
    assert woken(cluster) == []


def test_the_scheduler_preempts_only_where_quota_agrees(cluster, stack):
    node, high = cluster.add_node(resources={"cpu": "4"}), cluster.add_priority_class(1000)
    cluster.create(cluster.quota("owner", min={"cpu": "2"}, max={"cpu": "4"}))
    cluster.create(cluster.quota("small", max={"cpu": "1"}))
    cluster.create(cluster.quota("mixed", min={"cpu": "2"}, max={"cpu": "2"}))
    safe = {QUOTA_PREFIX + "preemptible": "false"}
    cluster.create(cluster.pod("guaranteed", {"cpu": "2"}, quota="owner", nodeName=node))
    cluster.create(cluster.pod("protected", {"cpu": "2"}, quota="mixed", labels=safe, nodeName=node))
    stack.start()

    for name, group in (("over-quota", "small"), ("same-group", "mixed"), ("no-group", None)):
        pod = cluster.create(cluster.pod(name, {"cpu": "2"}, quota=group, priorityClassName=high))
        wait_until(lambda name=name: was_tried(cluster, name))
        assert "nominatedNodeName" not in cluster.refresh(pod)["status"]
        cluster.delete(pod)
    assert not any("deletionTimestamp" in pod["metadata"] for pod in cluster.list(PODS))


def test_a_pod_may_preempt_within_its_group(cluster, stack):
    node = cluster.add_node(resources={"cpu": "2"})
    team(cluster, 2)
    cluster.create(cluster.pod("low", {"cpu": "2"}, nodeName=node))
    stack.start(*stack.preempting)
    cluster.start_kubelet()
    cluster.create(cluster.pod("high", {"cpu": "2"}, priorityClassName=cluster.add_priority_class(1000)))
    wait_until(cluster.bound, equals=["high"])


def bind_next(cluster, pod):
    """Pods that are created together can bind in any order, and one that binds out of turn is reported for that."""
    cluster.create(pod)
    wait_until(lambda: pod["metadata"]["name"] in cluster.bound())


def test_shadow_mode_binds_everything_and_writes_nothing(cluster, stack):
    cluster.add_node()
    quota = team(cluster, 2)
    sidecar = stack.start("--shadow", "--reclaim=on", "--reclaim-after=0s")
    for number in range(5):
        bind_next(cluster, cluster.pod(f"pod-{number}"))
    settled(cluster, 5, 0)
    wait_until(lambda: len({line["pod"] for line in sidecar.logged("would evict")}) >= 3)
    wait_until(lambda: [line["reason"] for line in sidecar.logged("would refuse")], equals=["over_max"] * 3)
    assert "3 over max" in sidecar.run("status").stdout
    assert cluster.refresh(quota)["metadata"]["resourceVersion"] == quota["metadata"]["resourceVersion"]
    assert not any("deletionTimestamp" in pod["metadata"] for pod in cluster.list(PODS))
    assert not sidecar.logged("write failed")


def test_shadow_mode_reports_on_the_pods_of_a_scheduler_that_asks_nobody(cluster, stack):
    cluster.add_node()
    team(cluster, 2)
    sidecar, other = stack.sidecar("--shadow"), cluster.unique("default")
    cluster.start_scheduler(config=scheduler_config(other, None))
    for number in range(5):
        bind_next(cluster, cluster.pod(f"pod-{number}", schedulerName=other, schedulingGates=[]))
    wait_until(lambda: (len(cluster.bound()), sidecar.figure("team", "used")), equals=(5, 5))
    wait_until(lambda: [line["reason"] for line in sidecar.logged("would refuse")], equals=["over_max"] * 3)
    assert metric(sidecar, "fairweir_decisions_total") == 5
