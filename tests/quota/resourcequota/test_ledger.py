import pytest

from quota import ResourceList as R
from quota.resourcequota import (
    Configuration,
    Ledger,
    LimitedResource,
    QuotaUsage,
    Refusal,
    ScopeError,
    ScopeRequirement,
)
from tests.support.namespace_objects import NOW, claim, ledger_of, pod, quota, record, request, selector


def test_a_refusal_carries_its_figures():
    ledger = ledger_of(quota({"cpu": 3, "pods": 9}), pod("old", {"cpu": 2}))
    verdict = ledger.admit(request(pod("new", {"cpu": 2})))
    assert (verdict.refusal, verdict.quota, verdict.resources) == (Refusal.EXCEEDED, "q", ("cpu",))
    assert (verdict.requested, verdict.used, verdict.hard) == (R(cpu=2), R(cpu=2), R(cpu=3))


def test_missing_figures_name_their_containers():
    verdict = ledger_of(quota({"limits.cpu": 3, "cpu": 3})).admit(request(pod(requests={"cpu": 1})))
    assert (verdict.refusal, verdict.missing) == (Refusal.MISSING, {"limits.cpu": ("app",)})


def test_only_a_charge_changes_the_usage():
    ledger, one = ledger_of(quota({"pods": 1})), request(pod())
    assert ledger.admit(one).allowed
    assert ledger.admit(one).allowed
    ledger.charge(one)
    assert not ledger.admit(one).allowed
    assert ledger.admit(request(pod(metadata={"namespace": "other"}))).allowed


def test_a_resize_is_charged_its_growth_and_may_shrink_in_a_quota_that_is_over():
    old = pod(requests={"cpu": 4})
    ledger = ledger_of(quota({"cpu": 2}), old)
    assert ledger.admit(request(pod(requests={"cpu": 5}), old)).requested == R(cpu=1)
    assert ledger.admit(request(pod(requests={"cpu": 3}), old)).allowed


def test_a_pod_that_enters_a_scope_is_charged_in_full():
    old = pod(requests={"cpu": 4})
    ledger = ledger_of(quota({"cpu": 3}, scopes=["Terminating"]), old)
    assert ledger.admit(request(pod(requests={"cpu": 4}, activeDeadlineSeconds=9), old)).requested == R(cpu=4)


def test_updating_a_counted_object_is_free():
    secret = record("Secret", "s")
    assert ledger_of(quota({"secrets": 0}), secret).admit(request(secret, secret)).allowed


def test_the_first_object_of_a_custom_kind_starts_from_zero():
    widget = request(record("Widget", "w", "a.io/v1"))
    made, refusal = ledger_of(quota({"count/widgets.a.io": 2})).fill([widget], 5)
    assert (made, refusal.used) == (2, R({"count/widgets.a.io": 2}))


def test_ignored_and_cluster_wide_resources_always_pass():
    ledger = ledger_of(quota({"count/events": 0, "count/nodes": 0}))
    assert ledger.admit(request(record("Event", "e"))).allowed
    assert ledger.admit(request(record("Node", "n"))).allowed


def test_negative_usage_is_refused():
    assert ledger_of().admit(request(claim("c", -1))).message.endswith("resource(s): requests.storage")


def test_an_unknown_count_is_neither_a_yes_nor_an_excess():
    unknown = QuotaUsage(quota({"secrets": 0}), R(), frozenset({"secrets"}))
    secret = request(record("Secret", "s"))
    assert Ledger([unknown], NOW).admit(secret).message == (
        'secrets "s" is forbidden: status unknown for quota: q, resources: secrets'
    )
    full = QuotaUsage(quota({"count/secrets": 0}, "r"), R({"count/secrets": 0}))
    assert Ledger([unknown, full], NOW).admit(secret).refusal is Refusal.EXCEEDED


def test_a_limited_resource_needs_a_quota_that_covers_it():
    gold = "gold.storageclass.storage.k8s.io/requests.storage"
    limited = Configuration(limited_resources=(LimitedResource("persistentvolumeclaims", (gold,)),))
    wanted = request(claim("c", "1Gi", storageClassName="gold"))
    bare = ledger_of(configuration=limited)
    assert bare.admit(wanted).message.endswith(f"is forbidden: insufficient quota to consume: {gold}")
    assert bare.admit(request(claim("c", "1Gi"))).allowed
    assert ledger_of(quota({gold: "1Gi"}), configuration=limited).admit(wanted).allowed


def test_a_limited_scope_needs_a_quota_with_that_scope():
    scope = ScopeRequirement(scope_name="PriorityClass", operator="In", values=("high", "top"))
    limited = Configuration(limited_resources=(LimitedResource("pods", match_scopes=(scope,)),))
    wanted = request(pod(priorityClassName="high"))
    unscoped = ledger_of(quota({"pods": 9}), configuration=limited)
    assert (
        unscoped.admit(wanted).message
        == "insufficient quota to match these scopes: [{PriorityClass In [high top]}]"
    )
    assert unscoped.admit(request(pod())).allowed
    covering = quota({"pods": 9}, scopeSelector=selector("PriorityClass", "In", "high"))
    assert ledger_of(covering, configuration=limited).admit(wanted).allowed
    with pytest.raises(ScopeError):
        LimitedResource("pods", match_scopes=(ScopeRequirement(scope_name="Urgent"),))


@pytest.mark.parametrize("storage", range(12))
def test_filling_is_the_same_as_admitting_one_at_a_time(storage):
    limits = quota({"requests.storage": storage}, "a"), quota({"pods": 2}, "b")
    requests = [request(claim("x", 1)), request(claim("y", 2)), request(pod())]
    fast, slow = ledger_of(*limits), ledger_of(*limits)
    admitted = 0
    while (verdict := slow.admit(requests[admitted % 3])).allowed:
        slow.charge(requests[admitted % 3])
        admitted += 1
    assert (fast.fill(requests, 100), fast.usages) == ((admitted // 3, verdict), slow.usages)


def test_a_quota_added_later_replaces_its_namesake_and_bears_earlier_charges():
    ledger = ledger_of(quota({"pods": 3}))
    ledger.charge(request(pod()), 3)
    ledger.add(QuotaUsage(quota({"pods": 5}), R(pods=1)))
    assert ledger.fill([request(pod())], 9)[0] == 1
