"""deploy/own-scheduler: the sidecar beside a cluster's own kube-scheduler."""

import yaml

from server.controllers.lease import LEASES
from tests.support.chart import DEPLOY, render
from tests.support.observe import refusals
from tests.support.waiting import wait_until

VALUES = yaml.safe_load((DEPLOY / "own-scheduler/values.yaml").read_text())
CONFIG = (DEPLOY / "own-scheduler/scheduler.yaml").read_text()
GPU = {"nvidia.com/gpu": "1"}


def test_the_config_names_the_port_that_the_values_give():
    flags = render(**VALUES).container("fairweir")["args"]
    for extender in yaml.safe_load(CONFIG)["extenders"]:
        assert extender["urlPrefix"].replace("http://", "--extender-listen=") in flags


def test_system_pods_start_without_the_sidecar_while_gpu_pods_wait_for_it(cluster, install, request):
    release = install("--skip-crds", **VALUES)
    control_plane = cluster.node("control-plane", labels=VALUES["nodeSelector"])
    cluster.create(control_plane)
    cluster.add_node("worker", {"nvidia.com/gpu": "8"})
    team = cluster.add_namespace("team")
    cluster.create(cluster.quota("team", max={"cpu": "1", **GPU}, namespaces=[team]))
    config = yaml.safe_load(CONFIG.replace(":8888", f":{release.ports['extender']}"))
    lease = cluster.manifest(LEASES, "kube-scheduler", namespace="kube-system")
    scheduler = cluster.start_scheduler(config=config)
    request.addfinalizer(lambda: (scheduler.kill(), cluster.delete(lease, ignore=[404])))

    def submit(name, requests):
        return cluster.create(cluster.pod(name, requests, namespace=team, schedulerName="default-scheduler"))

    cluster.create({**cluster.pod("sidecar"), "spec": release.pod["spec"]})
    gpu_pods = [submit(name, GPU) for name in ("gpu-1", "gpu-2")]
    submit("cpu-1", {"cpu": "1"})
    wait_until(lambda: all("SchedulerError" in str(cluster.refresh(pod)["status"]) for pod in gpu_pods))
    wait_until(cluster.bound, equals=["cpu-1", "sidecar"])

    sidecar = release.start_sidecar()
    sidecar.wait_until(lambda: '"active"' in sidecar.log.read_text(), "the sidecar to follow the Lease")
    submit("cpu-2", {"cpu": "1"})
    wait_until(lambda: (len(cluster.bound(team)), str(refusals(cluster)).count("its max")), equals=(2, 2))
    assert "cpu-2" in refusals(cluster)
