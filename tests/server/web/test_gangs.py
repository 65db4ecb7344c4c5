"""Gangs in the metrics and in the page's data."""

import pytest

from quota.elastic import Gang
from server.service.settings import Settings
from server.service.state import State
from tests.support.gang_cases import add, cluster, gang
from tests.support.inside import plans_of
from tests.support.reclaim_world import group


@pytest.fixture
async def site(open_site):
    """No pass has run, as on a standby."""
    engine = cluster(group("top", 32, is_parent=True), group("a", 32, parent="top"), group("b"))
    gang(engine, "runs", "b", 2, on=["n0", "n1"])
    gang(engine, "partly", "b", 3, on=["n2"])
    gang(engine, "waits", "a", 3)
    gang(engine, "incomplete", "a", 512, 500, created=1)
    return await open_site(State(Settings(), engine))


async def test_gangs_are_counted_by_group_and_phase_and_never_named(site):
    assert {key[1:]: value for key, value in (await site.scrape()).items() if key[0] == "group_gangs"} == {
        ("a", "waiting"): 2,
        ("a", "partly_bound"): 0,
        ("a", "running"): 0,
        ("b", "waiting"): 0,
        ("b", "partly_bound"): 1,
        ("b", "running"): 1,
    }
    assert 'incomplete"' not in await site.text("/metrics")


async def test_a_waiting_gang_is_one_row_and_a_parent_counts_its_childrens(site):
    view = await site.view()
    rows = [(each["pod"], each["members"]) for each in view["waiting"]["pods"]]
    assert rows == [("gang partly", 2), ("gang waits", 3), ("gang incomplete", 500)]
    assert (view["waiting"]["total"], view["totals"]["waiting"]) == (3, 505)
    gangs = {row["name"]: row["gangs"] for row in view["tree"]["rows"]}
    assert (gangs["top"], gangs["b"]) == ({"waiting": 2}, {"running": 1, "partly_bound": 1})


async def test_an_open_gang_stays_one_row_and_search_finds_a_gang_by_its_name(site):
    pods = (await site.view(pod="waits-2"))["waiting"]["pods"]
    assert [each["pod"] for each in pods].count("gang waits") == 1
    assert pods[1]["headline"] == "needs 24 gpu on 3 nodes; 8 are free."
    add(site.manager, "member", "a", gang=Gang("needle", 2))
    assert [each["pod"] for each in (await site.view(search="needle"))["waiting"]["pods"]] == ["gang needle"]


async def test_an_eviction_of_a_gang_for_a_gang_is_one_event_that_names_both(open_site):
    engine = cluster(group("a", 32), group("b"))
    gang(engine, "old", "b", 4, on=["n0", "n1", "n2", "n3"])
    gang(engine, "new", "a", 2)
    site = await open_site(State(Settings(), engine))
    await site.view()
    [plan] = plans_of(engine, 1)
    for victim in plan.victims:
        site.state.journal.evicted(victim, plan, "evicted")
    [event] = (await site.view())["evictions"]
    assert (event["pod"], event["text"]) == (
        "gang old",
        "Its group was over its runtime. Gang new needs gpu. It goes whole, with 4 pods.",
    )
