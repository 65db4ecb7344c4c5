import time

import pytest

from quota.elastic import QuotaSpec
from server.controllers.reclaim import DryRun
from server.service.settings import ReclaimMode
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
    waiting = (await site.view(pods=2, explained="api"))["waiting"]
    assert waiting["total"] == 9
    assert [(pod["pod"], bool(pod["lines"])) for pod in waiting["pods"]] == [
        ("work/urgent-7", False),
        ("work/urgent-6", False),
        ("work/api", True),
    ]
    assert waiting["pods"][0]["headline"].startswith("refused: quota group vision would exceed")
    for search, total in (("research", 8), ("work/api", 1), ("nothing", 0)):
        assert (await site.view(search=search))["waiting"]["total"] == total


async def test_an_eviction_names_the_pod_that_it_is_for(site):
    plans_of(site.state.engine, time.time() - 3600)
    await DryRun(site.state).round()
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
