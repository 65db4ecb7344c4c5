"""Where a real kube-scheduler and the sidecar put pods, when the chart is installed with values-gpu.yaml."""

from collections import Counter

import pytest

from quota.objects.kinds import NAMESPACES, PODS
from tests.support.chart import DEPLOY, GPU_VALUES
from tests.support.kube_scheduler import Scheduler
from tests.support.observe import refusals
from tests.support.waiting import wait_until

GPU = "nvidia.com/gpu"
SMALL = {GPU: "1", "cpu": "4", "memory": "4Gi"}


@pytest.fixture
def start(cluster, install, request):
    """Call it once the nodes exist, so that the scheduler knows them all before it places a pod."""

    def install_and_start(scheduler_name=cluster.scheduler_name):
        release = install(f"--values={GPU_VALUES}", schedulerName=scheduler_name)
        cluster.create(cluster.quota("team", max={GPU: "100"}, namespaces=[cluster.namespace]))
        cluster.start_controllers(["deployment", "replicaset", "job"])
        release.start_sidecar()
        _, *flags = release.container("kube-scheduler")["args"]
        scheduler = Scheduler(cluster.control_plane, release.scheduler_config, release.kubeconfig, *flags)
        request.addfinalizer(scheduler.kill)

    return install_and_start


def add_gpu_node(cluster, name, gpus, **status):
    resources = {GPU: str(gpus), "cpu": str(12 * gpus), "memory": f"{128 * gpus}Gi"}
    labels = {f"{GPU}.present": "true", "topology.kubernetes.io/zone": name}
    node = cluster.node(name, resources, labels=labels)
    node["status"] |= status
    return cluster.create(node)["metadata"]["name"]


def placed(cluster, count) -> Counter:
    """How many pods each node has, once so many are bound."""

    def nodes():
        return [pod["spec"]["nodeName"] for pod in cluster.list(PODS, fieldSelector="spec.nodeName!=")]

    wait_until(lambda: len(nodes()), equals=count)
    return Counter(nodes())


@pytest.mark.parametrize("workload", ["deployment", "job"])
def test_small_pods_fill_one_node_before_the_next_so_that_a_large_pod_still_starts(cluster, start, workload):
    two, four = add_gpu_node(cluster, "two", 2), add_gpu_node(cluster, "four", 4)
    eights = [add_gpu_node(cluster, f"eight-{number}", 8) for number in range(3)]
    start()
    cluster.create(getattr(cluster, workload)("small", 17, SMALL))
    pods = placed(cluster, 17)
    assert (pods[two], pods[four], sorted(pods[node] for node in eights)) == (2, 4, [0, 3, 8])

    cluster.create(cluster.pod("large", {GPU: "8"}))
    assert sorted(placed(cluster, 18)[node] for node in eights) == [1, 3, 8]


def test_pods_that_unbalance_a_nodes_cpu_and_memory_still_share_it(cluster, start):
    for number in range(3):
        add_gpu_node(cluster, f"eight-{number}", 8)
    start()
    cluster.create(cluster.job("hungry", 3, {**SMALL, "cpu": "32"}))
    assert list(placed(cluster, 3).values()) == [3]


def test_an_empty_node_that_has_the_image_draws_no_pod_from_a_node_in_use(cluster, start):
    busy = add_gpu_node(cluster, "busy", 8)
    add_gpu_node(cluster, "empty", 8, images=[{"names": ["pause:latest"], "sizeBytes": 10**10}])
    cluster.create(cluster.pod("first", SMALL, nodeName=busy))
    start()
    cluster.create(cluster.job("small", 3, SMALL))
    assert placed(cluster, 4) == {busy: 4}


def test_pods_without_gpus_keep_off_gpu_nodes_until_the_others_are_full(cluster, start):
    gpu, plain = add_gpu_node(cluster, "gpu", 8), cluster.add_node("plain", {"cpu": "8"})
    start()
    cluster.create(cluster.pod("train", SMALL))
    cluster.create(cluster.deployment("web", 8, {"cpu": "1"}))
    assert placed(cluster, 9) == {gpu: 1, plain: 8}
    cluster.create(cluster.pod("more", {"cpu": "1"}))
    assert placed(cluster, 10) == {gpu: 2, plain: 8}


def test_a_pods_own_wish_to_be_spread_outweighs_packing(cluster, start):
    nodes = [add_gpu_node(cluster, f"eight-{number}", 8) for number in range(3)]
    start()
    apart = {
        "maxSkew": 1,
        "topologyKey": "kubernetes.io/hostname",
        "whenUnsatisfiable": "ScheduleAnyway",
        "labelSelector": {"matchLabels": {"app": "serve"}},
    }
    cluster.create(cluster.deployment("serve", 3, SMALL, topologySpreadConstraints=[apart]))
    assert placed(cluster, 3) == dict.fromkeys(nodes, 1)


def test_the_smoke_test_runs_only_in_the_namespace_of_its_group(cluster, start):
    cluster.create({**cluster.node("plain"), "spec": {}})
    start("fairweir")
    cluster.create(cluster.manifest(NAMESPACES, "smoke-test"))
    cluster.kubectl("apply", "--namespace=smoke-test", f"--filename={DEPLOY / 'smoke-test.yaml'}")
    cluster.create(cluster.pod("outsider", quota="smoke-test", schedulerName="fairweir"))
    wait_until(lambda: (len(cluster.bound()), len(refusals(cluster))), equals=(2, 2))
    assert "may not be used from this pod's namespace" in refusals(cluster)["outsider"]
