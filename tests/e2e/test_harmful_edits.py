"""Mistakes that an administrator makes with kubectl, on a real control plane."""

import json

import pytest

from quota.objects.kinds import DAEMON_SETS, ELASTIC_QUOTAS, PLUGIN_ELASTIC_QUOTAS, PODS
from tests.support.control_plane import quota_definition
from tests.support.observe import events, metric, refusals, running_by_app
from tests.support.replicas import ask_filter
from tests.support.waiting import wait_until

GPU = "example.com/gpu"
RECLAIM = ("--reclaim=on", "--reclaim-after=0s")


@pytest.fixture(autouse=True)
def nodes(cluster):
    cluster.start_kubelet()
    return [cluster.add_node(name, {GPU: size}) for name, size in (("large", "8"), ("small", "4"))]


def run(cluster, name, count, node, **options):
    for number in range(count):
        cluster.create(
            cluster.pod(f"{name}-{number}", {GPU: "1"}, labels={"app": name}, nodeName=node, **options)
        )


def note(cluster, quota):
    return json.loads(
        cluster.refresh(quota)["metadata"].get("annotations", {}).get("fairweir.io/invalid", "null")
    )


def test_a_mistyped_max_evicts_nothing_before_or_after_a_restart(cluster, stack, nodes):
    team = cluster.create(cluster.quota("team", min={GPU: "4"}, max={GPU: "12"}))
    witness = cluster.create(cluster.quota("witness", max={GPU: "4"}))
    run(cluster, "team", 6, nodes[0], quota="team")
    run(cluster, "witness", 4, nodes[1], quota="witness")
    sidecar = stack.sidecar(*RECLAIM)

    def reclaim_has_looked(most):
        cluster.patch(witness, {"spec": {"max": {GPU: str(most)}}})
        wait_until(lambda: running_by_app(cluster), equals={"team": 6, "witness": most})

    def restart():
        sidecar.kill()
        sidecar.start()
        sidecar.wait_ready()

    cluster.patch(team, {"spec": {"max": {GPU: "1"}}})
    (problem,) = wait_until(lambda: note(cluster, team))["problems"]
    assert problem == f"min.{GPU}: 4 is more than the max of 1; the spec from before this edit stays in force"
    wait_until(lambda: events(cluster, "InvalidQuota"), equals=[("team", problem)])
    assert metric(sidecar, "fairweir_invalid_groups") == 1
    reclaim_has_looked(3)

    restart()
    reclaim_has_looked(2)
    assert sidecar.figure("team", "max", GPU) == 12

    sidecar.kill()
    cluster.patch(team, {"metadata": {"annotations": {"fairweir.io/invalid": None}}})
    restart()
    reclaim_has_looked(1)
    assert (sidecar.figure("team", "max", GPU), metric(sidecar, "fairweir_invalid_groups")) == (1, 1)

    cluster.patch(team, {"spec": {"max": {GPU: "5"}}})
    wait_until(lambda: (running_by_app(cluster)["team"], note(cluster, team)), equals=(5, None))
    assert metric(sidecar, "fairweir_invalid_groups") == 0


def test_a_backlog_waits_while_its_group_is_renamed(cluster, stack):
    old = cluster.create(cluster.quota("old", max={GPU: "3"}, namespaces=[cluster.namespace]))
    sidecar = stack.start()
    for number in range(8):
        cluster.create(cluster.pod(f"pod-{number}", {GPU: "1"}))
    wait_until(lambda: (len(cluster.bound()), len(refusals(cluster))), equals=(3, 5))
    cluster.delete(old)
    wait_until(lambda: sidecar.figure("old", "max", GPU), equals=None)
    cluster.create(cluster.pod("late", {GPU: "1"}))
    wait_until(lambda: "namespace has just lost quota group old" in refusals(cluster).get("late", ""))
    assert len(cluster.bound()) == 3

    cluster.create(cluster.quota("new", max={GPU: "4"}, namespaces=[cluster.namespace]))
    wait_until(lambda: (len(cluster.bound()), sidecar.figure("new", "used", GPU)), equals=(4, 4))


@pytest.mark.only("extender", reason="it calls the filter itself")
def test_deleting_the_crd_opens_no_namespace(cluster, stack):
    definition = cluster.create(quota_definition(PLUGIN_ELASTIC_QUOTAS))
    cluster.control_plane.install(quota_definition(PLUGIN_ELASTIC_QUOTAS))
    cluster.create(cluster.quota("any", max={GPU: "1"}, kind=PLUGIN_ELASTIC_QUOTAS))
    sidecar = stack.sidecar()
    wait_until(lambda: sidecar.figure(cluster.namespace, "max", GPU), equals=1)
    cluster.delete(definition)
    wait_until(
        lambda: (cluster.refresh(definition), sidecar.figure(cluster.namespace, "max")), equals=(None, None)
    )
    refused = ask_filter(sidecar, cluster.pod("new", {GPU: "1"}))["FailedAndUnresolvableNodes"]
    assert "namespace has just lost" in refused["node"]


def test_a_backlog_is_woken_into_the_default_group_once_the_grace_is_over(cluster, stack):
    old = cluster.create(cluster.quota("old", max={GPU: "1"}, namespaces=[cluster.namespace]))
    stack.start("--orphan-grace=1s")
    for number in range(3):
        cluster.create(cluster.pod(f"pod-{number}", {GPU: "1"}))
    wait_until(lambda: len(refusals(cluster)), equals=2)
    cluster.delete(old)
    wait_until(lambda: len(cluster.bound()), equals=3)


def test_one_kubectl_command_pauses_evictions_and_another_resumes_them(cluster, stack, nodes):
    team = cluster.create(cluster.quota("team", max={GPU: "8"}))
    run(cluster, "team", 4, nodes[0], quota="team")
    sidecar = stack.sidecar(*RECLAIM)
    annotate = ("annotate", ELASTIC_QUOTAS.resource, "--all", "-n", cluster.namespace)
    cluster.kubectl(*annotate, "fairweir.io/pause-evictions=true")
    cluster.patch(team, {"spec": {"max": {GPU: "1"}}})
    wait_until(lambda: len(sidecar.logged("would evict")), equals=3)
    assert (running_by_app(cluster), metric(sidecar, "fairweir_evictions_paused")) == ({"team": 4}, 1)

    cluster.kubectl(*annotate, "fairweir.io/pause-evictions-")
    wait_until(lambda: running_by_app(cluster), equals={"team": 1})
    assert len(sidecar.logged("evictions paused")) == len(sidecar.logged("evictions resumed")) == 1


def test_only_the_pod_of_a_daemon_set_that_exists_is_spared(cluster, stack, nodes):
    cluster.control_plane.require_owned()  # Another cluster's controllers would remove these pods themselves.
    template = cluster.template(labels={"app": "real"})
    spec = {"selector": {"matchLabels": {"app": "real"}}, "template": template}
    real = cluster.create(cluster.manifest(DAEMON_SETS, "real", spec=spec))["metadata"]["uid"]
    owners = {
        "real": {"apiVersion": "apps/v1", "kind": "DaemonSet", "uid": real},
        "made-up-group": {"apiVersion": "example.com/v1", "kind": "DaemonSet", "uid": real},
        "made-up-uid": {"apiVersion": "apps/v1", "kind": "DaemonSet", "uid": "1234"},
        "not-static": {"apiVersion": "v1", "kind": "Node", "uid": "1234"},
    }
    cluster.create(cluster.quota("team", max={GPU: "0"}))
    for name, owner in owners.items():
        pod = cluster.pod(name, {GPU: "1"}, quota="team", nodeName=nodes[0])
        pod["metadata"]["ownerReferences"] = [{**owner, "name": "real", "controller": True}]
        cluster.create(pod)
    sidecar = stack.sidecar(*RECLAIM)
    wait_until(lambda: [pod["metadata"]["name"] for pod in cluster.list(PODS)], equals=["real"])
    wait_until(lambda: len(sidecar.logged("evicted")), equals=3)
