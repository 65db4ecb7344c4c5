"""QuotaGroups on a real API server, under a real kube-scheduler."""

import json

import pytest

from quota.objects.kinds import ELASTIC_QUOTAS, NAMESPACES, NODES, PODS, QUOTA_GROUPS
from tests.support.admin import RefusedError
from tests.support.cluster import EVENTS
from tests.support.control_plane import group_definition
from tests.support.observe import refusals, running_by_app
from tests.support.rbac import watch_rules
from tests.support.waiting import wait_until

GPU = "example.com/gpu"


def submit(cluster, app, count, first=0, labels=(), **options):
    for number in range(first, first + count):
        cluster.create(
            cluster.pod(f"{app}-{number}", {GPU: "1"}, labels={"app": app, **dict(labels)}, **options)
        )


def ready(cluster, group):
    """Of the object's present generation, or None."""
    stored = cluster.refresh(group)
    for each in stored.get("status", {}).get("conditions", ()):
        if each["observedGeneration"] == stored["metadata"]["generation"]:
            return each["status"], each["reason"], each["message"]
    return None


def test_the_api_server_refuses_a_min_above_the_max_and_malformed_amounts(cluster):
    def create(name="team", **spec):
        cluster.create(cluster.group(name, **spec), dryRun="All")

    create(min={"nvidia.com/gpu@h100": 32, "cpu": "1000m", "memory": "1G"}, max={"cpu": 1, "memory": "1Gi"})
    for spec, cause in [
        ({"min": {"cpu": 2}, "max": {"cpu": "1999m"}}, "min must not be more than max"),
        ({"min": {"memory": "1Gi"}, "max": {"memory": "1G"}}, "min must not be more than max"),
        ({"max": {"memory": "4GB"}}, "spec.max.memory"),
        ({"lendingLimit": {"cpu": -1}}, "spec.lendingLimit.cpu"),
        ({"reserveAfter": "soon"}, "spec.reserveAfter"),
        ({"budget": {"period": "Year", "hours": {"cpu": 1}}}, "spec.budget.period"),
        ({"name": "root"}, "reserved"),
    ]:
        with pytest.raises(RefusedError, match=cause):
            create(**spec)


def test_an_idle_group_lends_only_its_limit_and_starts_the_rest_with_no_eviction(cluster, stack, tmp_path):
    cluster.add_node(resources={GPU: "10"})
    cluster.start_kubelet()
    tenant = cluster.add_namespace("tenant", labels={"team": cluster.name})
    old = cluster.create(cluster.quota("other", max={GPU: "10"}, namespaces=[tenant]))
    owner = cluster.create(cluster.group("owner", min={GPU: 10}, max={GPU: 10}, lendingLimit={GPU: 3}))
    sidecar = stack.start("--reclaim=on", "--reclaim-after=0s", "--backfill")
    submit(cluster, "other", 10, namespace=tenant)
    wait_until(lambda: (running_by_app(cluster), len(refusals(cluster))), equals=({"other": 3}, 7))
    borrowers = cluster.bound()
    told = sidecar.invoke("explain", f"{tenant}/{min(refusals(cluster))}").stdout
    assert f"owner does not lend 7 {GPU} of its min, as its lendingLimit is 3" in " ".join(told.split())

    # The borrower moves to a QuotaGroup while its pods run.
    successor = cluster.group(
        "other", max={GPU: 10}, namespaceSelector={"matchLabels": {"team": cluster.name}}
    )
    (file := tmp_path / "other.json").write_text(json.dumps(successor))
    forecast = sidecar.invoke("what-if", "-f", file, "--fail-on-eviction", "-o", "json")
    assert (forecast.exit_code, tenant in forecast.stdout) == (0, False), forecast.stderr
    other = cluster.create(successor)
    wait_until(lambda: sidecar.summary("other").HasField("namespace_selector"))
    cluster.delete(old)
    unchanged = sidecar.invoke("check", "-f", file)
    assert unchanged.exit_code == 0, unchanged.stdout
    submit(cluster, "owner", 7, labels={"fairweir.io/group": "owner"})
    wait_until(lambda: running_by_app(cluster), equals={"other": 3, "owner": 7})
    assert (len(cluster.list(PODS)), set(borrowers) <= set(cluster.bound())) == (17, True)

    def row(name):
        return cluster.kubectl("get", "qg", name, "--no-headers").split()[:-1]

    wait_until(lambda: row("owner"), equals=["owner", "True", f"{GPU}=10", f"{GPU}=10", f"{GPU}=7", "0"])
    wait_until(lambda: row("other"), equals=["other", "True", f"{GPU}=10", f"{GPU}=3", "7"])
    stored = cluster.refresh(owner)
    assert [stored["status"][key] for key in ("used", "runtime", "effectiveMin")] == [
        {GPU: "7"},
        {GPU: "7"},
        {GPU: "10"},
    ]
    assert (stored["spec"], stored["metadata"]["generation"]) == (owner["spec"], 1)
    assert stored["metadata"].keys() == owner["metadata"].keys()

    # An edit that the API server cannot fault is held, also by the next process.
    cluster.patch(other, {"spec": {"parent": "missing", "max": {GPU: 1}}})
    cause = "parent: parent missing does not exist; the spec from before this edit stays in force"
    wait_until(lambda: ready(cluster, other), equals=("False", "EditHeld", cause))
    about = f"involvedObject.uid={other['metadata']['uid']}"
    assert wait_until(lambda: cluster.list(EVENTS, "default", fieldSelector=about))[0]["message"] == cause
    sidecar.kill()
    sidecar.start()
    assert [sidecar.wait_ready().figure("other", field, GPU) for field in ("max", "used")] == [10, 3]

    cluster.patch(cluster.manifest(NAMESPACES, tenant), {"metadata": {"labels": {"team": None}}})
    wait_until(lambda: sidecar.figure("other", "used", GPU), equals=0)
    cluster.patch(other, {"spec": {"parent": None}})
    wait_until(lambda: ready(cluster, other), equals=("True", "InForce", "the spec is in force"))
    status = cluster.refresh(other)["status"]
    assert (status["used"], "invalid" in status) == ({}, False)
    assert "forbidden" not in sidecar.log.read_text().lower()


def test_it_runs_without_the_crd_or_the_rights_and_picks_the_crd_up_later(cluster, stack):
    cluster.control_plane.require_owned()
    cluster.add_node()
    cluster.create(cluster.quota("old", max={"cpu": "2"}))
    before = cluster.add_account("before", watch_rules([ELASTIC_QUOTAS, NODES, PODS]))
    assert stack.sidecar(f"--kubeconfig={before}", "--no-write-status").figure("old", "max") == 2

    definition = group_definition()
    stack.callback(cluster.control_plane.install, definition)
    cluster.delete(definition)
    wait_until(lambda: cluster.refresh(definition) is None)
    blind = cluster.add_account("blind", watch_rules([ELASTIC_QUOTAS, QUOTA_GROUPS, NODES, PODS]))
    sidecar = stack.sidecar(f"--kubeconfig={blind}", "--no-write-status")
    assert sidecar.figure("old", "max") == 2
    cluster.control_plane.install(definition)
    cluster.create(cluster.group("new", parent="old", namespaceSelector={}))
    wait_until(lambda: sidecar.figure("new", "max"), equals=2)
    wait_until(lambda: sidecar.summary("new").warning, equals="namespaceSelector: namespaces are forbidden")
