"""What later versions of kube-scheduler do by default, and the tested one does behind a feature gate."""

import pytest

from quota.objects.kinds import CLAIMS, STORAGE_CLASSES
from tests.support.kube_scheduler import Scheduler, scheduler_config
from tests.support.observe import refusals
from tests.support.waiting import wait_until

pytestmark = pytest.mark.only("extender", reason="gate mode reads no nomination")


def test_a_pod_that_is_nominated_while_it_waits_for_a_volume_keeps_its_hold_and_no_more(cluster, stack):
    """From 1.35 a nomination no longer means that the scheduler has preempted."""
    cluster.control_plane.require_owned()
    if cluster.request("GET", "/version")["minor"] != "34":
        pytest.skip("the gate is in 1.34")
    cluster.add_node()
    cluster.create(cluster.quota("team", max={"cpu": "2"}, namespaces=[cluster.namespace]))
    late = {"provisioner": "example.com/never", "volumeBindingMode": "WaitForFirstConsumer"}
    cluster.create(cluster.manifest(STORAGE_CLASSES, name := cluster.unique("late"), **late))
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    cluster.create(cluster.manifest(CLAIMS, "data", spec=spec | {"storageClassName": name}))
    config = scheduler_config(cluster.scheduler_name, stack.sidecar().extender_url)
    gate = "--feature-gates=NominatedNodeNameForExpectation=true"
    stack.callback(Scheduler(cluster.control_plane, config, cluster.kubeconfig, gate).kill)

    volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]
    slow = cluster.create(cluster.pod("slow", volumes=volumes))
    wait_until(lambda: cluster.refresh(slow)["status"].get("nominatedNodeName"))
    for name in "ab":
        cluster.create(cluster.pod(name))
    wait_until(lambda: (len(cluster.bound()), len(refusals(cluster))), equals=(1, 1))
    cluster.delete(slow)
    wait_until(lambda: len(cluster.bound()), equals=2)
