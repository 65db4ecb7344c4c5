"""A preemptor that kube-scheduler leaves nominated does not keep its node idle."""

import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tests.support.sandbox_objects import QUOTA_PREFIX
from tests.support.sidecar import http
from tests.support.waiting import wait_until

pytestmark = pytest.mark.only("extender", reason="gate mode reads no nomination")


def test_a_preemptor_that_is_refused_and_then_vetoed_gives_up_its_node(cluster, stack):
    freed, other = (cluster.add_node(name, {"cpu": "2"}) for name in ("freed", "other"))
    team = cluster.create(cluster.quota("team", max={"cpu": "2"}))
    cluster.create(cluster.quota("owner", min={"cpu": "2"}, max={"cpu": "4"}))
    safe = {QUOTA_PREFIX + "preemptible": "false"}
    cluster.create(cluster.pod("safe", {"cpu": "2"}, quota="owner", labels=safe, nodeName=other))
    victim = cluster.create(
        cluster.pod("victim", {"cpu": "2"}, quota="team", nodeName=freed, terminationGracePeriodSeconds=600)
    )
    sidecar, high = stack.start(), cluster.add_priority_class(1000)
    urgent = cluster.create(cluster.pod("urgent", {"cpu": "2"}, quota="team", priorityClassName=high))
    wait_until(lambda: cluster.refresh(urgent)["status"].get("nominatedNodeName"), equals=freed)

    cluster.patch(team, {"spec": {"max": {"cpu": "1"}}})
    wait_until(lambda: sidecar.figure("team", "max"), equals=1)
    cluster.delete(victim)
    cluster.create(cluster.pod("next", {"cpu": "2"}, quota="owner"))
    wait_until(cluster.bound, equals=["next", "safe"])


@contextmanager
def relay(extender_url, before_preempting):
    """The extender at another URL, with something done between its answer to `preempt` and the scheduler."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            status, answer = http(extender_url + self.path, body)
            if self.path == "/preempt":
                before_preempting()
            self.send_response(status)
            self.end_headers()
            self.wfile.write(answer.encode())

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def test_a_preemptor_whose_victims_go_while_they_are_chosen_is_tried_again(cluster, stack):
    """The victims are marked as by an earlier try, so the scheduler has nothing to write and notices nothing."""
    node = cluster.add_node(resources={"cpu": "2"})
    cluster.create(cluster.quota("team", max={"cpu": "2"}, namespaces=[cluster.namespace]))
    marked = {
        "type": "DisruptionTarget",
        "status": "True",
        "observedGeneration": 1,
        "reason": "PreemptionByScheduler",
        "message": f"{cluster.scheduler_name}: preempting to accommodate a higher priority pod",
    }
    victims = [cluster.create(cluster.pod(name, nodeName=node)) for name in "ab"]
    for victim in victims:
        cluster.patch(victim, {"status": {"conditions": [marked]}}, "status")
    sidecar = stack.sidecar()

    def remove_victims():
        while victims:
            cluster.delete(victims.pop())
        wait_until(lambda: sidecar.figure("team", "used"), equals=0)

    stack.scheduler(stack.enter_context(relay(sidecar.extender_url, remove_victims)))
    cluster.create(cluster.pod("urgent", {"cpu": "2"}, priorityClassName=cluster.add_priority_class(1000)))
    wait_until(cluster.bound, equals=["urgent"])
