"""ResourceQuota answers from a sidecar that follows a real API server."""

import json

import grpc
import pytest

from quota.objects import Object, kinds
from server.app.watched import REQUIRED_KINDS, optional_kinds
from server.service.checks.listers import SECRETS
from server.service.settings import Settings
from tests.support.operator_objects import training
from tests.support.rbac import watch_rules
from tests.support.resource_quota_calls import admission, forecast, synced_usage, usage, write
from tests.support.sidecar import Sidecar
from tests.support.waiting import wait_until

CONFIG_MAPS = kinds.Kind("v1", "ConfigMap", "configmaps", Object)


def add_limit(cluster, hard):
    return cluster.create(cluster.manifest(kinds.RESOURCE_QUOTAS, "q", spec={"hard": hard}))


def restricted_sidecar(cluster, stack, tmp_path, *flags, without=(), also=()):
    allowed = [kind for kind in (*REQUIRED_KINDS, *optional_kinds(Settings()), *also) if kind not in without]
    sidecar = Sidecar(tmp_path, f"--kubeconfig={cluster.add_account('reader', watch_rules(allowed))}", *flags)
    stack.callback(sidecar.close)
    return sidecar.wait_ready()


def test_check_predicts_the_pods_that_are_then_created_and_bound(cluster, stack, tmp_path):
    cluster.add_node()
    cluster.create(cluster.quota("team", max={"cpu": "4"}, namespaces=[cluster.namespace]))
    defaults = {"limits": [{"type": "Container", "defaultRequest": {"cpu": "1"}}]}
    cluster.create(cluster.manifest(kinds.LIMIT_RANGES, "defaults", spec=defaults))
    cluster.create(cluster.pod("first"))
    limit = add_limit(cluster, {"cpu": "7500m"})
    cluster.start_controllers(["resourcequota", "deployment", "replicaset"])
    sidecar = stack.start()
    wait_until(lambda: cluster.refresh(limit)["status"].get("used"), equals={"cpu": "1"})
    wait_until(lambda: sidecar.figure("team", "used"), equals=1)
    wait_until(lambda: synced_usage(sidecar, cluster.namespace).get("q"), equals=({"cpu": "1"}, []))
    web = cluster.deployment("web", 10, {})

    result = sidecar.run("check", "-f", write(tmp_path / "web.json", web), "-o", "json")
    [predicted] = json.loads(result.stdout)["objects"]
    assert (result.returncode, predicted["accepted"], predicted["starting"]) == (1, 6, 3)
    by_limit, by_group = (stop["message"] for stop in predicted["stops"])

    def outcome():
        conditions = cluster.refresh(web)["status"].get("conditions", [])
        causes = [one["message"].partition(": ")[2] for one in conditions if one["type"] == "ReplicaFailure"]
        pods = cluster.list(kinds.PODS, labelSelector="app=web")
        waiting = [pod for pod in pods if by_group in str(pod["status"])]
        return len(pods), len(cluster.bound(labelSelector="app=web")), len(waiting), causes

    cluster.create(web)
    wait_until(outcome, equals=(6, 3, 3, [by_limit.partition(": ")[2]]))
    wait_until(lambda: forecast(sidecar, web).objects[0].exists)
    wait_until(lambda: synced_usage(sidecar, cluster.namespace).get("q"), equals=({"cpu": "7"}, []))


@pytest.mark.only("extender", reason="no pod is scheduled")
def test_a_counted_kind_is_watched_only_while_a_quota_counts_it(cluster, stack, tmp_path):
    group = f"{cluster.name}.example.com"
    geese = kinds.Kind(f"{group}/v1", "Goose", "geese", Object)
    schema = {"openAPIV3Schema": {"type": "object"}}
    spec = {
        "group": group,
        "scope": "Namespaced",
        "names": {"kind": "Goose", "plural": "geese"},
        "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
    }
    cluster.create(cluster.manifest(kinds.DEFINITIONS, geese.resource, spec=spec))
    path = f"/apis/{group}/v1/namespaces/{cluster.namespace}/geese"
    wait_until(lambda: cluster.request("POST", path, cluster.manifest(geese, "first"), ignore=[404]))
    wait_until(lambda: group in str(cluster.request("GET", "/apis")))
    cluster.create(cluster.manifest(SECRETS, "key"))
    sidecar = restricted_sidecar(cluster, stack, tmp_path, "--count-secrets", also=[geese, SECRETS])
    counted = f"count/{geese.resource}"

    limit = add_limit(
        cluster, {counted: "1", "secrets": "5", "count/none.example.com": "1", "count/events": "1"}
    )
    wait_until(
        lambda: synced_usage(sidecar, cluster.namespace).get("q"), equals=({counted: "1", "secrets": "1"}, [])
    )
    assert admission(sidecar, cluster.manifest(geese, "second")).resources == [counted]

    def exists():
        return forecast(sidecar, cluster.manifest(geese, "first")).objects[0].exists

    assert exists()
    cluster.delete(limit)
    wait_until(lambda: not exists(), "the geese to be dropped")


@pytest.mark.only("extender", reason="no pod is scheduled")
def test_what_may_not_be_read_is_unknown_and_never_zero(cluster, stack, tmp_path):
    add_limit(cluster, {"configmaps": "1", "secrets": "1", "services": "1", "pods": "1"})
    sidecar = restricted_sidecar(cluster, stack, tmp_path, without=[kinds.SERVICES, kinds.LIMIT_RANGES])
    expected = {"pods": "0"}, ["configmaps", "secrets", "services"]
    wait_until(lambda: synced_usage(sidecar, cluster.namespace).get("q"), equals=expected)
    assert "configmaps 1 ? unknown" in " ".join(sidecar.run("status").stdout.split())
    doubtful = admission(sidecar, cluster.manifest(CONFIG_MAPS, "settings"))
    assert (doubtful.allowed, doubtful.unknown) == (False, True)
    pod = admission(sidecar, cluster.pod("p"))
    assert pod.allowed
    assert pod.warnings == ["LimitRange defaults and rules were not applied: limitranges are forbidden"]
    job = training("PyTorchJob", "pytorchReplicaSpecs")
    assert forecast(sidecar, job).objects[0].unchecked[:2] == [
        "the PyTorchJob is taken to be new: pytorchjobs.kubeflow.org are forbidden",
        "LimitRange defaults and rules were not applied: limitranges are forbidden",
    ]
    doubt = write(tmp_path / "settings.json", cluster.manifest(CONFIG_MAPS, "settings"))
    assert sidecar.run("check", "-f", doubt).returncode == 3
    assert sidecar.log.read_text().count("cannot list configmaps") == 1
    assert "secrets" not in sidecar.log.read_text()


@pytest.mark.only("extender", reason="no pod is scheduled")
def test_without_the_right_to_read_quotas_the_rest_still_works(cluster, stack, tmp_path):
    sidecar = restricted_sidecar(cluster, stack, tmp_path, without=[kinds.RESOURCE_QUOTAS])
    wait_until(lambda: "cannot list resourcequotas" in sidecar.log.read_text())
    with pytest.raises(grpc.RpcError, match="resourcequotas are forbidden") as raised:
        usage(sidecar, cluster.namespace)
    assert raised.value.code() is grpc.StatusCode.UNAVAILABLE
    status = sidecar.run("status")
    assert status.returncode == 0
    assert "ResourceQuotas are unknown: resourcequotas are forbidden" in status.stdout
