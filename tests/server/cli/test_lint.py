"""`fairweir lint` as the gate of a repository. tests/e2e/test_lint_differential.py holds it to a real API server."""

import json
from pathlib import Path

import pytest
import yaml
from typer.testing import CliRunner

from server.cli.main import app
from server.files.text import MIB
from tests.support.sidecar import fairweir

EXAMPLE = (Path(__file__).parents[3] / "examples/elastic-quotas.yaml").read_text()
TEMPLATE = {"spec": {"containers": [{"name": "a", "image": "a", "resources": {"limits": {"cpu": 0.5}}}]}}


def manifest(api_version, kind, spec=None, **metadata):
    head = {"apiVersion": api_version, "kind": kind, "metadata": {"name": "a", **metadata}}
    return "---\n" + yaml.safe_dump(head | {"spec": spec or {}})


DEPLOYMENT = manifest("apps/v1", "Deployment", {"template": TEMPLATE})
OTHER_QUOTAS = {
    "ElasticQuotaTree": manifest("scheduling.sigs.k8s.io/v1beta1", "ElasticQuotaTree"),
    "CompositeElasticQuota": manifest("nos.nebuly.com/v1alpha1", "CompositeElasticQuota"),
    "ElasticQuotaProfile": manifest("quota.koordinator.sh/v1alpha1", "ElasticQuotaProfile"),
    "ClusterQueue": manifest("kueue.x-k8s.io/v1beta2", "ClusterQueue"),
    "Queue": manifest("scheduling.volcano.sh/v1beta1", "Queue"),
    "ClusterResourceQuota": manifest("quota.openshift.io/v1", "ClusterResourceQuota"),
    "Quota": manifest("scheduling.sig.k8s.io/v1alpha1", "Quota"),
    "Budget": manifest("example.com/v1", "Budget", {"max": {"nvidia.com/gpu": 8}}),
    "Team": manifest("example.com/v1", "Team", labels={"quota.scheduling.koordinator.sh/parent": "research"}),
}


@pytest.fixture
def lint(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def lint(files, *flags):
        for name, text in ({"q.yaml": files} if isinstance(files, str) else files).items():
            (tmp_path / name).write_bytes(text.encode())
        result = CliRunner().invoke(app, ["lint", ".", *flags], catch_exceptions=False)
        return result.exit_code, result.stdout.splitlines()

    return lint


def test_a_sound_repository_passes_strictly_and_is_told_what_was_not_checked(lint):
    others = [
        manifest("v1", "ConfigMap"),
        manifest("v1", "ResourceQuota", {"hard": {"requests.cpu": 0.5}}),
        manifest("rabbitmq.com/v1beta1", "Queue"),
        manifest("servicequotas.aws.upbound.io/v1beta1", "ServiceQuota"),
        manifest("example.com/v1", "Scaler", {"min": 1, "max": {"replicas": 3}}),
    ]
    files = {
        "quotas.yaml": EXAMPLE,
        "apps.yaml": DEPLOYMENT * 2 + "".join(others),
        "patch.json": '[{"op": "remove", "path": "/spec"}]',
        ".old.yaml": EXAMPLE,
    }
    assert lint(files, "--strict") == (
        0,
        [
            "not checked: objects of other kinds: ConfigMap (1), Deployment (2), Queue (1), Scaler (1), "
            "ServiceQuota (1)",
            "not checked: files that are hidden or hold no object: .old.yaml, patch.json",
            "ok: 4 groups",
        ],
    )
    not_checked = json.loads("".join(lint(files, "-o", "json")[1]))["not_checked"]
    assert (not_checked[0], not_checked[-1], len(not_checked)) == (
        "apps.yaml:2: Deployment default/a",
        "patch.json",
        8,
    )


@pytest.mark.parametrize(
    ("right", "wrong", "warning"),
    [
        ('"true"', "true", 'is-parent: true is not text; write it in quotes, as "true"'),
        (
            "cpu: 64",
            "cpu: 63.5",
            "reject spec.max.cpu: a bare number must be whole and fit in 64 bits; write",
        ),
        ("gpu: 8", 'gpu: "7.5"', "serving: spec.max.nvidia.com/gpu: 7500m is rounded up, and counts as 8"),
        ("name: serving", "name: Serving", "reject metadata.name: 'Serving' is not allowed"),
        ("cpu: 32, ", "", "spec.min omits cpu"),
        ("# Sixteen", "%YAML 1.1\n---\n#", "q.yaml:1: kubectl does not read a YAML directive"),
        ("12}\n---", "12}\r---", "kubectl does not read the documents after a bare CR"),
    ],
)
def test_a_warning_fails_only_a_strict_lint(lint, right, wrong, warning):
    text = EXAMPLE.replace(right, wrong)
    status, (said, verdict) = lint(text)
    assert (status, verdict, warning in said) == (0, "ok: 4 groups", True), said
    assert lint(text, "--strict") == (1, [said, "failed: 1 warning, and --strict allows none"])


def test_a_bare_fraction_of_a_gpu_is_both_rejected_and_rounded(lint):
    _, (rejected, rounded, _) = lint(EXAMPLE.replace("gpu: 16", "gpu: 13.5"))
    assert rejected.endswith('write it in quotes, as "13.5"')
    assert rounded.endswith("counts as 14")


@pytest.mark.parametrize("quote", ["", '"'], ids=["flow style", "JSON"])
def test_what_only_a_newer_kubectl_reads_names_the_version(lint, quote):
    start = json.dumps(yaml.safe_load(manifest("v1", "Namespace"))).replace('"', quote)
    assert "before version 1.33" in lint(f"{start}\n---\n{EXAMPLE}")[1][0]


def test_a_file_that_kubectl_passes_over_in_a_folder_is_a_warning(lint):
    status, (said, _) = lint({"q.YAML": EXAMPLE}, "--strict")
    assert (status, "q.YAML: kubectl passes over this file" in said) == (1, True)


@pytest.mark.parametrize("before", [0, 2, 4])
def test_a_dialect_is_found_and_placed_deep_in_a_large_file(lint, before):
    lines = MIB // 64
    start = ("#" * 63 + "\n") * (lines - 1) + "#" * (63 - before) + "\n"
    _, said = lint(f"{start}--- !!map\n{EXAMPLE}")
    assert said[0].startswith(f"warning: q.yaml:{lines + 1}: kubectl does not read text after ---")
    assert said[1:] == ["ok: 4 groups"]


@pytest.mark.parametrize("kind", OTHER_QUOTAS)
def test_another_products_quota_is_named_and_is_no_yes(lint, kind):
    status, said = lint(OTHER_QUOTAS[kind])
    assert said[0].startswith(f"warning: q.yaml:2: {kind} a: this kind of quota (")
    assert (status, said[-1]) == (3, "cannot tell: there is no QuotaGroup or ElasticQuota to check")
    assert lint(EXAMPLE + OTHER_QUOTAS[kind])[0] == 0
    assert lint(EXAMPLE + OTHER_QUOTAS[kind], "--strict")[0] == 1


def test_an_unread_quota_is_named_beside_the_error_that_it_causes(lint):
    status, said = lint(OTHER_QUOTAS["ElasticQuotaTree"] + "---" + EXAMPLE.split("---")[1])
    assert (status, "ElasticQuotaTree a: this kind of quota" in said[0]) == (1, True)


def test_a_strict_lint_with_no_quota_to_check_is_no_yes(lint):
    assert (lint(DEPLOYMENT)[0], lint(DEPLOYMENT, "--strict")[0]) == (0, 3)


def test_serve_and_simulate_name_an_unread_quota_too(serve, tmp_path):
    (file := tmp_path / "q.yaml").write_text(EXAMPLE + OTHER_QUOTAS["ClusterQueue"])
    named = "ClusterQueue a: this kind of quota (kueue.x-k8s.io/v1beta2) is not read"
    assert named in serve("-f", file).tail()
    simulate = ["simulate", "-f", file, "--capacity=cpu=128", "--trace=-", "--policy=fixed", "-o", "json"]
    header = "name,quota,submit,duration,cpu\n"
    assert named in json.loads(fairweir(*simulate, input=f"{header}j,vision,0,1,1").stdout)["notes"][0]
    assert named in fairweir(*simulate, input=f"{header}j,a,0,1,1").stderr
