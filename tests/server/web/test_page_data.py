import io
import time

import pytest
from rich.console import Console

from quota import ResourceList
from quota.elastic import Options, QuotaSpec
from quota.elastic.engine import Engine
from server.cli.tree_table import tree_table
from server.controllers.reclaim import PlanReporter
from server.rpc.groups import write_summary
from server.service.settings import ReclaimMode, Settings
from server.service.state import State
from tests.support.inside import plans_of, state_of


async def labels(site, **query):
    return [row["label"] for row in (await site.view(**query))["tree"]["rows"]]


async def test_rows_say_who_borrows_and_who_lends(site):
    rows = {row["label"]: row for row in (await site.view())["tree"]["rows"]}
    assert list(rows) == ["(cluster)", "research", "speech", "vision", "serving"]
    cpu = rows["vision"]["bars"]["cpu"]
    assert (cpu["used"], cpu["limits"]) == ("7.5", [["min", "3"], ["runtime", "6"], ["max", "9"]])
    assert cpu["lengths"] == {"used": 7.5 / 9, "uncounted": 0, "min": 3 / 9, "runtime": 6 / 9}
    assert cpu["note"]["text"] == "1.5 over runtime"
    assert rows["vision"]["bars"]["memory"]["note"]["text"] == "borrows 1Gi"
    assert rows["speech"]["bars"]["cpu"]["note"]["text"] == "can lend 3"
    assert [row["waiting"] for row in rows.values()] == [1, 0, 0, 0, 1]


@pytest.mark.parametrize(
    ("query", "shown"),
    [
        ({"search": " VIS "}, ["research", "vision"]),
        ({"search": "cameras"}, ["research", "vision"]),
        ({"search": "research", "expanded": "false"}, ["research", "speech", "vision"]),
        ({"show": "lends"}, ["research", "speech"]),
        ({"show": "over"}, ["research", "vision"]),
        ({"show": "waiting"}, ["serving"]),
        ({"toggled": "research"}, ["research", "serving"]),
        ({"expanded": "false"}, ["research", "serving"]),
        ({"expanded": "false", "toggled": "research"}, ["research", "speech", "vision", "serving"]),
    ],
)
async def test_only_what_is_asked_for_is_sent_with_the_way_to_it(site, query, shown):
    assert await labels(site, **query) == ["(cluster)", *shown]


async def test_borrowing_is_use_above_the_effective_min(site):
    site.manager.delete_pod("train")
    site.manager.delete_pod("api")
    site.add("talk", "speech", cpu=3)
    assert await labels(site, show="borrows") == []
    site.add("stray", "", cpu=5)
    assert await labels(site, show="borrows") == ["(cluster)", "research", "speech"]


@pytest.mark.parametrize(
    ("show", "resource", "shown"),
    [
        ("borrows", "cpu", ["vision"]),
        ("over", "cpu", ["vision"]),
        ("borrows", "memory", ["vision"]),
        ("over", "memory", []),
        ("lends", "cpu", ["speech"]),
        ("lends", "memory", []),
    ],
)
async def test_the_menu_asks_of_one_resource_and_a_group_over_its_runtime_borrows(
    site, show, resource, shown
):
    rows = (await site.view(show=show, resource=resource))["tree"]["rows"]
    assert [row["label"] for row in rows if row["depth"] == 2] == shown


async def test_a_group_namespace_or_pod_that_the_search_names_in_full_comes_first(site):
    site.manager.apply_quotas(
        [QuotaSpec("a-lab"), QuotaSpec("c-lab", parent="research"), QuotaSpec("lab", parent="research")]
    )
    assert await labels(site, search="LAB") == ["(cluster)", "research", "lab", "c-lab", "a-lab"]
    site.manager.apply_quotas([QuotaSpec("a-cameras")])
    assert await labels(site, search="cameras") == ["(cluster)", "research", "vision", "a-cameras"]
    site.add("api-2", "serving", bound=False, priority=9, cpu=1)
    for search in ("api", "work/api"):
        pods = (await site.view(search=search))["waiting"]["pods"]
        assert [each["pod"] for each in pods] == ["work/api", "work/api-2"]


async def test_the_link_to_a_pod_says_what_has_become_of_it(site):
    waiting = (await site.view(pod="work/train"))["waiting"]
    assert (waiting["pods"][-1]["headline"], waiting["more"]) == ("bound to node node.", 0)
    assert (await site.view(pod="work/gone"))["waiting"]["missing"] == "work/gone"


async def test_invalid_groups_and_named_trees_have_a_place(site):
    inner = state_of(site.state.engine)
    inner.put_quota(QuotaSpec("hen", parent="egg"))
    inner.put_quota(QuotaSpec("egg", parent="hen"))
    inner.put_quota(QuotaSpec("lab", is_parent=True, max={"cpu": 2}, tree="edge", tree_capacity={"cpu": 2}))
    assert await labels(site, search="edge") == ["(tree edge)", "lab"]
    _, egg, hen = (await site.view(show="invalid"))["tree"]["rows"]
    assert (egg["problem"], hen["label"]) == (
        "Invalid, so its pods wait: parents form a cycle: egg -> hen -> egg",
        "hen",
    )


async def test_five_thousand_groups_come_a_page_at_a_time(site):
    for number in range(5000):
        state_of(site.state.engine).put_quota(QuotaSpec(f"team-{number:04}", parent="research"))
    assert await labels(site) == ["(cluster)", "research", "serving"]
    teams = [f"team-{number:04}" for number in range(47, 97)]
    assert await labels(site, expanded="true", offset=50) == ["(cluster)", "research", *teams]
    assert (await labels(site, expanded="true", offset=10**9))[-2:] == ["vision", "serving"]


async def test_the_most_important_pods_are_listed_and_the_open_one_stays(site):
    for number in range(8):
        site.add(f"urgent-{number}", "vision", bound=False, priority=1 + number, cpu=1)
    waiting = (await site.view(pods=2, pod="work/api"))["waiting"]
    assert (waiting["total"], waiting["more"]) == (9, 6)
    assert [(pod["pod"], bool(pod["lines"])) for pod in waiting["pods"]] == [
        ("work/urgent-7", False),
        ("work/urgent-6", False),
        ("work/api", True),
    ]
    assert waiting["pods"][0]["headline"].startswith("waits: quota group vision would exceed")
    for search, total in (("research", 8), ("work/api", 1), ("nothing", 0)):
        assert (await site.view(search=search))["waiting"]["total"] == total


async def test_an_eviction_names_the_pod_that_it_is_for(site):
    plans_of(site.state.engine, time.time() - 3600)
    await PlanReporter(site.state).round()
    [eviction] = (await site.view())["evictions"]
    assert (eviction["pod"], eviction["outcome"]) == ("work/train", "dry run")
    assert eviction["text"] == "Its group was over its runtime. work/api needs cpu."
    assert (await site.view(search="speech"))["evictions"] == []


async def test_a_pod_with_hundreds_of_resources_does_not_flood_the_page(site):
    site.add("greedy", "", **{f"example.com/r{number}": 1 for number in range(300)})
    default = (await site.view())["tree"]["rows"][-1]
    assert (default["label"], len(default["bars"]), default["omitted"]) == ("(default)", 12, 288)


async def test_each_mode_has_a_banner(open_site):
    assert (await (await open_site()).view())["banners"] == []
    site = await open_site(shadow=True, reclaim=ReclaimMode.ON)
    site.state.standby = "another leads"
    assert [title for _, title, _ in (await site.view())["banners"]] == ["Standby", "Shadow mode", "Dry run"]


@pytest.mark.parametrize("query", ["offset=-1", "offset=x", "pods=9999", "show=some", "colour=red"])
async def test_a_bad_query_is_refused_by_name(site, query):
    reply = await site.client.get(f"/page-data?{query}")
    assert reply.status == 400
    assert query.partition("=")[0] in await reply.text()


@pytest.mark.parametrize(
    ("scale_min", "gpus", "said"),
    [(True, 13, "can lend 13"), (False, 13, "can lend 13"), (True, 0, ""), (False, 0, "")],
)
async def test_no_group_can_lend_more_than_there_is_on_the_page_or_in_status(
    open_site, scale_min, gpus, said
):
    site = await open_site(State(Settings(), Engine(Options(scale_min=scale_min))))
    site.manager.set_capacity(ResourceList(cpu=1, gpu=gpus))
    site.manager.apply_quotas([QuotaSpec("team", min={"gpu": 16}, max={"gpu": 16})])
    stated = f"16 (effective {gpus})" if scale_min else "16"
    bar = (await site.view())["tree"]["rows"][1]["bars"]["gpu"]
    assert (bar["limits"][0], bar["note"]["text"] if bar["note"] else "") == (["min", stated], said)
    summaries = [write_summary(site.manager.get_quota(name)) for name in site.manager.quota_names()]
    Console(file=(out := io.StringIO()), width=120).print(tree_table(summaries))
    assert " ".join(out.getvalue().split()).endswith(f"team gpu {stated} 16 0 0 0 {said}".strip())
