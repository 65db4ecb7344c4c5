"""Each field of a CRD is read by the server, described, and in the manual."""

from pathlib import Path

import msgspec
import pytest
import yaml

from quota.objects.flavor import FlavorSpec
from quota.objects.quota_group import Condition, QuotaGroupBudget, QuotaGroupSpec, QuotaGroupStatus
from quota.objects.quotas import ElasticQuotaSpec, QuotaStatus

ROOT = Path(__file__).parents[2]


def fields_at(plural, path):
    crd = yaml.safe_load((ROOT / f"deploy/helm/fairweir/crds/{plural}.yaml").read_text())
    schema = crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
    for name in path.split("."):
        schema = schema["properties"][name]
    return schema.get("items", schema)["properties"]


@pytest.mark.parametrize(
    ("plural", "path", "record"),
    [
        ("quotagroups", "spec", QuotaGroupSpec),
        ("quotagroups", "spec.budget", QuotaGroupBudget),
        ("quotagroups", "status", QuotaGroupStatus),
        ("quotagroups", "status.conditions", Condition),
        ("flavors", "spec", FlavorSpec),
        ("elasticquotas", "spec", ElasticQuotaSpec),
        ("elasticquotas", "status", QuotaStatus),
    ],
)
def test_the_api_server_keeps_just_the_fields_that_fairweir_reads_and_writes(plural, path, record):
    assert set(fields_at(plural, path)) == {each.encode_name for each in msgspec.structs.fields(record)}


@pytest.mark.parametrize(
    ("plural", "path", "page"),
    [
        ("quotagroups", "spec", "quota-group.md"),
        ("quotagroups", "spec.budget", "usage.md"),
        ("quotagroups", "status", "quota-group.md"),
        ("flavors", "spec", "flavors.md"),
    ],
)
def test_each_field_is_described_and_on_its_page(plural, path, page):
    text = (ROOT / "docs" / page).read_text()
    for name, field in fields_at(plural, path).items():
        assert field["description"].endswith("."), name
        assert f"`{name}`" in text or f"{name}: " in text, name
