"""What the chart renders for gate mode."""

import shutil
from pathlib import Path

import pytest
import yaml

from quota.objects.decode import decode
from quota.objects.meta import LabelSelector
from tests.support.chart import CHART, GPU_VALUES, Release, helm, render
from tests.support.chart_checks import parsed, rights

NAME = "kubernetes.io/metadata.name"


def webhook(release, kind):
    (configuration,) = release.all(f"{kind}WebhookConfiguration")
    (only,) = configuration["webhooks"]
    return only


def test_the_flags_name_the_objects_and_the_rights_name_no_others():
    release = render(mode="gates")
    flags = parsed(release)
    (service,), (secret,) = release.all("Service"), release.all("Secret")
    assert [each["name"] for each in release.pod["spec"]["containers"]] == ["fairweir"]
    assert (flags["gates"], flags["extender_listen"], flags["lease"]) == (True, None, None)
    assert list(flags["webhook_host"]) == [f"{service['metadata']['name']}.fairweir.svc"]
    assert flags["webhook_secret"] == f"fairweir/{secret['metadata']['name']}"
    ports = {each["name"]: each["containerPort"] for each in release.container("fairweir")["ports"]}
    assert str(flags["webhook_listen"]) == f"[fd00::1]:{ports[service['spec']['ports'][0]['targetPort']]}"
    assert "data" not in secret
    assert "caBundle" not in str(release.objects)
    assert "system:kube-scheduler" not in str(release.objects)

    rules = release.sidecar_rules("Role") + release.sidecar_rules()
    named = {rule["resources"][0]: rule["resourceNames"] for rule in rules if "resourceNames" in rule}
    assert named == {
        "leases": [flags["elect"].removeprefix("fairweir/")],
        "secrets": [secret["metadata"]["name"]],
        "mutatingwebhookconfigurations": [flags["webhook_config"]],
        "validatingwebhookconfigurations": [flags["webhook_config"]],
    }
    unnamed = rights(rule for rule in rules if "resourceNames" not in rule)
    assert {right for right in unnamed if right[1] in named} == {("coordination.k8s.io", "leases", "create")}
    (hook,) = (role for role in release.all("ClusterRole") if "annotations" in role["metadata"])
    assert rights(hook["rules"]) == {
        ("", "pods", "list"),
        ("", "pods", "patch"),
        ("", "pods/status", "patch"),
    }
    (job,) = release.all("Job")
    assert not service["spec"]["selector"].items() <= job["spec"]["template"]["metadata"]["labels"].items()


@pytest.mark.parametrize(
    ("values", "is_required"),
    [({}, True), ({"shadow": True}, False), ({"gates": {"requireGroup": False}}, False)],
)
def test_an_enforced_namespace_needs_a_group(values, is_required):
    assert parsed(render(mode="gates", **values))["require_group"] == is_required


def test_the_server_and_the_webhook_select_the_same_namespaces():
    terms = [
        {"key": "tier", "operator": "In", "values": ["a", "b"]},
        {"key": "team", "operator": "Exists"},
        {"key": "free", "operator": "DoesNotExist"},
    ]
    policy = {"namespaceSelector": {"matchLabels": {"tenant": "yes"}, "matchExpressions": terms}}
    release = render(mode="gates", admissionPolicy=policy, serve={"systemNamespace": ["monitoring"]})
    chosen = {NAME: "team", "tenant": "yes", "tier": "b", "team": "x"}
    others = [{**chosen, NAME: name} for name in ("kube-system", "fairweir", "monitoring")]
    others += [chosen | {"tier": "c"}, chosen | {"free": ""}, chosen | {"tenant": "no"}]
    others.append({key: value for key, value in chosen.items() if key != "team"})
    theirs = decode(webhook(release, "Mutating")["namespaceSelector"], LabelSelector)
    for selector in (parsed(release)["gate_namespaces"], theirs):
        assert [labels for labels in (chosen, *others) if selector.matches(labels)] == [chosen]


@pytest.mark.parametrize(
    ("values", "policy", "note"),
    [({}, "Fail", "cannot be created"), ({"failOpen": True}, "Ignore", "run unchecked")],
)
def test_fail_open_decides_for_pods_and_a_quota_can_always_be_repaired(values, policy, note):
    values = {"mode": "gates", **values}
    assert webhook(render(**values), "Mutating")["failurePolicy"] == policy
    assert webhook(render(**values), "Validating")["failurePolicy"] == "Ignore"
    assert note in helm("install", "fairweir", CHART, "--dry-run=client", values=values)


@pytest.mark.parametrize(
    ("values", "kinds"),
    [
        ({"mode": "gates", "shadow": True}, ["ValidatingAdmissionPolicy"]),
        ({"mode": "gates", "gates": {"admissionPolicy": False}}, ["MutatingWebhookConfiguration"]),
        (
            {"mode": "gates", "gates": {"addWith": "policy"}},
            ["MutatingAdmissionPolicy", "ValidatingAdmissionPolicy"],
        ),
        ({"reviewQuotas": True}, []),
    ],
)
def test_values_choose_what_admits_pods(values, kinds):
    found = [
        obj
        for obj in render("v1.36.1", **values).objects
        if obj["apiVersion"] == "admissionregistration.k8s.io/v1"
    ]
    assert {obj["kind"].removesuffix("Binding") for obj in found} == {
        *kinds,
        "ValidatingWebhookConfiguration",
    }


def test_values_that_an_older_release_lacks_take_their_defaults():
    unset = {"gates": None, "reviewQuotas": None, "ports": {"webhook": None}}
    assert render(mode=None, **unset).objects == render().objects
    assert render(mode="gates", **unset).objects == render(mode="gates").objects


@pytest.mark.parametrize("values", [{}, {"mode": "gates"}], ids=["extender", "gates"])
def test_the_first_releases_values_give_the_same_objects_and_settings(values, tmp_path):
    chart = shutil.copytree(CHART, tmp_path / "chart")
    shutil.copy(Path(__file__).with_name("first-values.yaml"), chart / "values.yaml")
    flags = ["--namespace=fairweir", "--kube-version=v1.34.3"]
    older, usual = Release(helm("template", "fairweir", chart, *flags, values=values)), render(**values)
    assert parsed(older) == parsed(usual)
    assert parsed(older)["gates"] == bool(values)
    older.container("fairweir")["args"] = usual.container("fairweir")["args"]
    assert older.objects == usual.objects


def test_a_kept_scheduler_has_its_profile_and_depends_on_no_sidecar():
    values = yaml.safe_load(GPU_VALUES.read_text())
    release = render(mode="gates", gates={"keepScheduler": True}, **values)
    before = render(**values).scheduler_config
    assert release.scheduler_config == {key: value for key, value in before.items() if key != "extenders"}
    assert parsed(release)["elect"] != f"fairweir/{before['leaderElection']['resourceName']}"
    assert release.container("kube-scheduler")["livenessProbe"]["httpGet"]["port"] == "scheduler"
