"""A tenant cannot escape its quota with a label."""

import pytest

from quota.elastic.model.spec import DEFAULT, SYSTEM
from server.rpc.generated import quota_pb2, scheduler_pb2
from tests.support.replicas import ask_filter
from tests.support.sandbox_objects import SandboxObjects

GROUPS = [
    {"name": "red", "is_parent": True, "namespaces": ["reds"]},
    {"name": "red-ci", "parent": "red"},
    {"name": "blue", "namespaces": ["blues"]},
]
CASES = {
    "--system-namespace=ops": [
        ("ops", SYSTEM, "FITS"),
        ("reds", SYSTEM, "FORBIDDEN_GROUP"),
        ("reds", DEFAULT, "FORBIDDEN_GROUP"),
        ("reds", "blue", "FITS"),
    ],
    "--restrict-namespaces": [
        ("reds", "", "FITS"),
        ("reds", "red-ci", "FITS"),
        ("reds", "blue", "FORBIDDEN_GROUP"),
        ("reds", SYSTEM, "FORBIDDEN_GROUP"),
        ("reds", DEFAULT, "FORBIDDEN_GROUP"),
        ("reds", "misspelt", "UNKNOWN_GROUP"),
        ("unclaimed", "blue", "FORBIDDEN_GROUP"),
    ],
    "--require-group --system-namespace=ops": [
        ("blues", "", "FITS"),
        ("ops", "", "FITS"),
        ("unclaimed", "", "NO_GROUP"),
        ("unclaimed", DEFAULT, "NO_GROUP"),
        ("blues", "misspelt", "UNKNOWN_GROUP"),
    ],
}


@pytest.mark.parametrize("flags", CASES)
def test_a_guard_holds_over_grpc_and_in_the_extender(serve, flags):
    server = serve("--capacity=cpu=100", *flags.split())
    for group in GROUPS:
        server.quotas.ApplyQuota(quota_pb2.ApplyQuotaRequest(quota={**group, "max": {"cpu": "10"}}))
    for number, (namespace, label, reason) in enumerate(CASES[flags]):
        pod = {"uid": "u", "namespace": namespace, "quota": label, "requests": {"cpu": "1"}}
        decision = server.scheduler.PreFilter(scheduler_pb2.PreFilterRequest(pod=pod)).decision
        assert scheduler_pb2.Reason.Name(decision.reason) == f"REASON_{reason}", (namespace, label)
        reply = ask_filter(server, SandboxObjects(namespace).pod(f"pod-{number}", quota=label))
        assert reply["NodeNames"] == (["node"] if reason == "FITS" else []), (namespace, label)
        assert "Error" not in reply


def test_in_a_cluster_only_kube_system_may_use_the_system_group_unless_told(cluster, stack):
    cluster.add_node()
    sidecar = stack.sidecar()
    assert ask_filter(sidecar, cluster.pod("dns", quota=SYSTEM, namespace="kube-system"))["NodeNames"]
    assert not ask_filter(sidecar, cluster.pod("tenant", quota=SYSTEM))["NodeNames"]
