"""A scheduler that ignores the extender's errors still binds no pod past its max, whatever is in the pod."""

from tests.support.observe import refusals
from tests.support.waiting import wait_until


def test_pods_that_are_hard_to_read_do_not_pass_their_max(cluster, stack):
    cluster.add_node()
    cluster.create(cluster.quota("team", max={"cpu": "1"}, namespaces=[cluster.namespace]))
    stack.start(ignorable=True)
    containers = {
        "commas": {"env": [{"name": "A", "value": "," * 1_100_000}]},
        "quantity": {"resources": {"requests": {"cpu": "2." + "0" * 200 + "e0"}}},
    }
    for name, fields in containers.items():
        pod = cluster.pod(name, {"cpu": "2"})
        pod["spec"]["containers"][0] |= fields
        cluster.create(pod)
    wait_until(lambda: sorted([*refusals(cluster), *cluster.bound()]), equals=sorted(containers))
    assert cluster.bound() == []
    assert "its max for cpu" in refusals(cluster)["commas"]
