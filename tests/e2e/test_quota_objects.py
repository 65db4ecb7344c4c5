"""ElasticQuota objects are the source of truth, and the engine follows the cluster."""

import json

import pytest

from quota import ResourceList
from quota.elastic import ROOT, QuotaPod, QuotaSpec
from quota.objects.kinds import PLUGIN_ELASTIC_QUOTAS, PODS
from tests.support.control_plane import quota_definition
from tests.support.naive_model import NaiveModel
from tests.support.observe import events, refusals, running_by_app
from tests.support.sandbox_objects import QUOTA_PREFIX
from tests.support.waiting import wait_until

GPU = "example.com/gpu"


def written(cluster, quota):
    current = cluster.refresh(quota)
    annotations = current["metadata"].get("annotations", {})
    figures = [json.loads(annotations.get(QUOTA_PREFIX + key, "null")) for key in ("runtime", "request")]
    return current.get("status", {}).get("used") or {}, *figures


def test_two_departments_of_two_teams_settle_on_the_naive_models_runtimes(cluster, stack):
    tree = {  # parent, min, max, pods of one GPU
        "research": (None, 12, 24, 0),
        "vision": ("research", 8, 20, 14),
        "speech": ("research", 4, 10, 9),
        "product": (None, 10, 16, 0),
        "search": ("product", 6, 16, 2),
        "ads": ("product", 4, 16, 11),
    }
    for name in ("one", "two", "three"):
        cluster.add_node(name, {GPU: "8"})
    model = NaiveModel(capacity=ResourceList({GPU: 24}))
    cluster.start_controllers()
    for name, (parent, least, most, pods) in tree.items():
        limits = {"min": {GPU: str(least)}, "max": {GPU: str(most)}}
        cluster.create(cluster.quota(name, parent=parent, is_parent=not parent, **limits))
        model.specs[name] = QuotaSpec(name, parent=parent or "", is_parent=not parent, **limits)
        model.pods |= {
            f"{name}{n}": QuotaPod(f"{name}{n}", quota=name, requests=ResourceList({GPU: 1}))
            for n in range(pods)
        }
    workloads = {
        "vision": cluster.deployment,
        "speech": cluster.job,
        "search": cluster.deployment,
        "ads": cluster.job,
    }
    made = {
        name: cluster.create(kind(name, tree[name][3], {GPU: "1"}, quota=name))
        for name, kind in workloads.items()
    }
    wait_until(lambda: len(cluster.list(PODS)), equals=len(model.pods))
    sidecar = stack.start()
    cluster.start_kubelet()

    def settle():
        expected = {name: model.runtime(name).get(GPU, 0) for name in tree}
        wait_until(lambda: {name: sidecar.figure(name, "runtime", GPU) for name in tree}, equals=expected)
        teams = {name: expected[name] for name in workloads if expected[name]}
        wait_until(lambda: running_by_app(cluster), equals=teams)
        return teams

    assert settle() == {"vision": 9, "speech": 4, "search": 2, "ads": 9}
    cluster.patch(made["search"], {"spec": {"replicas": 0}})
    model.pods = {uid: pod for uid, pod in model.pods.items() if pod.quota != "search"}
    assert settle() == {"vision": 9, "speech": 4, "ads": 11}


def test_use_and_runtime_are_written_back_and_shown_by_kubectl(cluster, stack):
    node = cluster.add_node()
    quota = cluster.create(cluster.quota("team", min={"cpu": "1"}, max={"cpu": "4", "memory": "8Gi"}))
    pod = cluster.create(cluster.pod("a", {"cpu": "3", "memory": "1Gi"}, quota="team", nodeName=node))
    cluster.create(cluster.pod("b", {"cpu": "2"}, quota="team"))
    sidecar = stack.sidecar()
    figures = ({"cpu": "3", "memory": "1Gi"}, {"cpu": "4", "memory": "1Gi"}, {"cpu": "5", "memory": "1Gi"})
    wait_until(lambda: written(cluster, quota), equals=figures)
    heading, row = cluster.kubectl("get", "elasticquota", "-n", cluster.namespace).splitlines()
    assert {"MIN", "MAX", "USED", "RUNTIME"} <= set(heading.split())
    assert '{"cpu":"3","memory":"1Gi"}' in row

    cluster.finish(pod)
    released = {"cpu": "2"} if cluster.gates else {}
    wait_until(lambda: written(cluster, quota), equals=(released, {"cpu": "2", "memory": "0"}, {"cpu": "2"}))
    assert not sidecar.logged("write failed")


def test_a_scheduler_plugins_quota_works_with_its_own_crd_installed_late(cluster, stack):
    cluster.add_node()
    sidecar = stack.start()
    definition = quota_definition(PLUGIN_ELASTIC_QUOTAS)
    cluster.create(definition)
    cluster.control_plane.install(definition)
    quota = cluster.create(
        cluster.quota("any-name", min={"memory": "1Gi"}, max={"cpu": "2"}, kind=PLUGIN_ELASTIC_QUOTAS)
    )
    wait_until(lambda: sidecar.figure(cluster.namespace, "max"), equals=2)
    for number in range(3):
        cluster.create(cluster.pod(f"pod-{number}", {"cpu": "1", "memory": "1Gi"}))
    wait_until(lambda: (len(cluster.bound()), len(refusals(cluster))), equals=(2, 1))
    wait_until(lambda: written(cluster, quota)[0], equals={"cpu": "2", "memory": "2Gi"})


def test_a_pod_waits_for_a_group_that_is_missing_or_cannot_be_placed(cluster, stack):
    cluster.add_node()
    stack.start()
    cluster.create(cluster.pod("early", quota="team"))
    wait_until(lambda: "quota group team does not exist" in refusals(cluster).get("early", ""))

    cluster.create(cluster.quota("team", max={"cpu": "4"}, parent="department"))
    wait_until(
        lambda: events(cluster, "InvalidQuota"),
        equals=[("team", "its pods wait, because parent department does not exist")],
    )
    cluster.create(cluster.pod("later", quota="team"))
    wait_until(lambda: "is invalid: parent department does not exist" in refusals(cluster).get("later", ""))

    cluster.create(cluster.quota("department", min={"cpu": "1"}, max={"cpu": "4"}, is_parent=True))
    wait_until(cluster.bound, equals=["early", "later"])


@pytest.mark.only("extender", reason="it needs a pod that fits to stay pending")
def test_totals_follow_labels_gates_resizes_and_cordons(cluster, stack):
    node, spare = cluster.add_node("one", {"cpu": "10"}), cluster.create(cluster.node("two", {"cpu": "10"}))
    for name in ("a", "b"):
        cluster.create(cluster.quota(name, max={"cpu": "20"}))
    sidecar = stack.sidecar()

    def totals():
        return [sidecar.figure(name, field) for name in ("a", "b") for field in ("used", "request")]

    pod = cluster.create(cluster.pod("running", {"cpu": "2"}, quota="a", nodeName=node))
    gated = cluster.create(cluster.pod("gated", quota="a", schedulingGates=[{"name": "example.com/wait"}]))
    cluster.create(cluster.pod("elsewhere", quota="a", schedulerName="another-scheduler"))
    cluster.create(cluster.pod("larger-than-any-node", {"cpu": "11"}, quota="a"))
    wait_until(
        lambda: (len(sidecar.summary("a", include_pods=True).pod_cache), totals()) if totals()[0] else None,
        equals=(4, [2, 2, 0, 0]),
    )

    cluster.patch(gated, {"spec": {"schedulingGates": None}})
    wait_until(totals, equals=[2, 3, 0, 0])
    cluster.patch(pod, {"metadata": {"labels": {QUOTA_PREFIX + "name": "b"}}})
    wait_until(totals, equals=[0, 1, 2, 2])
    resized = {"spec": {"containers": [{"name": "main", "resources": {"requests": {"cpu": "5"}}}]}}
    cluster.patch(pod, resized, "resize", style="strategic-merge")
    wait_until(totals, equals=[0, 1, 5, 5])

    cluster.delete(pod, grace=600)
    cluster.patch(spare, {"spec": {"unschedulable": True}})
    wait_until(lambda: sidecar.figure(ROOT, "runtime"), equals=10)
    assert totals() == [0, 1, 5, 5]
    cluster.delete(cluster.get(PODS, "running"))
    wait_until(totals, equals=[0, 1, 0, 0])
