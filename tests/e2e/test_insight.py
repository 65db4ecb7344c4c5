"""Explanations and forecasts from a real cluster's objects."""

import json

import yaml

from quota.objects.kinds import DISRUPTION_BUDGETS, PODS
from server.rpc.generated.insight_pb2 import ExplainRequest, ExplainResponse, WhatIfRequest
from tests.support.observe import running_by_app
from tests.support.waiting import wait_until


def test_a_deployment_is_named_as_the_holder_and_a_forecast_comes_true(cluster, stack):
    cluster.start_controllers()
    cluster.start_kubelet()
    cluster.add_node(resources={"cpu": "4"})
    web = cluster.create(cluster.quota("web", min={"cpu": "4"}, max={"cpu": "4"}))
    batch = cluster.create(cluster.quota("batch", max={"cpu": "4"}))
    spec = {"minAvailable": 3, "selector": {"matchLabels": {"app": "shop"}}}
    budget = cluster.create(cluster.manifest(DISRUPTION_BUDGETS, "shop", spec=spec))
    sidecar = stack.start("--reclaim=on", "--reclaim-after=200ms")
    cluster.create(cluster.deployment("shop", 4, quota="web"))
    wait_until(lambda: cluster.refresh(budget)["status"]["disruptionsAllowed"], equals=1)
    cluster.create(cluster.pod("foreign", quota="batch", schedulerName="other", schedulingGates=[]))
    for name in ("job-1", "job-2"):
        cluster.create(cluster.pod(name, quota="batch"))
    wait_until(lambda: (sidecar.figure("web", "used"), sidecar.figure("batch", "request")), equals=(4, 2))

    def explained(name):
        return sidecar.quotas.Explain(ExplainRequest(namespace=cluster.namespace, name=name))

    held = f"Held: web uses 4 cpu (Deployment {cluster.namespace}/shop: 4 in 4 pods)."
    wait_until(lambda: held in explained("job-1").lines)
    assert explained("foreign").standing == ExplainResponse.STANDING_OTHER_SCHEDULER

    # Batch would be owed two pods' room, but the budget lets only one pod go.
    change = [cluster.quota(name, min={"cpu": "2"}, max={"cpu": "4"}) for name in ("web", "batch")]
    request = WhatIfRequest(objects_json=map(json.dumps, change))
    wait_until(lambda: sidecar.quotas.WhatIf(request).evicted.total, equals=1)
    forecast, before = sidecar.quotas.WhatIf(request), set(cluster.bound())
    assert [(each.quota, each.used, each.runtime) for each in forecast.over_limit] == [("web", "3", "2")]
    assert len(cluster.list(PODS)) == 7

    for quota in (web, batch):
        cluster.patch(quota, {"spec": {"min": {"cpu": "2"}}})
    started, evicted = (
        {each.pod.name for each in pods.pods} for pods in (forecast.started, forecast.evicted)
    )
    assert len(started) == 1
    wait_until(lambda: set(cluster.bound()), equals=before - evicted | started)


def test_the_gate_passes_a_rename_that_evicts_nothing_and_stops_one_that_does(cluster, stack, tmp_path):
    cluster.start_controllers()
    cluster.start_kubelet()
    cluster.add_node(resources={"cpu": "4"})

    def group(name, most):
        return cluster.quota(name, max={"cpu": str(most)}, namespaces=[cluster.namespace])

    def gate(quota):
        (file := tmp_path / "quotas.yaml").write_text(yaml.safe_dump(quota))
        done = sidecar.run("what-if", "--prune", "--fail-on-eviction", "-f", file, "-o", "json")
        reply = json.loads(done.stdout)
        return (
            done.returncode,
            reply["pruned"]["names"],
            {each["pod"]["name"] for each in reply["evicted"]["pods"]},
        )

    first = cluster.create(group("first", 4))
    sidecar = stack.start("--reclaim=on", "--reclaim-after=200ms")
    cluster.create(cluster.deployment("shop", 4))
    wait_until(lambda: running_by_app(cluster), equals={"shop": 4})
    before = set(cluster.bound())

    wait_until(lambda: gate(group("second", 4)), equals=(0, ["first"], set()))
    second = cluster.create(group("second", 4))
    cluster.delete(first)
    wait_until(lambda: sidecar.figure("second", "used"), equals=4)

    status, pruned, evicted = gate(group("third", 3))
    assert (status, pruned, len(evicted)) == (1, ["second"], 1)
    assert (set(cluster.bound()), sidecar.logged("evicted")) == (before, [])
    cluster.create(group("third", 3))
    cluster.delete(second)
    wait_until(lambda: set(cluster.bound()), equals=before - evicted)
