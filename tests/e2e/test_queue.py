"""Under a stock kube-scheduler, freed quota goes to the pod whose turn it is."""

import pytest

from quota.objects.kinds import PODS
from server.rpc.generated.insight_pb2 import ExplainRequest
from tests.support.observe import events, refusals
from tests.support.waiting import wait_until

GPU = "nvidia.com/gpu"


def gpus(count):
    return {GPU: str(count)}


def team(cluster, most):
    cluster.create(cluster.quota("team", max=gpus(most), namespaces=[cluster.namespace]))


def fill(cluster, count, node, size=1):
    return [cluster.create(cluster.pod(f"run-{n}", gpus(size), nodeName=node)) for n in range(count)]


def is_decided(cluster, name):
    return name in cluster.bound() or name in refusals(cluster)


def replace_with_newcomer(cluster, pod, name):
    """The scheduler takes up a new pod at once, while those that it has refused lie aside."""
    cluster.delete(pod)
    cluster.create(cluster.pod(name, gpus(1)))
    wait_until(lambda: is_decided(cluster, name), f"the scheduler to try {name}")


def test_old_urgent_pods_get_the_freed_slots_while_new_ones_keep_arriving(cluster, stack):
    """Case Q1."""
    running = fill(cluster, 20, cluster.add_node("large", gpus(24)))
    cluster.add_node("small", gpus(2))
    team(cluster, 20)
    stack.start()
    urgent, old = cluster.add_priority_class(1000), [f"old-{n:02}" for n in range(20)]
    for name in old:
        cluster.create(cluster.pod(name, gpus(1), priorityClassName=urgent))
    wait_until(lambda: sorted(refusals(cluster)), equals=old)

    for number, pod in enumerate(running):
        replace_with_newcomer(cluster, pod, f"new-{number}")
    wait_until(cluster.bound, equals=old)


def test_a_large_pod_of_higher_priority_runs_once_four_small_ones_have_ended(cluster, stack):
    """Case Q2."""
    running = fill(cluster, 4, cluster.add_node("large", gpus(8)))
    cluster.add_node("small", gpus(2))
    team(cluster, 4)
    sidecar = stack.start()
    cluster.create(cluster.pod("large", gpus(4), priorityClassName=cluster.add_priority_class(10)))
    wait_until(lambda: list(refusals(cluster)), equals=["large"])

    for number, pod in enumerate(running[:3]):
        replace_with_newcomer(cluster, pod, f"new-{number}")
    assert cluster.bound() == ["run-3"]
    assert f"{cluster.namespace}/large" in sidecar.run("explain", f"{cluster.namespace}/new-0").stdout
    replace_with_newcomer(cluster, running[3], "new-3")
    wait_until(cluster.bound, equals=["large"])


def test_a_large_pod_of_equal_priority_runs_once_it_has_waited_for_reserve_after(cluster, stack):
    """Case Q2."""
    running = fill(cluster, 4, cluster.add_node("large", gpus(8)))
    team(cluster, 4)
    sidecar = stack.start("--reserve-after=2s")
    cluster.create(cluster.pod("large", gpus(4)))
    wait_until(lambda: list(refusals(cluster)), equals=["large"])
    request = ExplainRequest(namespace=cluster.namespace, name="large")
    wait_until(lambda: not sidecar.quotas.Explain(request).queue.HasField("reserves_in_seconds"))

    for number, pod in enumerate(running):
        replace_with_newcomer(cluster, pod, f"new-{number}")
    wait_until(cluster.bound, equals=["large"])


def test_the_replacements_of_preempted_pods_leave_the_quota_to_the_preemptor(cluster, stack):
    """Case Q3. No kubelet runs at first, so that one victim can go and be replaced before the other."""
    wanted = cluster.add_node("fast", gpus(4), labels={"model": "fast"})
    cluster.add_node("slow", gpus(4))
    team(cluster, 4)
    victims = [
        cluster.create(cluster.pod(f"victim-{n}", gpus(2), nodeName=wanted, terminationGracePeriodSeconds=60))
        for n in range(2)
    ]
    stack.start(*stack.preempting)
    selector = {**cluster.template()["spec"]["nodeSelector"], "model": "fast"}
    urgent = cluster.add_priority_class(1000)
    cluster.create(cluster.pod("urgent", gpus(4), priorityClassName=urgent, nodeSelector=selector))
    if not cluster.gates:
        wait_until(lambda: cluster.get(PODS, "urgent")["status"].get("nominatedNodeName"), equals=wanted)
    wait_until(lambda: all("deletionTimestamp" in cluster.refresh(each)["metadata"] for each in victims))

    for number, victim in enumerate(victims):
        cluster.delete(victim)
        cluster.create(cluster.pod(name := f"replacement-{number}", gpus(2)))
        wait_until(lambda name=name: is_decided(cluster, name))
    wait_until(cluster.bound, equals=["urgent"])


RELEASED_IN_VAIN = pytest.mark.only(
    "extender", reason="test_gates.py has what becomes of a pod that is released in vain"
)


@pytest.mark.parametrize("missing", ["volume", pytest.param("topology", marks=RELEASED_IN_VAIN)])
def test_pods_that_cannot_use_their_turn_hold_up_nobody(cluster, stack, missing):
    """The scheduler brings neither kind to the filter. fairweir sees a missing volume, but no topology spread."""
    cluster.add_node("node", gpus(8))
    team(cluster, 2)
    stack.start()
    spread = {"maxSkew": 1, "topologyKey": "missing", "whenUnsatisfiable": "DoNotSchedule"}
    needs = {
        "volume": {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "missing"}}]},
        "topology": {"topologySpreadConstraints": [spread]},
    }
    urgent = cluster.add_priority_class(1000)
    for number in range(10):
        cluster.create(cluster.pod(f"broken-{number}", gpus(2), priorityClassName=urgent, **needs[missing]))
    cluster.create(cluster.pod("sound", gpus(2)))
    wait_until(cluster.bound, equals=["sound"])
    if missing == "topology":
        wait_until(lambda: "broken-0" in dict(events(cluster, "TurnMissed")))
