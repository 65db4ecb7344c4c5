"""A group past its budget starts nothing above its effective min until the next period."""

from datetime import UTC, datetime

import pytest

from quota import ResourceList
from quota.elastic import Budget, Flavor, GroupQuotaManager, QuotaPod, QuotaSpec, Reason, SpecError
from quota.elastic.engine import Change, NodeInfo
from quota.elastic.model.budget import period_around
from quota.steps import finish
from tests.support.reclaim_world import World, group, node

HOUR, DAY, GPU = 3600, 86400, "nvidia.com/gpu"


def daily(hours, resource="gpu"):
    return Budget("Day", {resource: hours})


def world_of(*specs, gpus=16, **options):
    return World(*specs, nodes=[node("node", gpu=gpus, cpu=8)], queue=True, **options)


def at(world, hours, *names):
    """How many pods each group runs, once all has settled then."""
    world.advance(hours * HOUR)
    world.expire(world.now)
    world.settle(until=world.now + 40)
    return [len(world.running(name)) for name in names]


@pytest.mark.parametrize("backfill", [False, True])
def test_running_pods_stay_the_min_is_served_and_the_rest_waits_for_the_next_period(backfill):
    world = world_of(group("a", 2, budget=daily(12)), backfill=backfill)
    first = world.add("a", 6, gpu=1)
    assert at(world, 0, "a") == at(world, 1.99, "a") == [6]
    at(world, 2.01)
    late = world.add("a", 5, gpu=1, priority=9)
    assert at(world, 3, "a") == [6]
    decision = world.manager.pre_filter(late[0])
    assert (decision.reason, decision.reason.never, world.evicted) == (Reason.OVER_BUDGET, False, [])
    assert decision.message.endswith("its effective min for gpu, the budget for which is spent")
    for pod in first:
        world.delete(pod)
    world.add("a", cpu=1)
    assert at(world, 4, "a") == [2 + 1]
    world.expire(world.now)
    assert world.manager.next_deadline() == DAY
    assert at(world, 24, "a") == [5 + 1]


def test_what_it_bars_takes_no_share_and_what_runs_is_no_easier_to_evict():
    world = world_of(group("a", 2, budget=daily(1)), group("b", 2))
    first = world.add("a", 5, gpu=1, on="node")
    at(world, 1)
    world.add("a", 20, gpu=1)
    world.add("b", 20, gpu=1)
    assert at(world, 2, "a", "b") == [5, 11]
    for pod in first[:4]:
        world.delete(pod)
    assert (at(world, 3, "a", "b"), world.evicted) == ([2, 14], [])


def test_a_spent_group_still_reclaims_its_min():
    world = world_of(group("a", 4, budget=daily(0)), group("b"))
    world.add("b", 16, gpu=1, on="node")
    world.add("a", 9, gpu=1)
    assert (at(world, 0, "a", "b"), len(world.evicted)) == ([4, 12], 4)


def test_a_parents_budget_covers_its_children_but_not_their_mins():
    parent = group("p", 6, is_parent=True, budget=daily(10))
    world = world_of(parent, group("a", 2, parent="p"), group("b", 3, parent="p"), group("c"), gpus=26)
    world.add("a", 10, gpu=1, on="node")
    at(world, 1)
    waiting = world.add("b", 5, gpu=1)
    assert world.manager.pre_filter(waiting[0]).fits
    world.add("c", 20, gpu=1)
    assert (at(world, 2, "a", "b", "c"), world.evicted) == ([10, 3, 13], [])
    decision = world.manager.pre_filter(waiting[-1])
    assert (decision.reason, decision.limited_by) == (Reason.OVER_BUDGET, "p")


def test_an_edit_counts_at_once_against_the_whole_period_and_what_if_foresees_it():
    world = world_of(group("a"))
    world.add("a", 2, gpu=1, on="node")
    at(world, 5)
    world.manager.delete_quota("a")
    world.manager.apply_quota(group("a", budget=daily(9)))
    world.add("a", 3, gpu=1)
    assert at(world, 5, "a") == [2]
    for hours, starts in ((10, 0), (11, 3)):
        change = Change((group("a", budget=daily(hours)),))
        assert finish(world.manager.simulate_change(change, None, 10)).started.total == starts
    world.manager.apply_quota(group("a"))
    assert at(world, 5.1, "a") == [5]


def test_a_spent_flavor_sends_pods_to_another_and_a_flavored_min_outlasts_a_plain_budget():
    nodes = [NodeInfo(name, ResourceList({GPU: 4}), {"model": name}) for name in ("a100", "h100")]
    flavors = [
        Flavor("h100", node_labels={"model": "h100"}),
        Flavor("a100", node_labels={"model": "a100"}, order=1),
    ]
    picky = QuotaSpec("picky", max={GPU: 8}, budget=daily(0, f"{GPU}@h100"))
    owner = QuotaSpec("owner", min={f"{GPU}@h100": 1}, max={GPU: 8}, budget=daily(0, GPU))
    world = World(picky, owner, nodes=nodes, flavors=flavors, queue=True, backfill=True)
    world.create(QuotaPod("", quota="owner", requests=ResourceList({GPU: 2}), node_name="a100"))
    for name in ("picky", "owner") * 3:
        world.create(QuotaPod("", quota=name, requests=ResourceList({GPU: 1})))
    at(world, 0)
    assert [pod.node_name for pod in world.running("picky")] == ["a100"] * 2
    assert sorted(pod.node_name for pod in world.running("owner")) == ["a100", "h100"]


def test_the_library_counts_from_the_first_time_that_it_is_told():
    manager = GroupQuotaManager()
    manager.set_capacity(ResourceList(cpu=8))
    manager.apply_quota(QuotaSpec("a", max={"cpu": 8}, budget=Budget("Month", {"cpu": "500m"})))
    manager.apply_pod(QuotaPod("runs", quota="a", requests=ResourceList(cpu=1), node_name="node"))
    fits = []
    for seconds in (0, 1799, 1800):
        manager.expire_holds(20_000 * DAY + seconds)
        fits.append(manager.pre_filter(QuotaPod("new", quota="a", requests=ResourceList(cpu=1))).fits)
    assert fits == [True, True, False]


@pytest.mark.parametrize(
    ("period", "first", "past"),
    [
        ("Day", "2028-02-29", "2028-03-01"),
        ("Week", "2028-02-28", "2028-03-06"),
        ("Month", "2028-02-01", "2028-03-01"),
    ],
)
def test_periods_follow_the_calendar(period, first, past):
    def day(text):
        return int(datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp()) // DAY

    assert period_around(Budget(period, {}), day("2028-02-29")) == range(day(first), day(past))


@pytest.mark.parametrize(
    ("budget", "error"),
    [
        (Budget("Year", {"gpu": 1}), "'Year' is not a period"),
        (Budget("Day", {}), "it names no resource"),
        (daily(-1), "-1 is negative"),
        (daily(1, "cpu"), "budget.hours.cpu: max does not name it"),
    ],
)
def test_a_wrong_budget_is_refused(budget, error):
    with pytest.raises(SpecError, match=error):
        GroupQuotaManager().apply_quota(group("a", budget=budget))
