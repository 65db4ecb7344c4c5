"""`explain` and `what-if` against a real standalone server."""

import json

import grpc
import pytest
import yaml

from server.rpc.generated.insight_pb2 import ExplainRequest, ExplainResponse, WhatIfRequest
from tests.support.sidecar import Sidecar

PREFIX = "quota.scheduling.koordinator.sh/"


def quota(name, min, max, **annotations):
    return {
        "apiVersion": "scheduling.sigs.k8s.io/v1alpha1",
        "kind": "ElasticQuota",
        "metadata": {
            "name": name,
            "namespace": name,
            "annotations": {PREFIX + key.replace("_", "-"): text for key, text in annotations.items()},
        },
        "spec": {"min": {"cpu": min}, "max": {"cpu": max}},
    }


def owned_by(kind, name):
    return [{"apiVersion": "apps/v1", "kind": kind, "name": name, "controller": True}]


def pod(namespace, name, cpu, owners=(), phase="Pending", **spec):
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"namespace": namespace, "name": name, "ownerReferences": list(owners)},
        "spec": {"containers": [{"name": "main", "resources": {"requests": {"cpu": cpu}}}], **spec},
        "status": {"phase": phase},
    }


def saved(folder, *objects):
    (file := folder / "objects.yaml").write_text(yaml.safe_dump_all(objects))
    return file


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("insight")
    replica_set = {
        "apiVersion": "apps/v1",
        "kind": "ReplicaSet",
        "metadata": {"namespace": "web", "name": "shop-1", "ownerReferences": owned_by("Deployment", "shop")},
    }
    file = saved(
        folder,
        quota("web", 8, 10),
        quota("batch", 2, 10),
        replica_set,
        *(pod("web", f"shop-{n}", 2, owned_by("ReplicaSet", "shop-1"), nodeName="n") for n in range(4)),
        pod("batch", "first", 2, nodeName="n"),
        pod("batch", "[b]second", 2),
        pod("batch", "done", 2, phase="Succeeded", nodeName="n"),
        pod("default", "gated", 1, schedulingGates=[{"name": "later"}]),
    )
    sidecar = Sidecar(folder, "-f", file, "--capacity=cpu=10", "--reclaim=dry-run")
    try:
        yield sidecar.wait_listening()
    finally:
        sidecar.close()


def test_a_refused_pod_exits_with_1_and_names_the_deployment_that_holds_the_capacity(server):
    result = server.run("explain", "batch/[b]second")
    assert result.returncode == 1
    assert result.stdout.splitlines() == [
        "batch/[b]second is refused: quota group batch would exceed its runtime (current share) for cpu.",
        "Group:   batch, which is named after the pod's namespace.",
        "Limit:   batch uses 2 cpu against a runtime of 2, and the pod asks for 2.",
        "Runtime: batch asks for 4 and gets 2 of the pool's 10 cpu: "
        "its min of 2, and nothing is left for it to borrow.",
        "Held:    batch uses 2 cpu (Pod batch/first: 2).",
        "Held:    web uses 8 cpu (Deployment web/shop: 8 in 4 pods).",
        "Remedy:  free 2 cpu in batch.",
        "Or:      free 2 cpu in web.",
        "Or:      add 2 cpu to the pool.",
    ]


def test_json_has_the_decision_and_the_parts(server):
    reply = json.loads(server.run("explain", "batch/[b]second", "-o", "json").stdout)
    assert (reply["standing"], reply["decision"]["reason"]) == ("STANDING_REFUSED", "REASON_OVER_RUNTIME")
    assert (reply["shares"][0]["runtime"], reply["shares"][0]["total_min"]) == ("2", "10")
    assert reply["holders"][1]["workloads"] == [
        {"kind": "Deployment", "name": "web/shop", "pods": 4, "used": "8"}
    ]
    assert reply["remedies"][0] == {
        "flavors": [],
        "steps": [{"action": "ACTION_FREE", "quota": "batch", "resource": "cpu", "amount": "2"}],
        "sufficient": True,
    }


def test_a_pod_that_quota_does_not_stop_exits_with_0_and_an_unknown_one_with_2(server):
    gated, unknown = server.run("explain", "gated"), server.run("explain", "web/nobody")
    assert (gated.returncode, unknown.returncode) == (0, 2)
    assert gated.stdout.startswith("default/gated waits for its scheduling gates")
    assert unknown.stderr == "error: there is no pod web/nobody\n"


def test_a_finished_pod_is_still_explained(server):
    reply = server.quotas.Explain(ExplainRequest(namespace="batch", name="done"))
    assert (reply.standing, reply.decision.fits) == (ExplainResponse.STANDING_FINISHED, True)


def test_what_if_shows_runtimes_starts_and_evictions_and_applies_nothing(server, tmp_path):
    result = server.run("what-if", "-f", saved(tmp_path, quota("web", 6, 10), quota("batch", 4, 10)))
    assert result.returncode == 0
    assert [" ".join(line.split()) for line in result.stdout.splitlines() if line] == [
        "Runtimes that change: 2",
        "GROUP RESOURCE BEFORE AFTER USED",
        "batch cpu 2 4 2",
        "web cpu 8 6 8",
        "Pods that would start: 1",
        "POD GROUP REQUESTS",
        "batch/[b]second batch cpu=2",
        "Pods that would be evicted: 1",
        "POD GROUP REQUESTS WHY",
        "web/shop-3 web cpu=2 for batch/[b]second",
        "1 would start and 1 would be evicted.",
        "Reclaim only reports on this server. This is what would happen if it evicted.",
    ]
    assert server.figure("web", "runtime") == 8


def test_what_if_takes_the_other_api_group_a_deletion_and_a_capacity(server, tmp_path):
    plugin_quota = quota("batch", 4, 4) | {"apiVersion": "scheduling.x-k8s.io/v1alpha1"}
    flags = ("-f", saved(tmp_path, plugin_quota), "--delete=web", "--capacity=cpu=12", "-o", "json")
    reply = json.loads(server.run("what-if", *flags).stdout)
    assert [(each["quota"], each["before"], each["after"]) for each in reply["runtimes"]] == [
        ("batch", "2", "4"),
        ("koordinator-root-quota", "10", "4"),
        ("web", "8", ""),
    ]
    assert [each["pod"]["name"] for each in reply["started"]["pods"]] == ["[b]second"]


def test_an_invalid_change_exits_with_1_and_names_file_object_and_field(server, tmp_path):
    file = saved(
        tmp_path, quota("web", 1, 10), quota("new", 1, 2, namespaces='["x"]'), quota("batch", 11, 10)
    )
    result = server.run("what-if", "-f", file, "--delete=nobody")
    assert (result.returncode, result.stdout) == (1, "")
    assert result.stderr.splitlines() == [
        "error: --delete nobody: there is no such group",
        f"error: {file}:26: ElasticQuota batch/batch: spec.min.cpu: 11 is more than the max of 10",
    ]


@pytest.mark.parametrize(
    ("fields", "wanted"),
    [
        ({"objects_json": ["{"]}, "objects_json[0]: "),
        ({"objects_json": [json.dumps(pod("a", "b", 1))]}, "a v1 Pod is not an ElasticQuota"),
        ({"capacity": {"cpu": "-1"}}, "capacity: cpu: -1 is negative"),
        ({"delete": [""]}, "each of delete is required"),
        ({"limit": -1}, "limit cannot be negative"),
    ],
)
def test_a_malformed_call_is_an_invalid_argument(server, fields, wanted):
    with pytest.raises(grpc.RpcError) as caught:
        server.quotas.WhatIf(WhatIfRequest(**fields))
    assert caught.value.code() is grpc.StatusCode.INVALID_ARGUMENT
    assert wanted in caught.value.details()


def test_an_unreadable_annotation_and_a_repeated_name_are_violations(server):
    objects = [quota("web", 1, 2, shared_weight="lots"), quota("web", 1, 2)]
    reply = server.quotas.WhatIf(WhatIfRequest(objects_json=map(json.dumps, objects)))
    assert [(each.quota, each.field) for each in reply.violations] == [
        ("web", "shared-weight"),
        ("web", "name"),
    ]
