"""`what-if --prune --fail-on-eviction` against a real server that follows a cluster."""

import asyncio
import json
from contextlib import AsyncExitStack
from types import SimpleNamespace

import pytest
import yaml
from typer.testing import CliRunner

from quota import ResourceList
from quota.elastic import Options
from quota.elastic.engine import PAUSE_ANNOTATION
from quota.elastic.queue import queue
from quota.objects.kinds import DISRUPTION_BUDGETS
from server.app.serve import cluster_state
from server.cli.main import app
from server.rpc import insight
from server.rpc.errors import rpc
from server.service.settings import ReclaimMode, Settings
from tests.support.local_server import local_server
from tests.support.sandbox_objects import QUOTA_PREFIX, SandboxObjects
from tests.support.scripted_api import ScriptedApi
from tests.support.scripted_faults import Refuse
from tests.support.waiting import eventually

make = SandboxObjects("ml")
GATE = ("--prune", "--fail-on-eviction")


def group(name, most=4, **fields):
    return make.quota(name, max={"cpu": str(most)}, **fields)


WEB, BATCH = group("web", namespaces=["shop"]), group("batch")


def running(name, **options):
    status = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
    return make.pod(name, nodeName="ml-node", **options) | {"status": status}


@pytest.fixture
def api(tmp_path):
    """A full node: web has three pods by their namespace, and batch has one by its label."""
    with ScriptedApi(tmp_path) as scripted:
        shop = [running(f"shop-{n}", namespace="shop", labels={"app": "shop"}) for n in range(3)]
        for each in (make.node("node", {"cpu": "4"}), WEB, BATCH, *shop, running("job", quota="batch")):
            scripted.put(each)
        yield scripted


@pytest.fixture
async def start(api, tmp_path):
    """Starts a server, and gives the command that asks it about some objects."""
    async with AsyncExitStack() as stack:

        async def starting(reclaim=ReclaimMode.ON, has_budgets=True, **options):
            options = Options(in_cluster=True, queue=True, **options)
            settings = Settings(
                options=options, kubeconfig=api.kubeconfig, resource_quotas=False, reclaim=reclaim
            )
            state = await stack.enter_async_context(cluster_state(settings))
            server = await stack.enter_async_context(local_server(state))
            await eventually(state.unready, equals=None)
            if has_budgets and reclaim is not ReclaimMode.OFF:
                await eventually(lambda: state.cluster.cache.served(DISRUPTION_BUDGETS))

            async def what_if(*objects, flags=GATE):
                (file := tmp_path / "quotas.yaml").write_text(yaml.safe_dump_all(objects))
                arguments = ["what-if", "--server", str(server.address), "-f", str(file), *flags]
                done = await asyncio.to_thread(CliRunner().invoke, app, arguments, catch_exceptions=False)
                lines = [" ".join(line.split()) for line in done.output.splitlines() if line]
                return SimpleNamespace(status=done.exit_code, lines=lines, stdout=done.stdout)

            what_if.objects = state.engine.quota_objects.entries
            return what_if

        yield starting


def section(result, title, rows):
    """The rows below the title and the headings."""
    at = result.lines.index(f"{title}: {rows}") + 2
    return result.lines[at : at + rows]


@pytest.mark.parametrize("reclaim", [ReclaimMode.ON, ReclaimMode.DRY_RUN])
async def test_only_a_change_that_evicts_fails_and_only_with_the_flag(start, reclaim):
    what_if = await start(reclaim)
    same = await what_if(WEB, BATCH)
    assert (same.status, same.lines) == (0, ["No runtime changes. 0 would start and 0 would be evicted."])
    lowered = group("web", 1, namespaces=["shop"])
    result = await what_if(lowered, BATCH, flags=[*GATE, "--limit=1"])
    assert (result.status, result.lines[-1]) == (1, "error: pods would be evicted: 2")
    assert (await what_if(lowered, BATCH, flags=["--prune"])).status == 0


async def test_with_reclaim_off_it_passes_and_says_why(start):
    what_if = await start(ReclaimMode.OFF)
    result = await what_if(group("web", 1, namespaces=["shop"]), BATCH)
    assert (result.status, result.lines[-1]) == (0, "Reclaim is off, so no pod is evicted.")
    assert section(result, "Left over their limits", 1) == ["web cpu 3 1 1"]


async def test_a_renamed_group_takes_over_its_namespaces_and_is_judged_by_its_own_max(start):
    what_if = await start()
    result = await what_if(group("store", namespaces=["shop"]), BATCH)
    assert (result.status, section(result, "Groups that would be pruned", 1)) == (0, ["web"])
    assert not any(line.startswith("Namespaces left") for line in result.lines)
    assert (await what_if(group("store", 2, namespaces=["shop"]), BATCH)).status == 1


async def test_a_group_may_move_to_another_namespace_only_if_the_old_object_is_pruned(start):
    what_if, moved = await start(), group("batch", namespace="elsewhere")
    result = await what_if(WEB, moved)
    assert (result.status, section(result, "Groups that would be pruned", 1)) == (0, ["batch"])
    assert not any(line.startswith("Pods that name") for line in result.lines)
    assert (await what_if(WEB, moved, flags=[])).status == 1


async def test_the_younger_of_two_objects_with_one_name_can_be_the_one_that_is_kept(api, start):
    api.put(twin := group("batch", namespace="twin"))
    result = await (await start())(WEB, twin)
    assert (result.status, section(result, "Groups that would be pruned", 2)) == (0, ["batch", "twin/batch"])


async def test_a_parent_that_the_files_lack_is_missed(api, start):
    api.put(group("org", is_parent=True))
    result = await (await start())(WEB, group("batch", parent="org"))
    assert result.status == 1
    assert result.lines[-1].endswith("parent org does not exist")


async def test_an_empty_set_fails_unless_each_group_is_deleted_by_name(start):
    what_if = await start(require_group=True)
    result = await what_if()
    assert (result.status, section(result, "Groups that would be pruned", 2)) == (1, ["batch", "web"])
    assert result.lines[-1].startswith("error: the files have no QuotaGroup or ElasticQuota")
    assert (await what_if(flags=[*GATE, "--delete=web", "--delete=batch"])).status == 0


@pytest.mark.parametrize(
    ("options", "effect"),
    [
        ({}, "its pods fall to the default group, which has no limit"),
        ({"default_max": ResourceList(cpu=9)}, "its pods fall to the default group, whose max is cpu=9"),
        ({"require_group": True}, "its new pods are refused, since a group is required"),
    ],
)
async def test_a_mistyped_namespace_and_the_pods_of_a_deleted_group_are_named(start, options, effect):
    result = await (await start(**options))(group("web", namespaces=["shpo"]))
    assert section(result, "Namespaces left without a group", 1) == [f"shop web 3 {effect}"]
    assert section(result, "Pods that name a group that would be gone", 1) == ["ml/job batch cpu=1"]


@pytest.mark.parametrize(
    ("options", "status"), [({}, 3), ({"default_max": ResourceList(cpu=9)}, 0), ({"require_group": True}, 0)]
)
async def test_a_removed_group_passes_only_if_its_namespaces_pods_keep_a_ceiling(api, start, options, status):
    api.put(group("idle", namespaces=["empty"]))
    what_if = await start(**options)
    result = await what_if(BATCH, flags=[*GATE, "--limit=1"])
    reason = "not checked: the pods of namespace shop would fall to the default group, which has no limit"
    assert (result.status, reason in result.lines) == (status, bool(status))
    assert (await what_if(BATCH, flags=["--prune"])).status == 0
    assert (await what_if(WEB, BATCH)).status == 0


async def test_a_server_that_cannot_read_budgets_cannot_tell(api, start):
    api.always(DISRUPTION_BUDGETS, "list watch", Refuse(403))
    what_if, lowered = await start(has_budgets=False), group("web", 1, namespaces=["shop"])
    result = await what_if(lowered, BATCH)
    assert result.status == 3
    assert result.lines[-1].startswith("not checked: the server cannot read PodDisruptionBudgets")
    assert (await what_if(lowered, BATCH, flags=[])).status == 0


async def test_a_spent_budget_only_puts_an_eviction_off(api, start):
    spec, status = {"selector": {"matchLabels": {"app": "shop"}}}, {"disruptionsAllowed": 0}
    api.put(make.manifest(DISRUPTION_BUDGETS, "shop", namespace="shop", spec=spec, status=status))
    what_if = await start()
    result = await what_if(group("web", 2, namespaces=["shop"]), BATCH, flags=[*GATE, "-o", "json"])
    reply = json.loads(result.stdout[: result.stdout.rindex("}") + 1])
    assert (result.status, reply["evicted"]["total"], reply["shielded"]["total"]) == (3, 0, 1)
    assert not reply["evictions_checked"]
    assert reply["unchecked"][0].startswith("only disruption budgets keep shop/shop-")
    assert (await what_if(group("web", 3, namespaces=["shop"]), BATCH)).status == 0


@pytest.mark.parametrize(("priority", "status"), [(0, 0), (10, 3)])
async def test_a_pod_that_is_let_past_quota_may_have_the_scheduler_preempt(api, start, priority, status):
    api.put(group("urgent", 0))
    api.put(make.pod("alarm", quota="urgent", priority=priority))
    what_if = await start(ReclaimMode.OFF)
    assert (await what_if(WEB, BATCH, group("urgent", 0))).status == 0
    result = await what_if(WEB, BATCH, group("urgent", 4))
    assert result.status == status
    warning = "not checked: kube-scheduler may preempt pods of a lower priority for ml/alarm"
    assert (warning in result.lines) == bool(status)


async def test_a_forecast_whose_queue_is_stopped_cannot_tell(api, start, monkeypatch):
    what_if = await start()
    monkeypatch.setattr(queue, "_MOST_ROUNDS", 0)
    result = await what_if(WEB, BATCH)
    assert result.status == 3
    assert result.lines[-1].startswith("not checked: the forecast was cut short")


async def test_a_part_of_a_group_that_is_not_read_is_not_checked(start):
    odd = group("batch", annotations={QUOTA_PREFIX + "namespaces": "[interns]"})
    result = await (await start())(WEB, odd)
    assert result.status == 3
    assert result.lines[-1].startswith("not checked: a part of group batch was not read: namespaces")


async def test_another_products_quota_is_not_checked(start):
    tree = WEB | {"apiVersion": "scheduling.sigs.k8s.io/v1beta1", "kind": "ElasticQuotaTree"}
    result = await (await start())(WEB, BATCH, tree)
    (line,) = [each for each in result.lines if "ElasticQuotaTree" in each]
    assert (result.status, line.partition(":")[0]) == (3, "not checked")


async def test_a_pause_may_hide_evictions(api, start):
    api.put(group("batch", annotations={PAUSE_ANNOTATION: "true"}))
    result = await (await start())(WEB, BATCH)
    assert result.status == 3
    assert result.lines[-1].startswith("not checked: ml/batch has paused evictions")


async def test_a_held_edit_is_not_checked_unless_the_files_replace_it(api, start):
    what_if = await start()
    api.put(group("batch", 1, min={"cpu": "2"}))
    await eventually(lambda: any(each.is_held for each in what_if.objects.values()))
    result = await what_if(WEB, flags=["--fail-on-eviction"])
    assert result.status == 3
    assert result.lines[-1].startswith("not checked: an invalid edit of group batch is held")
    assert (await what_if(WEB, BATCH)).status == 0


async def test_an_older_server_is_never_taken_at_its_word(start, monkeypatch):
    current = insight.InsightCalls.WhatIf.__wrapped__

    async def older(self, request):
        request.prune = False
        reply = await current(self, request)
        for field, _ in reply.ListFields():
            if field.number > reply.RECLAIM_MODE_FIELD_NUMBER:
                reply.ClearField(field.name)
        return reply

    monkeypatch.setattr(insight.InsightCalls, "WhatIf", rpc(older))
    what_if = await start()
    result = await what_if(WEB, flags=["--prune"])
    assert (result.status, result.lines) == (3, ["error: the server is too old to know --prune: upgrade it"])
    assert (await what_if(WEB, flags=["--fail-on-eviction"])).status == 3
    assert (await what_if(WEB, flags=[])).status == 0
