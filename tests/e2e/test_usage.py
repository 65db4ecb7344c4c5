"""Usage against a sum that the test keeps itself, on servers that have only the chart's rights."""

import math
import time

import pytest

from server.rpc.generated.usage_pb2 import ListGroupUsageRequest
from tests.support.replicas import GateReplica, is_active
from tests.support.waiting import wait_until

GPU = "nvidia.com/gpu"
EARLIEST, LATEST = 0, 1


@pytest.mark.only("gates", reason="its replicas elect a leader with no scheduler, and pods are made bound")
def test_usage_equals_the_pods_lifetimes_across_a_restart_and_a_failover(cluster, stack):
    node = cluster.add_node(resources={GPU: "1000"})
    cluster.create(cluster.quota("team", min={GPU: "100"}, max={GPU: "1000"}, namespaces=[cluster.namespace]))
    store, sizes, began, ended = f"--usage-store={cluster.namespace}/usage", {}, {}, {}

    def reading(replica):
        """GPU-seconds, and the times between which they were read."""
        before = time.time()
        reply = replica.sidecar.quotas.ListGroupUsage(ListGroupUsageRequest(groups=["team"]), timeout=60)
        assert not reply.problems
        return sum(row.owned_hours + row.borrowed_hours for row in reply.rows) * 3600, before, time.time()

    def timed(change, replica, used):
        """The times between which a change counts: from the replica's last count until it has seen the change."""
        before = reading(replica)[1] if replica else time.time()
        change()
        if replica:
            wait_until(lambda: replica.sidecar.figure("team", "used", GPU), equals=used)
        return before, time.time()

    def running():
        return sum(gpus for name, gpus in sizes.items() if name not in ended)

    def start(name, gpus, seen_by=None, is_made_up_for=False):
        """Time that a replica makes up for starts at the pod's timestamp, which is in whole seconds."""
        sizes[name], pod = gpus, cluster.pod(name, {GPU: str(gpus)}, nodeName=node)
        earliest, latest = timed(lambda: cluster.create(pod), seen_by, running())
        began[name] = math.floor(earliest) if is_made_up_for else earliest, latest

    def end(name, seen_by):
        ended[name] = timed(lambda: cluster.finish(cluster.pod(name)), seen_by, running() - sizes[name])

    def lived(of_start, of_end):
        """Each is EARLIEST or LATEST."""
        since, until = first_read[of_start], last_read[of_end]
        return sum(
            gpus * ((ended[name][of_end] if name in ended else until) - max(since, began[name][of_start]))
            for name, gpus in sizes.items()
        )

    start("throughout", 400)
    first = GateReplica(cluster, stack, "first", store)
    wait_until(lambda: is_active(first.sidecar))
    at_first, *first_read = reading(first)
    start("before-the-restart", 100, first)
    wait_until(lambda: time.time() > began["before-the-restart"][LATEST] + 1.5)
    end("before-the-restart", first)
    first.hand_over()
    start("while-it-is-down", 20, is_made_up_for=True)
    first.revive()
    first.sidecar.wait_ready()
    wait_until(lambda: is_active(first.sidecar))
    start("never-written", 50, first, is_made_up_for=True)

    second = GateReplica(cluster, stack, "second", store)
    first.kill()
    start("with-no-leader", 100, second)
    wait_until(lambda: time.time() > began["with-no-leader"][LATEST] + 2)
    end("with-no-leader", second)
    end("never-written", second)
    wait_until(lambda: is_active(second.sidecar))
    at_last, *last_read = reading(second)
    least, most = lived(LATEST, EARLIEST), lived(EARLIEST, LATEST)
    assert 0.995 * least < at_last - at_first < 1.005 * most
