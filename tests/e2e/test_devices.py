"""DRA devices under a stock kube-scheduler, which allocates them with no driver."""

import pytest

from quota.objects.kinds import DEPLOYMENTS, PODS, RESOURCE_CLAIMS
from tests.support.chart import render
from tests.support.cluster import Cluster
from tests.support.control_plane import CONTROLLERS, ControlPlane
from tests.support.device_objects import (
    DeviceObjects,
    cel,
    exactly,
    first_available,
    from_template,
    is_model,
    resource_of,
    with_claim,
)
from tests.support.kube_scheduler import Scheduler, scheduler_config
from tests.support.observe import refusals, running_by_app
from tests.support.resource_quota_calls import forecast
from tests.support.sidecar import http
from tests.support.stack import Stack
from tests.support.waiting import wait_until

WITH_CLAIMS = (*CONTROLLERS, "resourceclaim-controller")


@pytest.fixture(autouse=True)
def minor(control_plane):
    if (minor := int(control_plane.admin.request("GET", "/version")["minor"].rstrip("+"))) < 34:
        pytest.skip("resource.k8s.io/v1 came with 1.34")
    return minor


def add_gpus(cluster, *nodes, **class_spec):
    """Each node is its devices' models. Returns the builder, the class's name and the nodes' names."""
    make, name = DeviceObjects(cluster, f"{cluster.name}.example.com"), cluster.unique("gpu")
    cluster.create(make.device_class(name, **class_spec))
    names = [cluster.add_node(f"node-{n}") for n in range(len(nodes))]
    for node, models in zip(names, nodes, strict=True):
        cluster.create(make.slice(node, models))
    return make, name, names


def nodes_of(cluster, label):
    return sorted(pod["spec"].get("nodeName", "") for pod in cluster.list(PODS, labelSelector=label))


def test_each_kind_of_claim_is_charged_once_and_every_view_shows_it(cluster, stack):
    make, gpu, _ = add_gpus(cluster, ["a100"] * 4, ["a100"] * 4, ["a100"] * 4)
    devices, admins = resource_of(gpu), {"resource.kubernetes.io/admin-access": "true"}
    cluster.request(
        "PATCH",
        f"/api/v1/namespaces/{cluster.namespace}",
        {"metadata": {"labels": admins}},
        content_type="application/merge-patch+json",
    )
    for name, most in (("a", 5), ("b", 4)):
        cluster.create(cluster.quota(name, max={devices: str(most)}))
    cluster.start_controllers(WITH_CLAIMS)
    sidecar = stack.start()

    def used():
        return tuple(sidecar.figure(group, "used", devices) for group in "ab")

    # These pods come before their template, and all get their claims at once.
    cluster.create(cluster.deployment("train", 4, quota="a", **from_template("two")))
    wait_until(lambda: len(cluster.list(PODS)), equals=4)
    early = cluster.list(PODS)[0]["metadata"]["name"]
    wait_until(
        lambda: (
            "ResourceClaimTemplate two" in sidecar.invoke("explain", early, "-n", cluster.namespace).stdout
        )
    )
    cluster.create(make.template("two", exactly(gpu, 2)))
    wait_until(
        lambda: (running_by_app(cluster), len(refusals(cluster)), used()), equals=({"train": 2}, 2, (4, 0))
    )
    wait_until(lambda: all(f"its max for {devices} (5)" in each for each in refusals(cluster).values()))

    cluster.create(make.template("watch", exactly(gpu, 4, adminAccess=True)))
    cluster.create(cluster.pod("monitor", quota="a", **from_template("watch")))
    cluster.create(make.claim("shared", first_available((gpu, 5), (gpu, 1))))
    first = cluster.create(cluster.pod("first", quota="a", **with_claim("shared")))
    wait_until(lambda: ({"first", "monitor"} <= set(cluster.bound()), used()), equals=(True, (5, 0)))
    second = cluster.create(cluster.pod("second", quota="a", **with_claim("shared")))
    wait_until(lambda: "second" in cluster.bound())
    guest = cluster.create(cluster.pod("guest", quota="b", **with_claim("shared")))
    wait_until(lambda: ("guest" in cluster.bound(), used()), equals=(True, (5, 0)))
    assert devices in sidecar.invoke("status", env={"COLUMNS": "300"}).stdout
    assert f'resource="{devices}"' in http(f"{sidecar.http_url}/metrics")[1]
    (checked,) = forecast(sidecar, cluster.deployment("more", 3, quota="b", **from_template("two"))).objects
    assert (checked.starting, list(checked.unchecked)) == (2, [])
    assert list(checked.stops[0].decision.exceeded) == [devices]

    sidecar.kill()
    sidecar.start()
    sidecar.wait_ready()
    assert used() == (5, 0)
    cluster.finish(first)
    cluster.finish(second)
    wait_until(used, equals=(4, 1))
    cluster.delete(guest)
    cluster.delete(cluster.get(DEPLOYMENTS, "train"))
    cluster.start_kubelet()
    cluster.create(make.template("all", exactly(gpu, "All")))
    cluster.create(cluster.pod("whole", quota="b", **from_template("all")))
    wait_until(lambda: ("whole" in cluster.bound(), used()), equals=(True, (0, 4)))


def test_reclaim_frees_the_right_devices_for_a_pod_and_for_gangs(cluster, stack):
    make, gpu, (old, new) = add_gpus(cluster, ["t4"] * 2, ["a100"] * 2)
    devices = resource_of(gpu)
    cluster.create(cluster.quota("owner", min={devices: "4"}, max={devices: "4"}))
    cluster.create(cluster.quota("guest", max={devices: "4"}))
    t4, a100 = ({"selectors": cel(is_model(each, make.driver))} for each in ("t4", "a100"))
    cluster.create(make.claim("shared", exactly(gpu, 2, **a100)))
    cluster.create(make.template("t4", exactly(gpu, 2, **t4)))
    cluster.create(make.template("a100", exactly(gpu, 2, **a100)))
    cluster.create(make.template("any", exactly(gpu, 2)))
    cluster.start_controllers(WITH_CLAIMS)
    cluster.start_kubelet()
    sidecar = stack.start("--reclaim=on", "--reclaim-after=500ms")
    cluster.create(cluster.deployment("serve", 3, quota="guest", **with_claim("shared")))
    cluster.create(cluster.deployment("batch", 1, quota="guest", **from_template("t4")))
    wait_until(lambda: running_by_app(cluster), equals={"serve": 3, "batch": 1})

    # One eviction would free the T4s. But it needs the A100s, which only all three sharers' going frees.
    picky = cluster.create(
        cluster.pod("picky", quota="owner", labels={"app": "picky"}, **from_template("a100"))
    )
    wait_until(lambda: running_by_app(cluster), equals={"picky": 1, "batch": 1})
    assert len(sidecar.logged("evicted")) == 3

    cluster.delete(cluster.get(DEPLOYMENTS, "serve"))
    wait_until(lambda: nodes_of(cluster, "app=serve"), equals=[])
    cluster.delete(picky)
    whole = {"quota": "owner", "annotations": {"fairweir.io/gang-size": "all"}}
    cluster.create(cluster.job("train", 2, **whole, **from_template("any")))
    wait_until(lambda: nodes_of(cluster, "job-name=train"), equals=[old, new])
    assert len(sidecar.logged("evicted")) == 4

    # Three times the claim would be above the max.
    cluster.delete(cluster.get(DEPLOYMENTS, "batch"))
    cluster.create(cluster.job("tune", 3, **whole, **with_claim("shared")))
    for pod in cluster.list(PODS, labelSelector="job-name=train"):
        cluster.finish(pod)
    wait_until(lambda: nodes_of(cluster, "job-name=tune"), equals=[new] * 3)
    wait_until(lambda: sidecar.figure("owner", "used", devices), equals=2)


def test_missing_rights_hold_up_claims_only_once_a_quota_names_a_device(cluster, stack):
    make, gpu, _ = add_gpus(cluster, ["a100"] * 4)
    rules = [each for each in render().sidecar_rules() if each["apiGroups"] != ["resource.k8s.io"]]
    cluster.create(cluster.quota("team", max={"cpu": "10"}))
    sidecar = stack.start(f"--kubeconfig={cluster.add_account('blind', rules)}")
    for name in ("before", "after"):
        cluster.create(make.claim(name, exactly(gpu)))
    cluster.create(cluster.pod("before", quota="team", **with_claim("before")))
    wait_until(cluster.bound, equals=["before"])

    cluster.create(cluster.quota("limited", max={resource_of(gpu): "0"}))
    wait_until(lambda: sidecar.logged("doubtful quota on devices"))
    cluster.create(cluster.pod("after", quota="limited", **with_claim("after")))
    cluster.create(cluster.pod("plain", quota="limited"))
    wait_until(lambda: (cluster.bound(), list(refusals(cluster))), equals=(["before", "plain"], ["after"]))
    wait_until(lambda: "right to list and watch deviceclasses.resource.k8s.io" in refusals(cluster)["after"])


def test_an_extended_resource_that_a_class_supplies_is_charged_once(control_plane, minor, tmp_path):
    """Case F4."""
    control_plane.require_owned()
    gpu, gate = "nvidia.com/gpu", ["--feature-gates=DRAExtendedResource=true"] * (minor < 36)
    with (
        ControlPlane(tmp_path, api_server_flags=gate) as plane,
        Cluster(plane) as cluster,
        Stack(cluster, tmp_path) as stack,
    ):
        make, name, _ = add_gpus(cluster, ["a100"] * 8, extendedResourceName=gpu)
        cluster.create(cluster.quota("team", min={gpu: "2"}, max={gpu: "4"}))
        sidecar = stack.sidecar()
        config = scheduler_config(cluster.scheduler_name, sidecar.extender_url)
        stack.callback(Scheduler(plane, config, cluster.kubeconfig, *gate).kill)
        cluster.create(cluster.pod("train", {gpu: "2"}, quota="team"))
        wait_until(cluster.bound, equals=["train"])
        assert len(cluster.list(RESOURCE_CLAIMS)[0]["status"]["allocation"]["devices"]["results"]) == 2

        # The same devices by a claim, and by the name that every class has, count towards the same max.
        cluster.create(make.claim("one", exactly(name)))
        cluster.create(cluster.pod("claims", quota="team", **with_claim("one")))
        wait_until(lambda: (len(cluster.bound()), sidecar.figure("team", "used", gpu)), equals=(2, 3))
        cluster.create(
            cluster.pod("third", {f"deviceclass.resource.kubernetes.io/{name}": "2"}, quota="team")
        )
        wait_until(lambda: f"its max for {gpu} (4)" in refusals(cluster).get("third", ""))
        cluster.finish(cluster.get(PODS, "claims"))
        wait_until(
            lambda: (cluster.bound(), sidecar.figure("team", "used", gpu)), equals=(["third", "train"], 4)
        )
