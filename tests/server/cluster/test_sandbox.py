"""The sandbox that end-to-end tests stand on, and the CRD that it installs."""

import pytest

from quota.objects import kinds
from tests.support.admin import RefusedError
from tests.support.cluster import Cluster
from tests.support.control_plane import ControlPlane
from tests.support.sandbox_objects import QUOTA_PREFIX
from tests.support.waiting import wait_until


def test_a_sandbox_runs_workloads_and_leaves_nothing_behind(control_plane):
    with Cluster(control_plane) as cluster:
        node = cluster.add_node()
        cluster.create(cluster.quota("team", max={"cpu": "4"}))
        cluster.create(cluster.deployment("web", 2, priorityClassName=cluster.add_priority_class(5)))
        cluster.create(cluster.job("train", 2, namespace=cluster.add_namespace("batch")))
        cluster.start_controllers()
        cluster.start_scheduler(leader_elect=True)
        cluster.start_kubelet()
        wait_until(
            lambda: [pod["status"]["phase"] for pod in cluster.list(kinds.PODS)], equals=["Running"] * 4
        )
        pod = cluster.list(kinds.PODS)[0]
        assert pod["spec"]["nodeName"] == node
        cluster.delete(pod, grace=600)
        wait_until(lambda: cluster.refresh(pod) is None)

    for kind in (kinds.PODS, kinds.NODES, kinds.ELASTIC_QUOTAS, kinds.REPLICA_SETS, kinds.JOBS):
        assert cluster.list(kind) == []


def test_an_existing_cluster_is_used_as_it_is(control_plane, tmp_path):
    with ControlPlane(tmp_path, existing=control_plane.kubeconfig) as existing, Cluster(existing) as cluster:
        pod = cluster.create(cluster.pod("a"))
        assert control_plane.admin.refresh(pod)
        with pytest.raises(pytest.skip.Exception, match="must own the API server"):
            existing.restart_api_server()
    assert control_plane.admin.refresh(pod) is None


def test_kubectl_shows_a_quota_at_a_glance(cluster):
    annotations = {QUOTA_PREFIX + "runtime": '{"cpu":"3"}', QUOTA_PREFIX + "request": '{"cpu":"9"}'}
    quota = cluster.quota("team", min={"cpu": 1}, max={"cpu": "4"}, parent="org", annotations=annotations)
    cluster.patch(cluster.create(quota), {"status": {"used": {"cpu": "2"}}})

    header, row = cluster.kubectl("get", kinds.ELASTIC_QUOTAS.resource, "-n", cluster.namespace).splitlines()

    assert header.split() == ["NAME", "PARENT", "MIN", "MAX", "USED", "RUNTIME", "REQUEST", "AGE"]
    assert " ".join(row.split()[:-1]) == 'team org {"cpu":1} {"cpu":"4"} {"cpu":"2"} {"cpu":"3"} {"cpu":"9"}'


@pytest.mark.parametrize("amount", ["4GB", "-1", -1, "", "1 Gi", True])
def test_the_api_server_refuses_what_is_not_an_amount(cluster, amount):
    with pytest.raises(RefusedError, match=r"spec\.max\.memory"):
        cluster.create(cluster.quota("team", max={"memory": amount}))
