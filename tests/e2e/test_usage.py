"""Usage against a sum that the test keeps itself, on servers that have only the chart's rights."""

import time

import pytest

from server.rpc.generated.usage_pb2 import ListGroupUsageRequest
from tests.support.replicas import GateReplica, is_active
from tests.support.waiting import wait_until

GPU = "nvidia.com/gpu"


@pytest.mark.only("gates", reason="its replicas elect a leader with no scheduler, and pods are made bound")
def test_usage_equals_the_pods_lifetimes_across_a_restart_and_a_failover(cluster, stack):
    node = cluster.add_node(resources={GPU: "1000"})
    cluster.create(cluster.quota("team", min={GPU: "100"}, max={GPU: "1000"}, namespaces=[cluster.namespace]))
    store, lives = f"--usage-store={cluster.namespace}/usage", {}

    def start(name, gpus):
        before, pod = time.time(), cluster.create(cluster.pod(name, {GPU: str(gpus)}, nodeName=node))
        lives[name] = [pod, gpus, (before + time.time()) / 2, None]

    def end(name):
        before, _ = time.time(), cluster.finish(lives[name][0])
        lives[name][3] = (before + time.time()) / 2

    def reading(replica):
        """GPU-seconds, and the times between which they were read."""
        before = time.time()
        reply = replica.sidecar.quotas.ListGroupUsage(ListGroupUsageRequest(groups=["team"]), timeout=60)
        assert not reply.problems
        return sum(row.owned_hours + row.borrowed_hours for row in reply.rows) * 3600, before, time.time()

    def lived(since, until):
        return sum(gpus * ((ended or until) - max(since, began)) for _, gpus, began, ended in lives.values())

    start("throughout", 400)
    first = GateReplica(cluster, stack, "first", store)
    wait_until(lambda: is_active(first.sidecar))
    at_first, earliest_start, latest_start = reading(first)
    start("before-the-restart", 100)
    wait_until(lambda: time.time() > lives["before-the-restart"][2] + 1.5)
    end("before-the-restart")
    wait_until(lambda: first.sidecar.figure("team", "used", GPU), equals=400)
    first.hand_over()
    start("while-it-is-down", 20)
    first.revive()
    first.sidecar.wait_ready()
    wait_until(lambda: is_active(first.sidecar))
    start("never-written", 50)

    second = GateReplica(cluster, stack, "second", store)
    first.kill()
    start("with-no-leader", 100)
    wait_until(lambda: time.time() > lives["with-no-leader"][2] + 2)
    end("with-no-leader")
    end("never-written")
    wait_until(lambda: is_active(second.sidecar))
    at_last, earliest_end, latest_end = reading(second)
    least, most = lived(latest_start, earliest_end), lived(earliest_start, latest_end)
    assert 0.99 * least < at_last - at_first < 1.01 * most
