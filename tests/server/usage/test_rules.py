"""Budgets and history in explain, gRPC and lint."""

import asyncio

import grpc
import pytest
from typer.testing import CliRunner

from quota import ResourceList
from quota.elastic import Budget, Options, QuotaPod, QuotaSpec
from quota.elastic.engine import Engine, NodeInfo
from quota.steps import finish
from server.cli.main import app
from server.rpc.generated import quota_pb2, scheduler_pb2
from server.service.explain import explain_named
from server.service.settings import ReclaimMode, Settings
from server.service.state import State
from tests.support.local_server import local_server, state_with


async def explained(specs, pods, name, **options):
    """After a has run 8 cores for ten hours."""
    settings = Settings(options=Options(queue=True, **options), reclaim=ReclaimMode.ON)
    engine = Engine(settings.options)
    engine.put_node("node", NodeInfo("node", ResourceList(cpu=8)))
    engine.apply_quotas(specs)
    engine.apply_pod(QuotaPod("old", quota="a", requests=ResourceList(cpu=8), node_name="node"))
    finish(engine.advance(10 * 3600))
    engine.delete_pod("old")
    for uid, cpu, node in pods:
        requests = ResourceList(cpu=cpu)
        engine.apply_pod(
            QuotaPod(uid, namespace="ns", name=uid, quota=uid[0], requests=requests, node_name=node)
        )
    explanation = await explain_named(State(settings, engine), "ns", name)
    return "\n".join([explanation.headline, *explanation.lines])


async def test_explain_names_a_spent_budget_and_what_would_help():
    spec = QuotaSpec("a", min={"cpu": 2}, max={"cpu": 8}, budget=Budget("Day", {"cpu": "60.5"}))
    said = await explained([spec], [("a1", 2, "node"), ("a2", 1, "")], "a2")
    for part in (
        "Limit: a uses 2 cpu against an effective min of 2, and the pod asks for 1.",
        "Budget: a has used 80 of the 60.5 hours of cpu that it has for each day. The next day begins in 14h.",
        "Remedy: wait for the next period, or raise the budget.",
        "Or: free 1 cpu in a.",
        "raise a's min for cpu to 3",
    ):
        assert part in said
    assert "Runtime:" not in said


async def test_explain_shows_each_budget_on_the_path_for_what_the_pod_asks_for_before_it_is_spent():
    limits = {"cpu": 8, "memory": "8Gi"}
    specs = [
        QuotaSpec("p", is_parent=True, max=limits, budget=Budget("Day", {"cpu": "500", "memory": "100Gi"})),
        QuotaSpec("a", parent="p", max=limits, budget=Budget("Day", {"cpu": "100"})),
    ]
    for name in ("a-runs", "a-waits"):
        said = await explained(specs, [("a-runs", 8, "node"), ("a-waits", 1, "")], name)
        assert [line for line in said.splitlines() if line.startswith("Budget:")] == [
            "Budget: a has used 80 of the 100 hours of cpu that it has for each day. The next day begins in 14h.",
            "Budget: p has used 80 of the 500 hours of cpu that it has for each day. The next day begins in 14h.",
        ]
        assert "raise the budget" not in said


async def test_explain_names_history_only_where_it_is_the_cause():
    specs = [QuotaSpec(name, max={"cpu": 8}) for name in "ab"]
    waiting = [("a1", 4, ""), ("b1", 4, ""), ("b2", 4, "")]
    said = await explained(specs, waiting, "a1", half_life=86400)
    assert "History: a has borrowed more cpu lately than the groups beside it, so it gets 123m. " in said
    assert "Without --half-life it would get 4." in said
    assert "History" not in await explained(specs, waiting, "b2")
    past_max = [("a0", 5, "node"), *waiting]
    said = await explained(specs, past_max, "a1", half_life=86400)
    assert "against a max of 8" in said
    assert "History: a has borrowed more cpu" in said
    running = [("a1", 4, "node"), ("b1", 4, "node"), ("b2", 3, "")]
    assert "only because of --half-life" in await explained(specs, running, "b2", half_life=86400)


async def test_a_budget_goes_through_grpc():
    async with local_server(state_with()) as server:
        spec = {"name": "a", "max": {"cpu": "8"}, "budget": {"period": "Week", "hours": {"cpu": "0"}}}
        await server.quotas.ApplyQuota(quota_pb2.ApplyQuotaRequest(quota=spec))
        budget = (await server.quotas.GetQuota(quota_pb2.GetQuotaRequest(name="a"))).quota.budget
        assert (budget.period, dict(budget.hours)) == ("Week", {"cpu": "0"})
        shown = await asyncio.to_thread(CliRunner().invoke, app, ["status", f"--server={server.address}"])
        assert "budget 0 hours a week: 0 used, none left" in " ".join(shown.stdout.split())
        pod = {"uid": "pod", "quota": "a", "requests": {"cpu": "1"}}
        decision = (await server.scheduler.PreFilter(scheduler_pb2.PreFilterRequest(pod=pod))).decision
        assert (decision.reason, decision.shortfalls[0].limit_kind) == (
            scheduler_pb2.REASON_OVER_BUDGET,
            "budget",
        )
        with pytest.raises(grpc.RpcError, match=r"budget\.period is required"):
            await server.quotas.ApplyQuota(quota_pb2.ApplyQuotaRequest(quota=spec | {"budget": {}}))


@pytest.mark.parametrize(
    ("spec", "said"),
    [
        ("budget: {period: Month, hours: {cpu: 100}}", "ok: 1 group"),
        ("budget: {period: month, hours: {cpu: 100}}", "write Day, Week or Month"),
        ("budget: {period: Day, hour: {cpu: 100}}", "did you mean hours?"),
        ("budget: {period: Day, hours: {cpu: 0.5}}", "write it in quotes"),
        ("max: {cpu: 4}, budget: {period: Day, hours: {cpu: 97}}", "the max cannot use that much in a day"),
        ("min: {cpu: 4}, max: {cpu: 4}, budget: {period: Day, hours: {cpu: 9}}", "it has no effect"),
        ("min: {cpu: 4}, budget: {period: Day, hours: {a.io/gpu: 9}}", "stops no pod within this min of cpu"),
        ("budget: {period: Day, hours: {gpu: 1}}", "spec.budget.hours.gpu: no pod can ask for this"),
        ("min: {gpu: 1}", "spec.min.gpu: no pod can ask for this"),
        ("budget: {period: Day, hours: {a.io/gpu: 30m}}", "it is only 0.03 hours"),
        ('budget: {period: Day, hours: {a.io/gpu: "0.5"}}', "ok: 1 group"),
        ("min: {cpu: 4, a.io/gpu: 0}, budget: {period: Day, hours: {a.io/gpu: 9}}", "ok: 1 group"),
    ],
)
def test_lint_checks_a_budget(spec, said):
    text = f"---\n{{apiVersion: fairweir.io/v1alpha1, kind: QuotaGroup, metadata: {{name: a}}, spec: {{{spec}}}}}"
    result = CliRunner().invoke(app, ["lint", "--strict", "-"], input=text)
    assert said in result.output + str(result.exception)
    assert (result.exit_code == 0) == said.startswith("ok")
