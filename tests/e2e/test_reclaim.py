"""Guarantees come back, with Deployments that replace whatever is evicted."""

import pytest

from quota.objects.kinds import DISRUPTION_BUDGETS, PODS
from tests.support.observe import events, refusals, running_by_app
from tests.support.waiting import wait_until

GPU = "example.com/gpu"


@pytest.fixture(autouse=True)
def controllers(cluster):
    cluster.start_controllers()
    cluster.start_kubelet()


def a_borrows_all_ten(cluster, stack, *flags):
    cluster.add_node(resources={GPU: "10"})
    cluster.create(cluster.quota("a", min={GPU: "7"}, max={GPU: "10"}))
    cluster.create(cluster.quota("b", min={GPU: "3"}, max={GPU: "10"}))
    sidecar = stack.start("--reclaim-after=200ms", *flags)
    cluster.create(cluster.deployment("a", 10, {GPU: "1"}, quota="a"))
    wait_until(lambda: len(cluster.list(PODS, fieldSelector="status.phase=Running")), equals=10)
    return sidecar


def test_a_lender_gets_back_exactly_what_it_asks_for(cluster, stack):
    """Case R1."""
    sidecar = a_borrows_all_ten(cluster, stack, "--reclaim=on")
    cluster.create(cluster.deployment("b", 2, {GPU: "1"}, quota="b"))
    wait_until(lambda: (running_by_app(cluster), len(cluster.list(PODS))), equals=({"a": 8, "b": 2}, 12))
    wait_until(
        lambda: (len(events(cluster, "QuotaReclaimed")), len(events(cluster, "QuotaFreed"))), equals=(2, 2)
    )
    assert len(sidecar.logged("evicted")) == 2
    for victim, message in events(cluster, "QuotaReclaimed"):
        assert f"evicted for {cluster.namespace}/b-" in message
        assert "group a was over its runtime" in message
        assert f"{victim} (group a, node " in str(events(cluster, "QuotaFreed"))
    for _, message in events(cluster, "QuotaFreed"):
        assert message.startswith(f"to free {GPU} for this pod to run on node ")


def test_a_dry_run_reports_the_same_plans_and_evicts_nothing(cluster, stack):
    sidecar = a_borrows_all_ten(cluster, stack, "--reclaim=dry-run")
    cluster.create(cluster.deployment("b", 2, {GPU: "1"}, quota="b"))
    wait_until(lambda: len({line["pod"] for line in sidecar.logged("would evict")}), equals=2)
    assert {(line["quota"], line["cause"]) for line in sidecar.logged("would evict")} == {("a", "borrowed")}
    assert running_by_app(cluster) == {"a": 10}


def test_a_disruption_budget_holds_reclaim_back_until_it_allows_more(cluster, stack):
    sidecar = a_borrows_all_ten(cluster, stack, "--reclaim=on")
    spec = {"minAvailable": 9, "selector": {"matchLabels": {"app": "a"}}}
    budget = cluster.create(cluster.manifest(DISRUPTION_BUDGETS, "a", spec=spec))
    wait_until(lambda: cluster.refresh(budget)["status"]["disruptionsAllowed"], equals=1)
    cluster.create(cluster.deployment("b", 2, {GPU: "1"}, quota="b"))
    wait_until(lambda: running_by_app(cluster), equals={"a": 9, "b": 1})
    wait_until(lambda: cluster.refresh(budget)["status"]["disruptionsAllowed"], equals=0)
    assert len(sidecar.logged("evicted")) == 1

    cluster.patch(budget, {"spec": {"minAvailable": 8}})
    wait_until(lambda: running_by_app(cluster), equals={"a": 8, "b": 2})
    assert len(sidecar.logged("evicted")) == 2


def test_a_higher_priority_displaces_lower_ones_in_its_group_and_keeps_the_quota(cluster, stack):
    """Case R7."""
    cluster.add_node()
    cluster.create(cluster.quota("a", max={"cpu": "4"}))
    sidecar = stack.start("--reclaim=on", "--reclaim-after=200ms")
    cluster.create(cluster.deployment("low", 4, quota="a"))
    wait_until(lambda: running_by_app(cluster), equals={"low": 4})
    cluster.create(
        cluster.deployment(
            "high", 1, {"cpu": "2"}, quota="a", priorityClassName=cluster.add_priority_class(100)
        )
    )
    wait_until(lambda: (running_by_app(cluster), len(refusals(cluster))), equals=({"low": 2, "high": 1}, 2))
    assert [line["cause"] for line in sidecar.logged("evicted")] == ["preempted"] * 2


def test_backfill_runs_one_of_two_pods_that_are_each_larger_than_their_share(cluster, stack):
    """Case R8."""
    cluster.add_node(resources={GPU: "8"})
    for name in ("a", "b"):
        cluster.create(cluster.quota(name, max={GPU: "8"}))
        cluster.create(cluster.pod(name, {GPU: "8"}, quota=name, labels={"app": name}))
    sidecar = stack.start("--backfill", "--reclaim=on", "--reclaim-after=0s")
    wait_until(lambda: len(cluster.bound()), equals=1)
    assert [sidecar.figure(name, "runtime", GPU) for name in ("a", "b")] == [4, 4]
    first = cluster.bound()[0]
    cluster.finish(cluster.get(PODS, first))
    wait_until(cluster.bound, equals=sorted({"a", "b"} - {first}))
    assert not sidecar.logged("evicted")
