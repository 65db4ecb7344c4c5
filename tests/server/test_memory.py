"""Nothing is kept for good of a name that has gone. No test here is timed, or reads the size of the process."""

import asyncio
import gc
import re
from collections import Counter

import pytest

from bench.manifests import pod_object
from bench.turnover import Turnover, lasting, wave
from quota import ResourceList, caches
from quota.elastic import DEFAULT, Options, QuotaPod, QuotaSpec, manager, pod_from_object
from quota.elastic.engine import Engine, no_disruption_budgets
from quota.elastic.nodes import capacity, table
from quota.elastic.reclaim import cycles
from quota.elastic.state import affinity_terms, moves
from quota.elastic.usage import ledger
from quota.objects import decode_object
from quota.objects.kinds import PODS
from quota.steps import finish
from server.app.serve import cluster_state
from server.cluster.sharing import compact
from server.rpc.convert import write_pod
from server.rpc.generated.insight_pb2 import ExplainRequest, WhatIfRequest
from server.rpc.generated.scheduler_pb2 import PostFilterRequest
from server.service import journal
from server.service.settings import ReclaimMode, Settings
from tests.support.admin import kind_of
from tests.support.calls import calls_between_pauses
from tests.support.inside import state_of
from tests.support.local_server import local_server
from tests.support.reachable import reachable
from tests.support.reclaim_world import node
from tests.support.scripted_api import ScriptedApi
from tests.support.waiting import eventually


@pytest.fixture(autouse=True)
def short_memories(monkeypatch):
    """The tables that keep the latest so many entries, or seconds, are full after a wave or two."""
    for module, bound in (
        (cycles, "_LONGEST_LAP"),
        (ledger, "_MOST_LEFT_OVER"),
        (manager, "_MOST_LAPSED"),
        (table, "_REMEMBERED"),
        (moves, "_KEPT"),
        (affinity_terms, "_KEPT_UNUSED"),
        (capacity, "_KEPT_UNWANTED"),
        (journal, "_RECENT"),
        (journal, "_MOST_REFUSED"),
    ):
        monkeypatch.setattr(module, bound, 1)


def kept_of_waves(before, *roots):
    """Where a name of one of the first waves is still held."""
    texts = ((each, path) for each, path in reachable(*roots) if isinstance(each, str))
    return {path for text, path in texts if any(int(n) < before for n in re.findall(r"w(\d+)x", text))}


@pytest.mark.parametrize("in_cluster", [True, False], ids=["in a cluster", "standalone"])
@pytest.mark.parametrize("backfill", [True, False], ids=["backfill", "no backfill"])
def test_the_engine_holds_no_more_after_thrice_as_many_pods(in_cluster, backfill):
    world = Turnover(Engine(Options(in_cluster=in_cluster, queue=True, backfill=backfill), reclaim_after=0))
    counts = []
    for numbers in (range(10), range(10, 30)):
        for number in numbers:
            world.play(wave(number, passing=8))
        counts.append(Counter(path for _, path in reachable(world.engine, world.journal)))
    assert min(world.seen[each] for each in ("started", "refused", "evicted", "missed turns")) >= 30
    assert kept_of_waves(25, world.engine, world.journal) == set()
    assert counts[1].total() <= counts[0].total() + 10, counts[1] - counts[0]


async def test_a_server_keeps_nothing_of_what_has_left_its_cluster(tmp_path, monkeypatch):
    options = Options(in_cluster=True, queue=True, backfill=True)
    with ScriptedApi(tmp_path) as api:
        for each in lasting():
            api.put(each)
        settings = Settings(
            options=options, kubeconfig=api.kubeconfig, reclaim=ReclaimMode.ON, reclaim_after=0
        )
        async with cluster_state(settings) as state, local_server(state) as server:
            monkeypatch.setattr(state.engine.quota_objects.orphans, "_grace", 0.01)
            await eventually(state.unready, equals=None)
            for number in range(3):
                await _pass_through(api, server, number)
            tasks = asyncio.all_tasks() - {asyncio.current_task()}
            await eventually(lambda: kept_of_waves(1, state, *tasks), equals=set())


async def _pass_through(api, server, number):
    engine, objects = server.state.engine, wave(number, passing=8)
    for pod in objects.borrowers[:4]:
        pod["spec"]["nodeName"] = objects.node["metadata"]["name"]
    pods = [*objects.borrowers, objects.claimant, *objects.strays, *objects.passing]
    for each in (everything := [objects.node, *objects.quotas, *pods]):
        api.put(each)
    await eventually(lambda: len(engine.view.pods), equals=2 + len(pods))
    evictions = server.state.journal.recent_evictions
    await eventually(lambda: any(f"w{number}x" in each.victim.pod.name for each in evictions))
    for pod in (objects.borrowers[-1], *objects.strays):
        where = {key: pod["metadata"][key] for key in ("namespace", "name")}
        known = engine.view.pods["uid-{namespace}-{name}".format(**where)].pod
        body = {"Pod": pod | {"metadata": pod["metadata"] | {"uid": known.uid}}, "NodeNames": ["home-node"]}
        (await server.http.post(f"{server.extender_url}/filter", json=body)).raise_for_status()
        await server.scheduler.PostFilter(PostFilterRequest(pod=write_pod(known)))
        await server.quotas.Explain(ExplainRequest(**where))
    await server.quotas.WhatIf(WhatIfRequest(prune=True))
    (await server.http.get(f"{server.http_url}/page-data")).raise_for_status()
    metrics = await (await server.http.get(f"{server.http_url}/metrics")).text()
    assert set(re.findall(r"w(\d+)x", metrics)) == {str(number)}
    for each in everything:
        api.delete(kind_of(each), each["metadata"].get("namespace", ""), each["metadata"]["name"])
    await eventually(lambda: (len(engine.view.pods), len(engine.view.groups)), equals=(2, 3))


def many_resources(number, **fields):
    requests = ResourceList({f"example.com/w{number}x-{n}": 1 for n in range(100)})
    return QuotaPod(f"pod-{number}", name="pod", requests=requests, **fields)


@pytest.mark.parametrize("group", [DEFAULT, "team"])
def test_accounts_close_with_their_last_pod_and_post_filter_opens_none(group):
    engine = Engine(Options(queue=True))
    engine.apply_quota(QuotaSpec("team", max=ResourceList(cpu=1)))
    tree = state_of(engine).tree

    def accounts():
        return len(tree.groups[group].accounts), len(tree.roots[""].accounts)

    at_first = accounts()
    finish(engine.plan_for(many_resources(0, quota=group), no_disruption_budgets))
    assert accounts() == at_first
    first = many_resources(1, quota=group, node_name="n")
    for pod in (first, QuotaPod("twin", quota=group, requests=first.requests)):
        engine.apply_pod(pod)
    engine.delete_pod(first.uid)
    assert accounts()[0] == at_first[0] + 100
    engine.delete_pod("twin")
    assert accounts() == at_first


def test_a_bound_pod_costs_the_same_however_many_resources_other_pods_have_made_up():
    engine = Engine(Options(in_cluster=True, queue=True))
    engine.put_node("n", node("n", cpu=1))
    costs = []
    for number in range(30):
        counts, _ = calls_between_pauses(map(engine.apply_pod, [many_resources(number, node_name="n")]))
        costs.append(sum(counts))
    assert costs[-1] < 1.5 * costs[1]


def test_a_queue_that_never_empties_forgets_the_resources_of_the_pods_that_have_left_it():
    engine = Engine(Options(queue=True))
    engine.apply_pod(QuotaPod("stays", requests=ResourceList(cpu=1)))
    for number in range(30):
        engine.apply_pod(many_resources(number))
    for number in range(30):
        engine.delete_pod(f"pod-{number}")
    assert kept_of_waves(29, engine) == set()


def test_the_caches_let_go_of_large_pods_long_before_they_are_full(monkeypatch):
    monkeypatch.setattr(caches, "_MOST_EXTRA_PARTS", 2000)
    engine = Engine(Options(queue=True))
    for number in range(100):
        record = decode_object(pod_object(many_resources(number)))
        compact(record, PODS)
        engine.apply_pod(pod := pod_from_object(record))
        finish(engine.run_queue())
        engine.delete_pod(pod.uid)
    gc.collect()
    lists = [each for each in gc.get_objects() if type(each) is ResourceList and "x-99" in str(each)]
    assert 0 < len(lists) < 30
