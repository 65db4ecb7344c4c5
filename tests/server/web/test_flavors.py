"""Flavors in the metrics, the page's data and the table of `status`."""

import io

import pytest
from rich.console import Console

from quota.elastic import Flavor
from server.cli.tree_table import tree_table
from server.rpc.groups import write_summary
from server.service.settings import Settings
from server.service.state import State
from tests.quota.elastic.test_flavors import A100, H100, ON_A100, ON_H100, group, world_of
from tests.support.gang_world import nodes


@pytest.fixture
def world():
    """Of four flavors, `llm` is guaranteed one and borrows another, and `serving` has its plain min on H100s."""
    more = [*nodes(1, 4, "l", model="l"), *nodes(1, 4, "t", model="t")]
    world = world_of(group("llm", {"h100": 4}), group("serving", {"gpu": 4}, {"a100": 0}), more=more)
    world.manager.set_flavors([A100, H100, *(Flavor(f"{it}4", node_labels={"model": it}) for it in "lt")])
    world.add("llm", gpu=4, on="a0")
    world.add("serving", gpu=3, on="h0")
    return world


@pytest.fixture
async def site(open_site, world):
    return await open_site(State(Settings(), world.manager))


async def series(site, metric):
    return {key[1:]: value for key, value in (await site.scrape()).items() if key[0] == metric}


async def test_a_group_has_series_only_for_the_flavors_that_it_names_or_uses(site):
    assert await series(site, "group_used") == {
        ("idle", "gpu"): 0,
        ("idle", "gpu@h100"): 0,
        ("llm", "gpu"): 4,
        ("llm", "gpu@a100"): 4,
        ("llm", "gpu@h100"): 0,
        ("serving", "gpu"): 3,
        ("serving", "gpu@a100"): 0,
        ("serving", "gpu@h100"): 3,
    }
    assert (await series(site, "tree_capacity"))["gpu@t4", ""] == 4


@pytest.mark.parametrize(
    ("quota", "gpu", "placement", "unmet"),
    [
        ("llm", 2, ON_H100, {("llm", "gpu@h100"): 2}),
        ("llm", 2, None, {("llm", "gpu@h100"): 2}),
        ("llm", 2, ON_A100, {}),
        ("serving", 1, None, {("serving", "gpu"): 1}),
        ("serving", 1, ON_A100, {}),
    ],
)
async def test_a_flavored_min_is_unmet_only_for_a_pod_that_could_use_it(
    site, world, quota, gpu, placement, unmet
):
    world.add(quota, gpu=gpu, placement=placement)
    assert {key: n for key, n in (await series(site, "group_unmet_guarantee")).items() if n} == unmet


async def test_the_pages_flavors_are_under_their_resource_with_only_their_own_limits(site):
    tree = (await site.view())["tree"]
    assert tree["resources"] == ["gpu"]
    flavors = {row["label"]: dict(row["bars"]["gpu"]["flavors"]) for row in tree["rows"]}
    assert list(flavors["(cluster)"]) == ["a100", "h100", "l4", "t4"]
    assert {name: (bar["used"], bar["limits"], bar["note"]) for name, bar in flavors["serving"].items()} == {
        "a100": ("", [["max", "0"]], None),
        "h100": ("3", [], None),
    }
    assert not (await site.view(show="borrows"))["tree"]["matches"]


def test_status_has_a_row_for_each_flavor_that_a_group_names_or_uses(world):
    summaries = [write_summary(world.manager.get_quota(name)) for name in world.manager.quota_names()]
    Console(file=(out := io.StringIO()), width=120).print(tree_table(summaries))
    assert [" ".join(line.strip("│├└ ").split()) for line in out.getvalue().splitlines()[1:]] == [
        "(cluster) gpu - 16 7 16 7",
        "gpu@a100 - 4 4 4 4",
        "gpu@h100 - 4 3 4 3",
        "gpu@l4 - 4 0 4 0",
        "gpu@t4 - 4 0 4 0",
        "idle gpu - 100 0 0 0",
        "gpu@h100 - 1 0 0 0",
        "llm gpu 4 100 4 4 4",
        "gpu@a100 - 100 4 4 4",
        "gpu@h100 4 100 0 0 0 can lend 4",
        "serving gpu 4 100 3 3 3 can lend 1",
        "gpu@a100 - 0 0 0 0",
        "gpu@h100 - 100 3 3 3",
    ]
