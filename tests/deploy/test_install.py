"""`helm install` on a cluster that has never seen fairweir."""

import pytest

from quota.objects.kinds import NAMESPACES, PODS
from tests.support.chart import DEPLOY
from tests.support.control_plane import ControlPlane
from tests.support.kube_scheduler import Scheduler, scheduler_config
from tests.support.observe import refusals
from tests.support.waiting import wait_until


@pytest.fixture(scope="module")
def control_plane(tmp_path_factory):
    with ControlPlane(tmp_path_factory.mktemp("bare-control-plane"), crd=False) as plane:
        yield plane


def test_one_install_enforces_a_quota_with_only_its_service_account(cluster, install, request):
    for name, cpu in (("large", "100"), ("small", "2")):
        cluster.create({**cluster.node(name, {"cpu": cpu}), "spec": {}})
    restricted = {"pod-security.kubernetes.io/enforce": "restricted"}
    cluster.patch(cluster.manifest(NAMESPACES, cluster.namespace), {"metadata": {"labels": restricted}})
    release = install()
    cluster.start_controllers(["deployment", "replicaset"])
    cluster.start_scheduler(config=scheduler_config("default-scheduler", None))

    def replicas():
        return sorted(pod["spec"].get("nodeName", "") for pod in cluster.list(PODS, cluster.namespace))

    wait_until(replicas, equals=[cluster.unique("large"), cluster.unique("small")])

    sidecar = release.start_sidecar()
    _, *flags = release.container("kube-scheduler")["args"]
    scheduler = Scheduler(cluster.control_plane, release.scheduler_config, release.kubeconfig, *flags)
    request.addfinalizer(scheduler.kill)
    team = cluster.add_namespace("team")
    cluster.kubectl("apply", f"--namespace={team}", f"--filename={DEPLOY / 'smoke-test.yaml'}")
    wait_until(lambda: (len(cluster.bound(team)), str(refusals(cluster)).count("its max")), equals=(2, 1))

    quota = cluster.quota("smoke-test", namespace=team)
    cluster.patch(quota, {"spec": {"max": {"cpu": "300m"}}})
    wait_until(lambda: len(cluster.bound(team)), equals=3)
    wait_until(lambda: cluster.refresh(quota).get("status"), equals={"used": {"cpu": "300m"}})
    assert "forbidden" not in (sidecar.log.read_text() + scheduler.log.read_text()).lower()
