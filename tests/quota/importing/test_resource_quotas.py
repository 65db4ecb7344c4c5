"""Imported ResourceQuotas admit the pods that the API server admitted."""

import gzip
import json
import re
from pathlib import Path

import pytest

from quota.elastic import pod_from_object
from quota.objects import decode_object
from tests.support.imported import (
    GPU,
    Enforcing,
    Imported,
    as_text,
    manifest,
    namespace,
    refusal,
    resource_quota,
    run,
    volcano_queue,
)

RECORDING = Path(__file__).parents[2] / "recorded/resource-quota.jsonl.gz"
CASES = [json.loads(line) for line in gzip.decompress(RECORDING.read_bytes()).splitlines()]
LARGE = {"cpu": 1000, "memory": "1Ti", GPU: 1000}


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_the_verdict_is_the_api_servers_unless_a_warning_names_the_limit(case):
    result = run("import", as_text([case["quota"]]))
    dropped = set(re.findall(r"spec\.hard\.(\S+): not carried over", result.stderr))
    if "a group has no scopes" in result.stderr or dropped == case["quota"]["spec"]["hard"].keys():
        assert (result.exit_code, result.stdout) == (3, "")
        return
    carried = {key.removeprefix("requests.") for key in case["quota"]["spec"]["hard"].keys() - dropped}
    # Kubernetes stops counting a pod that outlives its deletion, which takes a clock.
    pods = [it for it in case["objects"] if it["kind"] == "Pod"]
    pods = [it for it in pods if it["metadata"].get("deletionGracePeriodSeconds") != 1]
    bound = [pod | {"spec": pod["spec"] | {"nodeName": "node"}} for pod in pods]
    cluster = Enforcing(result.stdout + as_text(bound), dict.fromkeys(carried, "1P"))
    for tried in (each for each in case["admit"] if each["object"]["kind"] == "Pod"):
        decision = cluster.engine.pre_filter(pod_from_object(decode_object(tried["object"])))
        if "must specify" in tried.get("message", ""):
            assert "does not make pods state their requests" in result.stderr
            continue
        passed = set(re.findall(r"([^ ,]+)=", tried.get("message", "").partition("limited:")[2]))
        assert decision.fits == (passed <= dropped), tried.get("message")


def test_the_least_of_a_namespaces_limits_holds():
    imported = Imported(
        resource_quota("a", {"cpu": 5, "requests.cpu": 7, f"requests.{GPU}": 0}),
        resource_quota("a", {"requests.cpu": 3}, name="other"),
        resource_quota("b", {"requests.cpu": 9}),
    )
    cluster = imported.enforced(capacity=LARGE)
    assert [cluster.most("a"), cluster.most("a", GPU)] == [3, 0]
    assert [cluster.most("b"), cluster.most("b", GPU)] == [9, 100]
    assert imported.warns("a/compute", "spec.hard.requests.cpu", "so the max is 3")


def test_a_key_that_kubernetes_ignores_limits_nothing_and_says_so():
    imported = Imported(resource_quota("a", {"cpu": 1, GPU: 1, f"limits.{GPU}": 1}))
    assert imported.enforced(capacity=LARGE).most("a", GPU) == 100
    for key in (GPU, f"limits.{GPU}"):
        assert imported.warns(f"spec.hard.{key}:", f"the one that limits the resource is requests.{GPU}")


def test_a_namespace_that_has_a_group_keeps_it():
    selecting = {"namespaceSelector": {"matchLabels": {"team": "x"}}, "max": {"cpu": 4}}
    imported = Imported(
        manifest("fairweir.io/v1alpha1", "QuotaGroup", "x", selecting),
        namespace("a", labels={"team": "x"}),
        volcano_queue("b"),
        *(resource_quota(each, {"cpu": 2}) for each in "abc"),
    )
    assert imported.warns("a/compute", "the namespace has the group x, so keep the ResourceQuota")
    assert imported.warns("b/compute", "the namespace has the group b, so keep the ResourceQuota")
    assert imported.warns("c/compute", "if the group x selects this namespace, it loses it")


@pytest.mark.parametrize("name", ["root", "koordinator-default-quota", "y", "1e3", "010", "null"])
def test_a_namespace_of_any_name_is_limited(name):
    assert Imported(resource_quota(name, {"cpu": 2})).enforced(capacity=LARGE).most(name) == 2


def test_a_quota_with_no_namespace_is_not_taken_for_that_of_default():
    assert "metadata.namespace: it is missing" in refusal(resource_quota("", {"cpu": 2}))
