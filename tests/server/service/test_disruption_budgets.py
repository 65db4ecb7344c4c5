import pytest

from quota.elastic.reclaim.disruption_budgets import allowed_evictions
from quota.objects import decode_object


def budget(name="web", selector=None, healthy=3, policy=""):
    return decode_object(
        {
            "apiVersion": "policy/v1",
            "kind": "PodDisruptionBudget",
            "metadata": {"name": name},
            "spec": {"selector": selector, "unhealthyPodEvictionPolicy": policy},
            "status": {
                "disruptionsAllowed": max(0, healthy - 2),
                "currentHealthy": healthy,
                "desiredHealthy": 2,
            },
        }
    )


WEB = {"matchLabels": {"app": "web"}}


@pytest.mark.parametrize(
    ("phase", "ready", "budgets", "allowed"),
    [
        ("Running", "True", [budget(selector=WEB)], {"web": 1}),
        ("Running", "True", [budget(selector={})], {"web": 1}),
        ("Running", "True", [budget(selector=None), budget(selector={"matchLabels": {"app": "db"}})], {}),
        ("Running", "True", [budget("a", WEB), budget("b", {})], {"a": 0, "b": 0}),
        ("Pending", "False", [budget(selector=WEB, healthy=0)], {}),
        ("Running", "False", [budget(selector=WEB, healthy=2)], {}),
        ("Running", "False", [budget(selector=WEB, healthy=1)], {"web": 0}),
        ("Running", "False", [budget(selector=WEB, healthy=1, policy="AlwaysAllow")], {}),
    ],
)
def test_a_pod_draws_on_the_budgets_that_the_eviction_api_would_charge(phase, ready, budgets, allowed):
    status = {"phase": phase, "conditions": [{"type": "Ready", "status": ready}]}
    pod = decode_object(
        {"apiVersion": "v1", "kind": "Pod", "metadata": {"labels": {"app": "web"}}, "status": status}
    )
    assert allowed_evictions(pod, budgets) == allowed
