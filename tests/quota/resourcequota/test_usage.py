import re
from datetime import timedelta
from pathlib import Path

import pytest

from quota import ResourceList as R
from quota.resourcequota import (
    Configuration,
    Ledger,
    MemoryLister,
    NotSyncedError,
    ObjectCountEvaluator,
    PodEvaluator,
    Refusal,
    Registry,
    ScopeError,
    namespace_usage_in_slices,
    quota_usage,
    resource_of,
)
from tests.support.namespace_objects import NOW, claim, pod, quota, record, request, selector


class Partial(MemoryLister):
    """Has not synced its services, and does not watch secrets."""

    def objects(self, resource, namespace):
        if resource == "services":
            raise NotSyncedError(resource)
        return None if resource == "secrets" else super().objects(resource, namespace)


def used(hard, *objects, now=NOW, configuration=None):
    return quota_usage(quota(hard), MemoryLister(objects), now, configuration).used


def test_a_pending_pod_is_charged_once():
    waiting = pod(requests={"cpu": 6}, status={"phase": "Pending"})
    assert used({"cpu": 6}, waiting, waiting) == R(cpu=6)


def test_other_namespaces_do_not_count():
    assert used({"pods": 9}, pod("a"), pod("b", metadata={"namespace": "other"})) == R(pods=1)


def test_objects_with_generated_names_all_count():
    assert used({"pods": 9}, pod(""), pod("")) == R(pods=2)


@pytest.mark.parametrize(("seconds", "pods"), [(30, 1), (31, 0)])
def test_a_pod_stuck_in_deletion_is_let_off_after_a_second_grace_period(seconds, pods):
    stuck = pod(metadata={"deletionTimestamp": NOW.isoformat(), "deletionGracePeriodSeconds": 30})
    usage = used({"pods": 9, "count/pods": 9}, stuck, now=NOW + timedelta(seconds=seconds))
    assert usage == R({"count/pods": 1}, pods=pods)


def test_a_claim_is_rounded_up_to_a_byte_and_the_beta_annotation_names_its_class():
    annotated = {"annotations": {"volume.beta.kubernetes.io/storage-class": "old"}}
    name = "old.storageclass.storage.k8s.io/requests.storage"
    assert used({name: 9}, claim("c", "1500m", annotated, storageClassName="new")) == R({name: 2})


def test_an_unsynced_lister_is_an_error_only_for_a_quota_that_needs_it():
    lister = Partial([pod()])
    with pytest.raises(NotSyncedError, match="services"):
        quota_usage(quota({"pods": 1, "services": 1}), lister, NOW)
    assert quota_usage(quota({"pods": 1}), lister, NOW).used == R(pods=1)


def test_unknown_and_untracked_names_are_told_apart():
    devices = "gpu.deviceclass.resource.k8s.io/devices"
    names = ["secrets", "count/secrets", devices, "count/events", "count/deployments", "configmaps"]
    usage = quota_usage(quota(dict.fromkeys(names, 1)), Partial(), NOW)
    assert (usage.used, usage.unknown) == (R({devices: 0}, configmaps=0), {"secrets", "count/secrets"})
    without_claims = Configuration(Registry())
    assert quota_usage(quota({devices: 1}), Partial(), NOW, without_claims).unknown == {devices}


@pytest.mark.parametrize(
    ("spec", "problem"),
    [
        ({"scopes": ["Terminated"]}, "'Terminated' is not a scope"),
        ({"scopes": ["Terminating", "NotTerminating"]}, "conflict"),
        ({"scopes": ["BestEffort"]}, "does not apply to cpu"),
        ({"scopeSelector": selector("PriorityClass", "Equals", "a")}, "not 'Equals'"),
        ({"scopeSelector": selector("Terminating", "DoesNotExist")}, "operator Exists,"),
        ({"scopeSelector": selector("PriorityClass", "In")}, "one or more values"),
        ({"scopeSelector": selector("PriorityClass", "Exists", "a")}, "no values"),
    ],
)
def test_a_bad_scope_is_an_error_even_in_an_empty_namespace(spec, problem):
    with pytest.raises(ScopeError, match=f"^ResourceQuota q: .*{problem}"):
        quota_usage(quota({"cpu": 1}, **spec), MemoryLister(), NOW)


@pytest.mark.parametrize(
    ("kind", "resource"),
    [("Widget", "widgets"), ("Policy", "policies"), ("Ingress", "ingresses"), ("Endpoints", "endpoints")],
)
def test_the_plural_is_guessed_as_kubernetes_guesses_it(kind, resource):
    assert resource_of(record(kind, "x", "a.io/v1")) == f"{resource}.a.io"


def test_a_definition_gives_the_plural_wherever_it_comes_in_the_file():
    spec = {"group": "a.io", "names": {"kind": "Mouse", "plural": "mice"}}
    definition = record("CustomResourceDefinition", "mice.a.io", "apiextensions.k8s.io/v1", spec=spec)
    hard = {"count/mice.a.io": 9, "count/mouses.a.io": 9}
    assert used(hard, record("Mouse", "m", "a.io/v1"), definition) == R({"count/mice.a.io": 1})
    assert used(hard, definition) == R({"count/mice.a.io": 0})


def test_a_registry_holds_one_evaluator_for_each_resource():
    registry, count = Registry([PodEvaluator()]), ObjectCountEvaluator("pods")
    registry.add(count)
    assert (registry.get("pods"), registry.list()) == (count, [count])
    assert used({"pods": 1, "count/pods": 1}, pod(), configuration=Configuration(registry)) == R(
        {"count/pods": 1}
    )
    registry.remove("pods")
    assert (registry.get("pods"), registry.list()) == (None, [])


def test_slices_are_short_and_add_up_to_the_whole(monkeypatch):
    lister = MemoryLister([quota({"cpu": 1}), *(pod(f"p{i}", {"cpu": i % 3}) for i in range(999))])
    seen, usage = [], PodEvaluator.usage
    monkeypatch.setattr(PodEvaluator, "usage", lambda *args: seen.append(1) or usage(*args))
    results = []

    def run():
        results.extend((yield from namespace_usage_in_slices("default", lister, NOW)))

    for _ in run():
        assert len(seen) <= 50
        seen.clear()
    assert [usage.used for usage in results] == [R(cpu=999)]


def test_usage_for_one_resource_leaves_the_rest_unknown_and_unlisted():
    lister = Partial([quota({"pods": 5, "services": 5}), pod()])
    work = namespace_usage_in_slices("default", lister, NOW, only="pods")
    with pytest.raises(StopIteration) as done:
        while True:
            next(work)
    ledger = Ledger(done.value.value, NOW)
    assert ledger.admit(request(pod("new"))).allowed
    assert ledger.admit(request(record("Service", "s"))).refusal is Refusal.UNKNOWN


def test_the_manuals_custom_evaluator_prints_what_the_manual_says(capsys):
    manual = (Path(__file__).parents[3] / "docs" / "resource-quota.md").read_text()
    code, output = re.search(r"```python\n(.*?)```\s*```text\n(.*?)```", manual, re.DOTALL).groups()
    exec(code, {})
    assert capsys.readouterr().out == output
