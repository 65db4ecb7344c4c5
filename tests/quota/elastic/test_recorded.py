import gzip
import json
from pathlib import Path

import pytest

from quota import ResourceList
from quota.elastic import GroupQuotaManager, Options, QuotaPod, QuotaSpec

with gzip.open(Path(__file__).parents[2] / "recorded/elastic-quota.jsonl.gz") as lines:
    SCENARIOS = [json.loads(line) for line in lines]


def expect(summary, fields):
    for field, expected in fields.items():
        actual = getattr(summary, field).without_zeros().amounts
        tolerance = 1 if field in ("runtime", "auto_scale_min") else 0
        for resource in {*actual, *expected}:
            difference = abs(actual.get(resource, 0) - expected.get(resource, 0))
            assert difference <= tolerance, f"{summary.name}.{field}: {actual} is not {expected}"


@pytest.mark.parametrize("scenario", SCENARIOS, ids=lambda scenario: scenario["name"])
def test_agrees_with_koordinator(scenario):
    manager, pods = GroupQuotaManager(Options(**scenario["options"])), {}
    for step in scenario["steps"]:
        name = step.get("name")
        match step["op"]:
            case "set_capacity":
                manager.set_capacity(ResourceList(step["total"]))
            case "apply_quota":
                limits = {key: ResourceList(step.get(key)) for key in ("min", "max", "shared_weight")}
                manager.apply_quota(
                    QuotaSpec(
                        name,
                        parent=step.get("parent", ""),
                        is_parent=step["is_parent"],
                        allow_lent_resource=step["allow_lent"],
                        **limits,
                    )
                )
            case "delete_quota":
                manager.delete_quota(name)
            case "add_pod":
                pods[name] = QuotaPod(
                    name,
                    quota=step["quota"],
                    requests=ResourceList(step["requests"]),
                    non_preemptible=step["non_preemptible"],
                    node_name=step.get("node", ""),
                )
                manager.apply_pod(pods[name])
            case "delete_pod":
                manager.delete_pod(name)
            case "prefilter":
                decision = manager.pre_filter(pods[name])
                assert {"fits": decision.fits, "exceeded": decision.exceeded} == step["expect"], step
            case "reserve":
                assert manager.reserve(pods[name]).fits
            case "unreserve":
                manager.unreserve(name)
            case "expect":
                for group, fields in step["groups"].items():
                    expect(manager.get_quota(group), fields)
            case other:
                pytest.fail(f"unknown step {other}")
