import asyncio
import dataclasses
import subprocess
import time

import pytest

from quota import ResourceList
from quota.elastic import DEFAULT, QuotaPod, QuotaSpec
from quota.steps import finish
from server.app.serve import cluster_state
from server.controllers.reclaim import PlanReporter
from server.service.scheduling import Scheduling
from server.service.settings import ReclaimMode, Settings
from server.service.state import UnavailableError
from server.web.group_metrics import group_metrics
from tests.support.inside import plans_of, state_of
from tests.support.scripted_api import ScriptedApi
from tests.support.tools import require

AMOUNTS = ("min", "max", "request", "runtime", "used")
ODD_NAME = 'a"} 1\nfairweir_ready 0 \\ é'


async def test_amounts_are_in_cores_and_bytes(site):
    scraped = await site.scrape()
    assert [scraped[f"group_{name}", "vision", "cpu"] for name in AMOUNTS] == [3, 9, 7.5, 6, 7.5]
    assert [scraped[f"group_{name}", "research", "memory"] for name in AMOUNTS] == [
        0,
        2**32,
        2**30,
        2**30,
        2**30,
    ]
    assert [scraped[f"tree_{name}", "cpu", ""] for name in ("capacity", "pool", "used")] == [10, 10, 7.5]
    assert scraped["group_info", "vision", "research", "leaf", ""] == 1
    assert scraped["group_info", "research", "", "parent", ""] == 1


async def test_figures_agree_with_the_summaries_when_mins_are_scaled(site):
    site.add("stray", "", cpu=3, pods=1)
    scraped = await site.scrape()
    assert scraped["tree_pool", "cpu", ""] == 7
    assert (scraped["group_min", "speech", "cpu"], scraped["group_effective_min", "speech", "cpu"]) == (
        3,
        2.1,
    )
    for group in ("research", "vision", "speech", "serving", DEFAULT):
        for name in (*AMOUNTS, "effective_min"):
            for resource, amount in getattr(site.manager.get_quota(group), name).amounts.items():
                assert scraped[f"group_{name}", group, resource] == amount / (
                    1000 if resource == "cpu" else 1
                )


async def test_every_min_has_an_unmet_guarantee_which_is_zero_once_its_pods_run(site):
    async def unmet():
        return {key[1:]: value for key, value in (await site.scrape()).items() if "unmet" in key[0]}

    met = {(group, "cpu"): 0 for group in ("research", "vision", "speech", "serving")}
    assert await unmet() == met | {("serving", "cpu"): 4}
    site.add("api", "serving", cpu=4)
    assert await unmet() == met


async def test_children_divide_the_runtime_that_was_read_for_their_parent(site):
    reading, groups = site.state.engine.view.figure_reader(), state_of(site.state.engine).groups
    before = {each.resource: each.runtime for each in reading.figures(groups["research"])}
    site.manager.delete_pod("api")
    assert {each.resource: each.runtime for each in reading.figures(groups["vision"])} == before


async def test_only_pods_that_a_scheduler_would_place_are_waiting(site):
    site.manager.apply_pod(QuotaPod("gated", quota="serving", schedulable=False))
    site.manager.apply_pod(QuotaPod("leaving", quota="serving", terminates_at=1.0))
    scraped = await site.scrape()
    assert scraped["waiting_pods",] == scraped["group_waiting_pods", "serving"] == 1
    assert scraped["group_waiting_pods", "vision"] == 0


async def test_series_go_with_their_group_tree_and_resource(site):
    before = set(await site.scrape())
    site.manager.apply_quota(
        QuotaSpec(
            "lab", is_parent=True, max={"cpu": 2}, tree="edge", tree_capacity={"cpu": 2}, tree_is_extra=True
        )
    )
    site.add("odd", "", widgets=1)
    added = set(await site.scrape()) - before
    assert {
        ("group_max", "lab", "cpu"),
        ("tree_capacity", "cpu", "edge"),
        ("group_used", DEFAULT, "widgets"),
    } < added
    site.manager.delete_quota("lab")
    site.manager.delete_pod("odd")
    assert set(await site.scrape()) == before


async def test_a_group_that_is_deleted_during_a_scrape_is_left_out(site):
    steps = group_metrics(site.state.engine.view)
    for _ in range(4):
        next(steps)
    site.manager.delete_quota("speech")
    text = "".join(line for lines in finish(steps) for line in lines)
    assert 'group="serving"' in text
    assert "speech" not in text


async def test_an_invalid_group_reports_its_use_and_no_share(site):
    state_of(site.state.engine).put_quota(QuotaSpec("orphan", parent="gone", min={"cpu": 1}, max={"cpu": 2}))
    site.add("running", "orphan", cpu=1)
    scraped = await site.scrape()
    assert scraped["invalid_groups",] == scraped["group_info", "orphan", "gone", "invalid", ""] == 1
    assert [scraped.get((f"group_{name}", "orphan", "cpu")) for name in AMOUNTS] == [None, None, 1, None, 1]


async def test_decisions_holds_and_evictions_are_counted_from_zero(site):
    state, scheduling = site.state, Scheduling(site.state)
    counted = [
        ("decisions_total", "reserve", "fits"),
        ("decisions_total", "pre_filter", "larger_than_max"),
        ("decision_duration_seconds_count", "reserve"),
        ("decision_duration_seconds_bucket", "pre_filter", "+Inf"),
        ("evictions_total", "borrowed", "dry_run"),
        ("failed_writes_total", "wake"),
        ("failed_writes_total", "release"),
        ("failed_writes_total", "reason"),
        ("unavailable_calls_total",),
        ("holds",),
    ]
    assert {key: value for key, value in (await site.scrape()).items() if key in counted} == dict.fromkeys(
        counted, 0
    )
    plans_of(state.engine, time.time() - 3600)
    await PlanReporter(state).round()
    scheduling.reserve(held := QuotaPod("small", quota="speech", requests=ResourceList(memory="1Mi")))
    scheduling.pre_filter(QuotaPod("huge", quota="speech", requests=ResourceList(cpu=99)))
    for what in ("wake", "release", "reason"):
        state.journal.write_failed(what, "work/api", OSError())
    state.standby = "another leads"
    with pytest.raises(UnavailableError):
        scheduling.reserve(held)
    assert {key: value for key, value in (await site.scrape()).items() if key in counted} == dict.fromkeys(
        counted, 1
    )


async def test_evictions_are_counted_by_the_victims_group_too(site):
    async def by_group():
        return {key[1:]: n for key, n in (await site.scrape()).items() if key[0] == "group_evictions_total"}

    state = site.state
    state.settings = dataclasses.replace(state.settings, reclaim=ReclaimMode.DRY_RUN)
    before = await by_group()
    plans_of(state.engine, time.time() - 3600)
    await PlanReporter(state).round()
    [eviction] = state.journal.recent_evictions
    [key] = [each for each in before if eviction.victim.group in each]
    assert set(key) == {eviction.victim.group, "borrowed", "dry_run"} and not any(before.values())
    assert await by_group() == before | {key: 1}
    state.engine.delete_quota(eviction.victim.group)
    assert key not in await by_group()


async def test_a_standby_is_ready_and_reports_groups_but_is_not_active(site):
    assert (await site.scrape())["active",] == 1
    site.state.standby = "another leads"
    scraped = await site.scrape()
    assert (scraped["ready",], scraped["active",], scraped["group_used", "vision", "cpu"]) == (1, 0, 7.5)


async def test_group_figures_are_absent_until_the_cache_is_synced(open_site, tmp_path):
    with ScriptedApi(tmp_path) as api:
        async with cluster_state(Settings(kubeconfig=api.kubeconfig)) as state:
            site = await open_site(state)
            scraped = await site.scrape()
            assert scraped["ready",] == scraped["active",] == 0
            assert not [
                key for key in scraped if key[0].startswith(("group", "tree", "waiting", "invalid", "cache"))
            ]
            state.cluster.cache.start()
            await asyncio.wait_for(state.cluster.cache.wait_synced(), 60)
            scraped = await site.scrape()
            assert (scraped["ready",], scraped["waiting_pods",]) == (1, 0)
            assert 0 <= scraped["cache_age_seconds", "pods"] <= 60


async def test_a_name_stays_one_label(site):
    state_of(site.state.engine).put_quota(QuotaSpec(ODD_NAME, max={'we"ird': 1}))
    scraped = await site.scrape()
    assert scraped["group_max", ODD_NAME, 'we"ird'] == scraped["ready",] == 1


async def test_promtool_accepts_a_scrape(site):
    state_of(site.state.engine).put_quota(QuotaSpec(ODD_NAME, max={"cpu": 1}))
    assert all(sample.name.startswith("fairweir_") for sample in await site.samples())
    command, text = [require("promtool"), "check", "metrics"], await site.text("/metrics")
    done = await asyncio.to_thread(subprocess.run, command, input=text, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


async def test_the_metrics_listener_has_no_page(open_site):
    client = (await open_site(page=False)).client
    paths = ("/metrics", "/healthz", "/readyz", "/", "/page-data")
    assert [(await client.get(path)).status for path in paths] == [200, 200, 200, 404, 404]
