"""`helm install` on a cluster that has never seen fairweir."""

import re

import pytest

from quota.objects.kinds import NAMESPACES, PODS
from tests.support.admin import Admin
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
    # On 1.31 no binding makes the scheduler retry the third pod, which may still be told to wait its turn.
    why = "quota group smoke-test" if cluster.request("GET", "/version")["minor"] == "31" else "its max"
    wait_until(lambda: (len(cluster.bound(team)), str(refusals(cluster)).count(why)), equals=(2, 1))

    quota = cluster.quota("smoke-test", namespace=team)
    cluster.patch(quota, {"spec": {"max": {"cpu": "300m"}}})
    wait_until(lambda: len(cluster.bound(team)), equals=3)
    wait_until(lambda: cluster.refresh(quota).get("status"), equals={"used": {"cpu": "300m"}})
    assert "forbidden" not in (sidecar.log.read_text() + scheduler.log.read_text()).lower()


def test_its_calls_have_the_priority_levels_of_a_stock_scheduler(cluster, install, request):
    account = Admin(install().kubeconfig, cluster.control_plane.directory)
    request.addfinalizer(account.close)
    levels = cluster.request("GET", "/apis/flowcontrol.apiserver.k8s.io/v1/prioritylevelconfigurations")[
        "items"
    ]
    names = {level["metadata"]["uid"]: level["metadata"]["name"] for level in levels}

    def level_of(verb, path, *flags):
        """The API server names it in a header of each reply, a refusal too."""
        told = account.kubectl(verb, f"--raw={path}", *flags, "-v=8", input="{}", check=False)
        return names[re.findall(r"(?i)Pf-Prioritylevel-Uid: ([0-9a-f-]+)", told)[-1]]

    lease = f"/apis/coordination.k8s.io/v1/namespaces/{cluster.namespace}/leases/fairweir"
    binding = f"/api/v1/namespaces/{cluster.namespace}/pods/absent/binding"
    wait_until(lambda: level_of("get", lease), equals="leader-election")
    wait_until(lambda: level_of("get", "/api/v1/nodes/absent"), equals="workload-high")
    assert level_of("replace", lease, "--filename=-", "--validate=false") == "leader-election"
    assert level_of("create", binding, "--filename=-") == "workload-high"
