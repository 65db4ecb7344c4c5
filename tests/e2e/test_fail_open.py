"""A scheduler that ignores the extender's errors still binds no pod past its max."""

import pytest

from tests.support.observe import refusals
from tests.support.waiting import wait_until

pytestmark = pytest.mark.only("extender", reason="no scheduler calls in gate mode")


def test_a_pod_with_a_million_commas_does_not_pass_its_max(cluster, stack):
    cluster.add_node()
    cluster.create(cluster.quota("team", max={"cpu": "1"}, namespaces=[cluster.namespace]))
    stack.start(ignorable=True)
    pod = cluster.pod("commas", {"cpu": "2"})
    pod["spec"]["containers"][0]["env"] = [{"name": "A", "value": "," * 1_100_000}]
    cluster.create(pod)
    wait_until(lambda: refusals(cluster) or cluster.bound())
    assert cluster.bound() == []
    assert "its max for cpu" in refusals(cluster)["commas"]
