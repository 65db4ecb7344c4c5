"""The ValidatingAdmissionPolicy, on a real API server."""

import json

import pytest

from quota.objects.kinds import NAMESPACES, RESOURCE_QUOTAS
from tests.support.chart import render
from tests.support.chart_checks import ENFORCE, refusal
from tests.support.sandbox_objects import QUOTA_PREFIX
from tests.support.waiting import wait_until

GROUP, PREEMPTIBLE = QUOTA_PREFIX + "name", QUOTA_PREFIX + "preemptible"


@pytest.fixture
def team(cluster, install):
    """A namespace in which the policy is in force."""
    install("--skip-crds", schedulerName=cluster.scheduler_name, admissionPolicy={"enabled": True})
    name = cluster.add_namespace("team", labels=ENFORCE)
    wait_until(
        lambda: cluster.name in refusal(cluster.create, cluster.pod("a", namespace=name, schedulerName="x"))
    )
    return name


def test_a_pod_must_pass_through_the_scheduler_and_keep_its_labels_once_bound(cluster, team):
    def creating(namespace, **spec):
        return refusal(cluster.create, cluster.pod("pod", namespace=namespace, **spec))

    def labelling(pod, labels, subresource=""):
        return refusal(cluster.patch, pod, {"metadata": {"labels": labels}}, subresource)

    assert creating(team) == ""
    assert creating(team, nodeName="node").startswith("spec.nodeName would bypass")
    assert creating(team, schedulerName="default-scheduler").startswith(
        f"spec.schedulerName must be {cluster.name}"
    )

    cluster.patch(cluster.manifest(NAMESPACES, cluster.namespace), {"metadata": {"labels": ENFORCE}})
    other = cluster.add_namespace("not-chosen")
    assert [creating(exempt, nodeName="node") for exempt in (other, cluster.namespace)] == ["", ""]

    pods = labelled, bare = [
        cluster.create(cluster.pod(name, namespace=team, quota=quota))
        for name, quota in (("a", "a"), ("b", None))
    ]
    assert labelling(labelled, {GROUP: "b", PREEMPTIBLE: "false"}) == ""
    for pod in pods:
        name = pod["metadata"]["name"]
        binding = {"metadata": {"name": name}, "target": {"name": "node"}}
        cluster.request("POST", f"/api/v1/namespaces/{team}/pods/{name}/binding", binding)
    for pod, key, value in (
        (labelled, GROUP, "b"),
        (labelled, GROUP, None),
        (bare, PREEMPTIBLE, "false"),
        (labelled, "fairweir.io/group", "b"),
    ):
        for subresource in ("", "status"):
            assert labelling(pod, {key: value}, subresource).startswith(f"the label {key} cannot change")
    for key in ("fairweir.io/gang", "fairweir.io/gang-size", "fairweir.io/later-requests"):
        change = {"metadata": {"annotations": {key: "1"}}}
        assert refusal(cluster.patch, bare, change).startswith(f"the annotation {key} cannot change")
    assert refusal(cluster.patch, bare, {"metadata": {"annotations": {"fairweir.io/wake": "1"}}}) == ""
    assert [labelling(pod, {"version": "2"}) for pod in pods] == ["", ""]
    assert cluster.finish(labelled)["status"]["phase"] == "Succeeded"


def test_daemon_sets_and_static_pods_run_but_a_pod_cannot_just_claim_to_be_one(cluster, team):
    def creating(pod, user, group="system:masters"):
        flags = [f"--as={user}", f"--as-group={group}", "--as-group=system:masters", "--validate=false"]
        return cluster.kubectl(
            "create", "--dry-run=server", "-f-", *flags, input=json.dumps(pod), check=False
        )

    def owned_by(api_version, kind, **options):
        pod = cluster.pod("pod", namespace=team, schedulerName="default-scheduler", **options)
        owner = {"apiVersion": api_version, "kind": kind, "name": "owner", "uid": "1", "controller": True}
        pod["metadata"]["ownerReferences"] = [owner]
        return pod

    daemon, replica = owned_by("apps/v1", "DaemonSet"), owned_by("apps/v1", "ReplicaSet")
    mirror = owned_by("v1", "Node", nodeName="node")
    mirror["metadata"]["annotations"] = {"kubernetes.io/config.mirror": "hash"}

    assert "created" in creating(daemon, "system:serviceaccount:kube-system:daemon-set-controller")
    assert "created" in creating(daemon, "system:kube-controller-manager")
    assert "created" in creating(mirror, "system:node:node", "system:nodes")
    assert "spec.schedulerName must be" in creating(replica, "system:kube-controller-manager")
    assert "spec.schedulerName must be" in refusal(cluster.create, daemon)
    assert "spec.nodeName would bypass" in refusal(cluster.create, mirror)


def test_in_shadow_mode_it_only_warns():
    policy = {"enabled": True, "namespaceSelector": {"matchLabels": {"tenant": "yes"}}}
    (binding,) = render(shadow=True, admissionPolicy=policy).all("ValidatingAdmissionPolicyBinding")
    assert binding["spec"]["validationActions"] == ["Warn", "Audit"]
    assert binding["spec"]["matchResources"] == {"namespaceSelector": policy["namespaceSelector"]}


def repelling(cluster, namespace, **reach):
    term = {"topologyKey": "kubernetes.io/os", "labelSelector": {}, **reach}
    affinity = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    return refusal(cluster.create, cluster.pod("tiny", namespace=namespace, affinity=affinity))


def test_it_can_keep_anti_affinity_within_the_pods_namespace(cluster, install):
    policy = {"enabled": True, "confineAntiAffinity": True}
    install("--skip-crds", schedulerName=cluster.scheduler_name, admissionPolicy=policy)
    team = cluster.add_namespace("team", labels=ENFORCE)
    why = "required pod anti-affinity may select only pods of this namespace"
    wait_until(lambda: repelling(cluster, team, namespaceSelector={}), equals=why)
    assert repelling(cluster, team, namespaces=[team, "other"]) == why
    assert [repelling(cluster, team), repelling(cluster, team, namespaces=[team])] == ["", ""]
    assert refusal(cluster.create, cluster.pod("plain", namespace=team)) == ""
    assert why not in str(render(admissionPolicy={"enabled": True}).all("ValidatingAdmissionPolicy"))


def test_a_resource_quota_can_do_the_same(cluster):
    none, scope = {"pods": "0"}, {"scopeName": "CrossNamespacePodAffinity", "operator": "Exists"}
    spec = {"hard": none, "scopeSelector": {"matchExpressions": [scope]}}
    quota = cluster.create(cluster.manifest(RESOURCE_QUOTAS, "confined", spec=spec))
    cluster.patch(quota, {"status": {"hard": none, "used": none}}, "status")
    wait_until(lambda: "exceeded quota" in repelling(cluster, cluster.namespace, namespaceSelector={}))
    assert "exceeded quota" in repelling(cluster, cluster.namespace, namespaces=["other"])
    assert repelling(cluster, cluster.namespace) == ""
