"""The summary's effective min, and use that a group does not count."""

import dataclasses

import pytest

from quota import ResourceList
from quota.elastic import DEFAULT, ROOT, QuotaInfoSummary
from tests.support.reclaim_world import World, group

TREE = (
    group("top", 12, is_parent=True),
    group("x", 6, parent="top"),
    group("y", 6, parent="top"),
    group("z", 4),
)


@pytest.mark.parametrize(
    ("capacity", "scale_min", "expected"),
    [(16, True, [12, 6, 6, 4]), (12, True, [9, 4, 4, 3]), (12, False, [12, 6, 6, 4])],
)
def test_the_effective_min_is_lower_only_where_the_pool_cannot_cover_the_mins(capacity, scale_min, expected):
    world = World(*TREE, capacity={"gpu": capacity}, scale_min=scale_min)
    assert [world.manager.get_quota(spec.name).effective_min.amounts["gpu"] for spec in TREE] == expected


def test_demand_moves_the_auto_scaled_min_and_not_the_effective_one():
    world = World(*TREE, capacity={"gpu": 16})
    world.add("x", gpu=4)
    summary = world.manager.get_quota("x")
    assert (summary.auto_scale_min, summary.effective_min) == (ResourceList(gpu=2), ResourceList(gpu=6))


def test_use_of_a_resource_that_the_group_does_not_count_is_kept_apart():
    world = World(group("a", 1, resource="cpu"), group("b", 8), capacity={"cpu": 8, "gpu": 8})
    [running] = world.add("a", cpu=1, gpu=7, on="pool")
    world.add("a", cpu=1, gpu=1)
    world.add("", gpu=1, on="pool")
    a, default, root = map(world.manager.get_quota, ("a", DEFAULT, ROOT))
    assert (a.used, a.uncounted_used) == (ResourceList(cpu=1), ResourceList(gpu=7))
    assert (root.used, default.uncounted_used) == (ResourceList(cpu=1, gpu=1), ResourceList())
    world.delete(running)
    assert not world.manager.get_quota("a").uncounted_used


def test_a_summary_can_be_made_without_the_later_fields():
    summary = World(*TREE, capacity={"gpu": 16}).manager.get_quota("x")
    later = ("effective_min", "uncounted_used", "no_ceiling")
    given = {
        each.name: getattr(summary, each.name)
        for each in dataclasses.fields(summary)
        if each.name not in later
    }
    assert QuotaInfoSummary(**given) == dataclasses.replace(summary, effective_min=ResourceList())
