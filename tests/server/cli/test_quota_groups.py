"""QuotaGroups in files, and their fields over gRPC and in the views."""

import json
from pathlib import Path

import grpc
import pytest
from typer.testing import CliRunner

from quota.elastic import Options
from server.cli.main import app
from server.files.errors import InputError
from server.files.manifests import parse_manifests
from server.files.state import load
from server.rpc.generated import quota_pb2, scheduler_pb2, spec_pb2
from tests.support.sidecar import http

EXAMPLES = Path(__file__).parents[3] / "examples"


def group(name, spec):
    return f"---\napiVersion: fairweir.io/v1alpha1\nkind: QuotaGroup\nmetadata: {{name: {name}}}\nspec: {{{spec}}}\n"


def namespace(name, labels):
    return f"---\napiVersion: v1\nkind: Namespace\nmetadata: {{name: {name}, labels: {{{labels}}}}}\n"


def loaded(text):
    return load(parse_manifests(text.encode(), "q.yaml"), Options(), None)


def test_the_example_is_the_same_tree_in_both_kinds_alone_or_together():
    new, old = ((EXAMPLES / name).read_text() for name in ("quotas.yaml", "elastic-quotas.yaml"))
    engines = [loaded(text) for text in (new, old, f"{old}---\n{new}")]
    trees = [[each.get_quota(name) for name in each.quota_names()] for each in engines]
    assert trees[0] == trees[1] == trees[2]


@pytest.mark.parametrize(
    ("spec", "error"),
    [
        ("lendingLimits: {cpu: 1}", "spec.lendingLimits: unknown field; did you mean lendingLimit?"),
        ("colour: blue", "spec.colour: unknown field; the fields here are parent, "),
        ("namespaceSelector: {matchLabel: {a: b}}", "matchLabel: unknown field; did you mean matchLabels?"),
        (
            "namespaceSelector: {matchLabels: {a: }}",
            "matchLabels: the API server drops a label with no value",
        ),
        (
            "namespaceSelector: {matchExpressions: [{key: a, operator: In}]}",
            "spec.namespaceSelector: a: In needs values",
        ),
        ("reserveAfter: 10", "spec.reserveAfter: '10' is not a duration: write 0s, 5m, 1h30m or never"),
        ("minRuntime: never", "spec.minRuntime: 'never' is not a duration: write 500ms, 30s, 5m or 1h30m"),
        ("minRunTime: 5m", "minRunTime: unknown field; did you mean minRuntime?"),
        ("parent: tpo", "spec.parent: parent tpo does not exist; did you mean top?"),
        ("min: {cpu: 2}, max: {cpu: 1}", "spec.min.cpu: 2 is more than the max of 1"),
    ],
)
def test_a_mistake_is_named_with_its_place(spec, error):
    with pytest.raises(InputError, match=r"^q\.yaml:\d+: QuotaGroup team: ") as raised:
        loaded(group("top", "") + group("team", spec))
    assert error in str(raised.value)


def test_lint_warns_of_a_limit_with_no_effect_and_of_selectors_that_overlap():
    selects = "max: {cpu: 4}, namespaceSelector: {matchLabels: {team: ml}}"
    text = (
        group("a", selects) + group("b", selects + ", lendingLimit: {cpu: 1}") + namespace("ml", "team: ml")
    )
    found = json.loads(CliRunner().invoke(app, ["lint", "-o", "json", "-"], input=text).stdout)
    assert [each.partition("QuotaGroup b: ")[2] for each in found["warnings"]] == [
        "spec.lendingLimit.cpu: it has no effect, as the min is 0",
        "spec.namespaceSelector: a also selects ml; in a cluster the older group has it",
    ]


def test_the_fields_come_from_files_or_calls_and_show_in_status_and_on_the_page(serve, tmp_path):
    spec = "min: {cpu: 8}, max: {cpu: 8}, lendingLimit: {cpu: 3}, reserveAfter: 90s, minRuntime: 15m"
    text = group("owner", spec + ", namespaceSelector: {matchLabels: {team: ml}}") + namespace(
        "ml", "team: ml"
    )
    (file := tmp_path / "quotas.yaml").write_text(text)
    server = serve("-f", file, "--capacity=cpu=10")

    def group_of(name):
        pod = scheduler_pb2.Pod(uid="1", namespace=name)
        return server.scheduler.PreFilter(scheduler_pb2.PreFilterRequest(pod=pod)).decision.quota

    called = spec_pb2.QuotaSpec(
        name="web", min={"cpu": "2"}, max={"cpu": "2"}, lending_limit={"cpu": "1"}, reserve_after="never"
    )
    called.min_runtime = "2h"
    called.namespace_selector.match_expressions.add(key="team", operator="NotIn", values=["ml"])
    server.quotas.ApplyQuota(quota_pb2.ApplyQuotaRequest(quota=called))
    server.quotas.ApplyNamespace(quota_pb2.ApplyNamespaceRequest(name="shop", labels={"team": "shop"}))
    assert [group_of("ml"), group_of("shop")] == ["owner", "web"]
    assert [server.figure(name, "runtime") for name in ("owner", "web")] == [5, 1]
    server.quotas.DeleteNamespace(quota_pb2.DeleteNamespaceRequest(name="shop"))
    assert group_of("shop") == "koordinator-default-quota"
    called.reserve_after = "soon"
    with pytest.raises(grpc.RpcError, match="reserve_after: 'soon' is not a duration"):
        server.quotas.ApplyQuota(quota_pb2.ApplyQuotaRequest(quota=called))

    shown = " ".join(server.invoke("status").stdout.split())
    page = http(f"{server.http_url}/page-data")[1]
    for said in (
        "reserveAfter 1m30s",
        "reserveAfter never",
        "minRuntime 15m",
        "minRuntime 2h",
        "with team=ml",
        "with team notin (ml)",
        "lendingLimit",
    ):
        assert said in shown and said in page
    assert "can lend 3, lendingLimit 3" in shown

    assert server.invoke("check", "-f", file).exit_code == 0
    assert server.invoke("check", "-f", "-", input=group("owner", spec)).exit_code == 3
    for labels, status in (("team: ml", 0), ("team: shop", 3)):
        assert server.invoke("check", "-f", "-", input=namespace("ml", labels)).exit_code == status
