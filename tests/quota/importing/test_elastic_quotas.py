"""QuotaGroups admit the same pods as the ElasticQuotas that they were made from."""

import json
import random

import pytest

from tests.support.imported import (
    GPU,
    KOORDINATOR,
    PLUGINS,
    Enforcing,
    Imported,
    as_text,
    manifest,
    refusal,
)

PREFIX = "quota.scheduling.koordinator.sh/"


def elastic_quota(name, spec, labels=(), annotations=(), where="quotas"):
    labels = {PREFIX + key: text for key, text in dict(labels).items()}
    annotations = {PREFIX + key: json.dumps(value) for key, value in dict(annotations).items()}
    return manifest(
        KOORDINATOR, "ElasticQuota", name, spec, namespace=where, labels=labels, annotations=annotations
    )


def random_quotas(rng):
    def some(low, high):
        return {name: str(rng.randint(low, high)) for name in ("cpu", GPU) if rng.random() < 0.75}

    top = {"min": {"cpu": 12, GPU: 12}, "max": {"cpu": 25, GPU: 25}}
    yield elastic_quota(
        "org", top, {"is-parent": "true", "allow-lent-resource": rng.choice(["true", "false"])}
    )
    for name in "abc":
        labels = {"parent": rng.choice(["org", ""]), "allow-lent-resource": rng.choice(["true", "false"])}
        annotations = {"shared-weight": some(0, 2)} if rng.random() < 0.6 else {}
        where = rng.choice([name, "quotas"])
        annotations |= {"namespaces": [name]} if where != name else {}
        spec = {"min": some(0, 4), "max": {"cpu": 20, GPU: 20} | some(4, 20)}
        yield elastic_quota(name, spec, labels, annotations, where)
    for name in "de":
        yield manifest(
            PLUGINS, "ElasticQuota", "quota", {"min": some(0, 4), "max": some(4, 20)}, namespace=name
        )


@pytest.mark.parametrize("seed", range(25))
def test_each_namespace_starts_as_many_pods_as_before(seed):
    rng = random.Random(seed)
    quotas, capacity = list(random_quotas(rng)), {"cpu": rng.randint(10, 50), GPU: rng.randint(10, 50)}
    before, after = Enforcing(as_text(quotas), capacity), Imported(quotas).enforced(capacity=capacity)
    for resource in ("cpu", GPU):
        busy = rng.sample("abcde", rng.randint(1, 4))
        assert after.compete(*busy, resource=resource) == before.compete(*busy, resource=resource)


def test_a_tree_of_its_own_stays_with_all_below_it():
    limit, tree = {"max": {"cpu": 4}}, {"tree-id": "t", "is-root": "true", "is-parent": "true"}
    imported = Imported(
        elastic_quota("top", limit, tree, {"total-resource": {"cpu": "4"}}),
        elastic_quota("below", limit, {"parent": "top"}),
        elastic_quota("plain", limit),
    )
    assert list(imported.specs) == ["plain"]
    assert all(imported.warns(f"quotas/{name}:", "keep this ElasticQuota") for name in ("top", "below"))


def test_each_limit_that_fairweir_does_not_have_is_named():
    imported = Imported(
        elastic_quota("a", {"max": {"cpu": 4}}, annotations={"max-strict-check-resource-keys": ["cpu"]}),
        elastic_quota("koordinator-default-quota", {"max": {"cpu": 4}}),
        elastic_quota("c", {"max": {"cpu": 4}}, where=""),
        manifest(PLUGINS, "ElasticQuota", "quota", {"min": {"cpu": 1}}, namespace="b"),
    )
    assert imported.warns("quotas/a:", "not copied", "max-strict-check-resource-keys")
    assert imported.warns("koordinator-default-quota", "this object is ignored")
    assert imported.warns("ElasticQuota c:", "if this object is in the namespace c")
    assert imported.warns("every ElasticQuota of scheduling.x-k8s.io", "the sum of their mins")


def test_an_invalid_tree_is_refused():
    assert "absent" in refusal(elastic_quota("a", {"max": {"cpu": 4}}, {"parent": "absent"}))
    assert "metadata.namespace: it is missing" in refusal(manifest(PLUGINS, "ElasticQuota", "quota"))
